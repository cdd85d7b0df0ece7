/* gpureduce stats: it goes on after a file or tensor that cannot be read, and fails at the end. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/jobs/closer_look.h"
#include "client/cli/jobs/defaults.h"
#include "client/cli/jobs/operands.h"
#include "client/cli/jobs/streamed.h"
#include "client/cli/jobs/survey.h"
#include "client/cli/output/fields.h"
#include "client/cli/output/report.h"
#include "client/cli/output/summaries.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/progress.h"

#define FOUND_NON_FINITE 1 /* the exit code of --check */
#define MOST_PARTS 1000000

struct stats {
    const struct arguments *arguments;
    struct session *session;
    struct survey survey;
    struct summaries summaries;
    gred_buffer *ring;   /* see streamed_run() */
    uint64_t done_bytes; /* of the file in hand */
};

/* One tensor, and what to call it. */
struct subject {
    const char *file, *name;
    const struct names *table_names; /* NULL unless it is a table */
    const struct region *region;
    gred_tensor view;
    const struct names *group_names; /* NULL unless there are groups with names */
    const char *shard;               /* that holds it, or NULL */
};

/* A column's or row's own name, or else the tensor's with an index, as in x[3, :]. */
static char *name_of_part(const struct subject *subject, unsigned reduced, int64_t number)
{
    const gred_tensor *view = &subject->view;
    struct phrase index = {""};
    char *name;

    if (reduced + 1 == 1U << view->rank)
        return strdup(subject->name);
    if (subject->table_names && reduced) {
        const char *own = names_at(&subject->table_names[reduced >> ROWS & 1], number);

        if (*own)
            return strdup(own);
    }
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        bool folded = reduced >> axis & 1;

        index = phrase_of("%s%s%.200s", axis ? "," : "",
                          folded ? ":" : phrase_of("%" PRId64, number % view->shape[axis]).text,
                          index.text);
        number /= folded ? 1 : view->shape[axis];
    }
    return asprintf(&name, "%s[%s]", subject->name, index.text) < 0 ? NULL : name;
}

/* Gives a line what the summary does not say. */
static int add_details(struct stats *stats, struct summary_line *line,
                       const struct closer_look *look, int64_t part)
{
    int64_t first = closer_look_first_fault(look, part);

    if (first >= 0 &&
        !(line->first_fault = strdup(place_phrase(&look->stats->tensors[GRED_ROLE_X], first).text)))
        return fail_no_memory();
    if (!stats->arguments->histogram || !summaries_show(&stats->summaries, line))
        return 0;
    if (!(line->histogram = calloc(SMALL_HISTOGRAM_BINS, sizeof *line->histogram)))
        return fail_no_memory();
    return closer_look_histogram(look, part, line->histogram);
}

/* The output has the groups in place of the reduced axis. */
static int add_part(struct stats *stats, const struct subject *subject,
                    const struct closer_look *look, gred_tensor folded, int64_t number)
{
    const struct problem *problem = look->stats;
    const gred_tensor *out = &problem->tensors[GRED_ROLE_OUT];
    const gred_summary *summary = (const gred_summary *)out->data + number;
    unsigned reduced = problem_reduced_axes(problem);
    int64_t group = -1;

    if (problem_has_groups(problem)) {
        int axis = __builtin_ctz(reduced);
        int64_t inner = out->strides[axis], groups = out->shape[axis];

        group = number / inner % groups;
        number = number / inner / groups * inner + number % inner;
        folded.shape[0] = summary->count;
    }

    char *name = name_of_part(subject, reduced, number);

    if (name && subject->table_names && !name_matches(stats->arguments->match, name)) {
        free(name);
        return 0;
    }
    TRY(summaries_add(&stats->summaries, subject->file, name, &folded, summary));

    struct summary_line *line = &stats->summaries.lines[stats->summaries.count - 1];

    if (subject->shard && !(line->shard = summaries_keep_path(&stats->summaries, subject->shard)))
        return fail_no_memory();
    if (group < 0)
        return add_details(stats, line, look, number);
    return summaries_set_group(&stats->summaries,
                               subject->group_names ? names_at(subject->group_names, group)
                                                    : phrase_of("%" PRId64, group).text,
                               !subject->group_names || subject->group_names->are_numbers);
}

static int add_parts(struct stats *stats, const struct subject *subject, struct closer_look *look)
{
    const struct problem *problem = look->stats;
    unsigned reduced = problem_reduced_axes(problem);
    gred_tensor folded = {.dtype = subject->view.dtype};

    for (int axis = 0; axis < subject->view.rank; axis++)
        if (reduced >> axis & 1)
            folded.shape[folded.rank++] = subject->view.shape[axis];
    if (!problem_has_groups(problem))
        TRY(closer_look_find_faults(look));
    for (int64_t i = 0; i < element_count(&problem->tensors[GRED_ROLE_OUT]); i++)
        TRY(add_part(stats, subject, look, folded, i));
    return 0;
}

