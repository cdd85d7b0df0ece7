#include "client/cli/jobs/defaults.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"
#include "client/cli/util/progress.h"

#define MANY_GROUPS 1000000

/* Runs stats on one of the problem's inputs, with the job's device and deadline. x keeps its mask.
 */
static int summarise(const struct inputs *inputs, const struct problem *problem, gred_role role,
                     gred_summary *summary)
{
    const gred_tensor *where = &problem->tensors[GRED_ROLE_WHERE];
    gred_tensor out = gred_dense(GRED_SUMMARY, 0, NULL, summary);
    gred_job job = gred_job_of(GRED_STATS, &problem->tensors[role], &out);
    struct windowed windowed = {.bytes = (uint64_t)gred_tensor_bytes(job.x)};

    job.where = role == GRED_ROLE_X && where->size ? where : NULL;
    job.device = problem->job.device;
    job.deadline_us = problem->job.deadline_us;
    progress_begin(role == GRED_ROLE_X ? "finding the range" : "counting the groups",
                   windowed.bytes);
    inputs_list_regions(inputs, windowed.regions);
    TRY(windowed_run(inputs->session->client, &job, &windowed, NULL));
    progress_begin(NULL, 0);
    return 0;
}

int defaults_count_groups(struct inputs *inputs, struct problem *problem)
{
    const struct input *labels = &inputs->roles[GRED_ROLE_LABELS];
    const struct names *names = inputs_group_names(inputs);
    bool is_given = arguments_have(inputs->arguments, "groups");
    gred_explanation explanation;
    gred_summary summary;

    if (names && is_given)
        return fail(EX_USAGE, "--groups is for labels that are numbers, but these are names");
    if (names)
        problem->job.groups = names->count;
    if (names || is_given || !labels->view.size)
        return 0;
    if (labels->is_sketch)
        return fail(EX_USAGE, "labels that are only a shape need --groups");

    /* A job that is wrong in other ways is refused before the labels are read. */
    struct problem trial = *problem;

    trial.tensors[GRED_ROLE_OUT] = (gred_tensor){0};
    TRY(problem_explain(&trial, inputs->session->client, &explanation));
    TRY(inputs_load_one(inputs, problem, GRED_ROLE_LABELS));
    TRY(summarise(inputs, problem, GRED_ROLE_LABELS, &summary));
    if (summary.max >= GRED_MAX_GROUPS)
        return fail(EX_DATAERR,
                    "labels[%" PRId64 "] is past the limit of 2^31 - 1 groups; number the groups "
                    "from 0, or use --by",
                    summary.argmax);
    problem->job.groups = summary.max >= 0 ? (int64_t)summary.max + 1 : 0;
    if (problem->job.groups > MANY_GROUPS && problem->job.groups / 2 > summary.count)
        notify("labels[%" PRId64 "] makes %" PRId64 " groups, most of them empty; --by makes only "
               "those that occur",
               summary.argmax, problem->job.groups);
    return 0;
}

static int parse_range(const char *text, double *low, double *high)
{
    char *second = strdupa(text), *first = strsep(&second, ",");

    if (!second || parse_real("range", first, low) || parse_real("range", second, high) ||
        !isfinite(*low) || !isfinite(*high) || *low > *high)
        return fail(EX_USAGE, "range is '%s', but must be two finite numbers in order, as in 0,1",
                    text);
    return 0;
}

int defaults_check_range(const struct inputs *inputs)
{
    const char *range = inputs->arguments->range;

    if (range && !inputs->roles[GRED_ROLE_EDGES].is_sketch)
        return fail(EX_USAGE,
                    "--range goes with a number of bins for histogram, and not with edges");
    return range ? parse_range(range, &(double){0}, &(double){0}) : 0;
}

/* As in NumPy, no values have the range from 0 to 1, and a single value is widened by 0.5. */
static int find_range(const struct inputs *inputs, const struct problem *problem, double *low,
                      double *high)
{
    gred_summary summary;

    if (inputs->arguments->range) {
        TRY(parse_range(inputs->arguments->range, low, high));
    } else {
        TRY(summarise(inputs, problem, GRED_ROLE_X, &summary));
        *low = summary.argmin < 0 ? 0 : summary.min;
        *high = summary.argmin < 0 ? 1 : summary.max;
    }
    if (*low == *high) {
        *low -= 0.5;
        *high += 0.5;
    }
    return 0;
}

int defaults_make_edges(struct inputs *inputs, struct problem *problem)
{
    struct input *input = &inputs->roles[GRED_ROLE_EDGES];
    gred_tensor *tensor = &problem->tensors[GRED_ROLE_EDGES];
    double low, high;

    if (!input->is_sketch)
        return 0;
    TRY(find_range(inputs, problem, &low, &high));
    TRY(region_allocate(&input->made, (uint64_t)gred_tensor_bytes(tensor)));
    tensor->data = input->made.data;
    gred_equal_bins(tensor->data, (int32_t)tensor->shape[0] - 1, low, high);
    return 0;
}