static int run_problem(struct stats *stats, const struct subject *subject, struct problem *problem,
                       struct windowed *windowed)
{
    gred_tensor *out = &problem->tensors[GRED_ROLE_OUT];
    gred_client *client = stats->session->client;
    gred_explanation explanation;

    TRY(problem_explain(problem, client, &explanation));
    if (element_count(out) > MOST_PARTS)
        return fail(EX_DATAERR, "%s %" PRId64 " parts of it; the limit is %d",
                    problem_has_groups(problem) ? "the groups make" : "--axis leaves",
                    element_count(out), MOST_PARTS);
    if (!(out->data = calloc((size_t)element_count(out) + 1, sizeof(gred_summary))))
        return fail_no_memory();

    gred_job job = problem_job(problem);
    struct closer_look look = {client, problem, .source = windowed};
    int code = streamed_run(client, &job, windowed, &stats->ring);

    /* The bar stands still during further reads. */
    windowed->done_before += windowed->bytes;
    windowed->bytes = 0;
    if (!code)
        code = add_parts(stats, subject, &look);
    free(look.faults);
    free(out->data);
    return code;
}

/* A table has a line for each column. */
static void choose_axis(gred_job *job, bool is_table)
{
    if (is_table && job->axis_count == GRED_AXES_DEFAULT) {
        job->axis_count = 1;
        job->axes[0] = ROWS;
    }
}

static int summarise(struct stats *stats, const struct subject *subject)
{
    struct problem problem = {.job = stats->arguments->job, .tensors[GRED_ROLE_X] = subject->view};
    struct windowed windowed = {
        {subject->region}, stats->done_bytes, (uint64_t)gred_tensor_bytes(&subject->view)};

    problem.job.op = GRED_STATS;
    choose_axis(&problem.job, subject->table_names);
    return run_problem(stats, subject, &problem, &windowed);
}

/* A mask or groups fit one tensor, so the word must name one, as it must for the operators. */
static int summarise_with_operands(struct stats *stats, struct inputs *inputs, char *word)
{
    const struct input *x = &inputs->roles[GRED_ROLE_X];
    struct problem problem = {.job = stats->arguments->job};
    struct windowed windowed = {0};

    problem.job.op = GRED_STATS;
    TRY(operands_open(inputs, &problem, &word, 1));
    choose_axis(&problem.job, x->file.is_table);

    const char *path = summaries_keep_path(&stats->summaries, x->stored ? x->file.path : word);
    struct subject subject = {path,
                              x->name ? x->name : path,
                              x->file.is_table ? x->file.names : NULL,
                              .view = x->view,
                              .group_names = inputs_group_names(inputs),
                              .shard = x->stored ? x->stored->shard : NULL};

    if (!path)
        return fail_no_memory();
    if (!x->file.is_table && !name_matches(stats->arguments->match, subject.name))
        return 0;
    TRY(session_open(stats->session, stats->arguments));
    TRY(defaults_count_groups(inputs, &problem));
    TRY(inputs_load(inputs, &problem));
    inputs_list_regions(inputs, windowed.regions);
    windowed.bytes = (uint64_t)gred_tensor_bytes(&x->view);
    progress_begin(path, windowed.bytes);
    TRY(run_problem(stats, &subject, &problem, &windowed));
    return inputs_confirm(inputs);
}

static int summarise_stored(struct stats *stats, const char *path, const struct tensor_file *file,
                            const struct stored_tensor *tensor)
{
    struct subject subject = {path, tensor->name ? tensor->name : path,
                              file->is_table ? file->names : NULL, .view = tensor->view,
                              .shard = tensor->shard};
    struct elements elements = {0};

    if (tensor->refusal)
        return fail(EX_DATAERR, "%s:%s: %s", file->path, tensor->name, tensor->refusal);

    int code = tensor_file_load(file, tensor, &elements);

    subject.view.data = elements.data;
    subject.region = elements.region;
    if (!code && (code = summarise(stats, &subject)))
        failure_set("%s%s%s: %s", file->path, tensor->name ? ":" : "",
                    tensor->name ? tensor->name : "", failure_message());
    if (!code)
        code = tensor_file_confirm(file, &elements);
    region_close(&elements.copy);
    return code;
}

/* In a folder, a line names the shard itself. */
static int summarise_tensor(struct stats *stats, const struct tensor_file *file,
                            const struct stored_tensor *tensor, bool in_folder)
{
    const char *path = summaries_keep_path(&stats->summaries,
                                           in_folder && tensor->shard ? tensor->shard : file->path);

    if (!path)
        return fail_no_memory();
    if (in_folder ? tensor->is_foreign : is_only_a_notice(file, tensor))
        return survey_pass_over(&stats->survey, path, tensor);
    return survey_go_on_after(&stats->survey, summarise_stored(stats, path, file, tensor));
}

static int summarise_file(void *context, struct tensor_file **held, const char *folder)
{
    struct stats *stats = context;
    const struct tensor_file *file = *held;
    const struct stored_tensor *tensor, *end = file->tensors + file->count;
    uint64_t total = 0;
    int code = session_open(stats->session, stats->arguments);

    for (tensor = file->tensors; tensor < end; tensor++)
        total += survey_chooses(&stats->survey, file, tensor) ? tensor->bytes : 0;
    progress_begin(file->path, total);
    stats->done_bytes = 0;
    for (tensor = file->tensors; tensor < end && !code; tensor++) {
        if (survey_chooses(&stats->survey, file, tensor)) {
            code = summarise_tensor(stats, file, tensor, folder);
            stats->done_bytes += tensor->bytes;
        }
    }
    progress_begin(NULL, 0);
    return code;
}

static int summarise_word(struct stats *stats, char *word)
{
    struct inputs inputs = {.arguments = stats->arguments, .session = stats->session};
    struct input *input = &inputs.roles[GRED_ROLE_X];
    int code;

    if (arguments_have_operands(stats->arguments))
        code = summarise_with_operands(stats, &inputs, word);
    else if (*word != PUBLISHED_MARK)
        return survey_word(&stats->survey, word);
    else if (!(code = inputs_add(&inputs, &(struct problem){0}, GRED_ROLE_X, word,
                                 &(struct file_options){0})))
        code = summarise(stats, &(struct subject){word, word, .view = input->view});
    progress_begin(NULL, 0);
    inputs_close(&inputs);
    return survey_go_on_after(&stats->survey, code);
}

/* main() prints the last line. */
static int conclude(const struct stats *stats)
{
    const struct summaries *summaries = &stats->summaries;
    const struct summary_line *line = summaries->lines;

    TRY(survey_conclude(&stats->survey));
    if (!stats->arguments->check || !summaries->non_finite)
        return 0;
    while (!line->summary.nans && !line->summary.infinities)
        line++;

    bool with_file = summaries_need_file(summaries, line);
    const char *holder = line->shard ? line->shard : line->file;

    failure_set("NaN or infinity in %zu of %zu, first in %s%s%s", summaries->non_finite,
                summaries->count, with_file ? line->file : "", with_file ? ":" : "", line->name);
    if (line->first_fault)
        failure_set("%s at %s", failure_message(), line->first_fault);
    if (strcmp(holder, with_file ? line->file : line->name) != 0)
        failure_set("%s, in %s", failure_message(), holder);
    return FOUND_NON_FINITE;
}

static int check_arguments(const struct arguments *arguments)
{
    if (arguments->word_count < 2)
        return fail(EX_USAGE, "stats needs a file, as in 'gpureduce stats model.safetensors'");
    if (arguments->histogram && (arguments->by || arguments->operands[GRED_ROLE_LABELS] ||
                                 arguments->operands[GRED_ROLE_OFFSETS]))
        return fail(EX_USAGE, "--histogram does not go with --by, --labels or --offsets");
    return 0;
}

static int summarise_all(struct stats *stats, struct report *report)
{
    const struct arguments *arguments = stats->arguments;
    struct summaries *summaries = &stats->summaries;

    TRY(check_arguments(arguments));
    TRY(summaries_begin(summaries, arguments));
    TRY(report_open(report, arguments));
    for (int i = 1; i < arguments->word_count; i++)
        TRY(summarise_word(stats, arguments->words[i]));
    if (!summaries->count && !stats->survey.first_failure && stats->survey.passed_over &&
        !arguments->match)
        return fail(EX_DATAERR, "there is no numeric tensor to read");
    if (!summaries->count && !stats->survey.first_failure && arguments->match)
        return survey_refuse_pattern(arguments->match);
    if (report_is_wanted(report, !stats->survey.first_failure)) {
        TRY(summaries_print(summaries, stats->survey.errors, report->format, report->stream));
        TRY(report_finish(report));
    }
    return conclude(stats);
}

int stats_command(const struct arguments *arguments, struct session *session)
{
    struct stats stats = {
        arguments, session,
        .survey = {summarise_file, &stats, arguments->file, .match = arguments->match}};
    struct report report = {0};
    int code = summarise_all(&stats, &report);

    report_close(&report);
    summaries_free(&stats.summaries);
    survey_close(&stats.survey);
    return code;
}
