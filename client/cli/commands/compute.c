/* gpureduce OP FILE: all that can be refused is checked before the job runs. */
#include <sys/param.h>

#include "client/cli/arguments/operand_flags.h"
#include "client/cli/commands/commands.h"
#include "client/cli/jobs/defaults.h"
#include "client/cli/jobs/operands.h"
#include "client/cli/jobs/pairs.h"
#include "client/cli/output/destination.h"
#include "client/cli/output/levels.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"
#include "client/cli/util/progress.h"

enum { TO_OUTPUT, TO_INDICES_OUTPUT, TO_EDGES_OUTPUT, TO_SCREEN, PLACES };

struct computation {
    struct problem problem;
    struct inputs inputs;
    struct destination places[PLACES];
    gred_report report;
    struct levels levels;
};

static int add_old_output(struct computation *work, const struct arguments *arguments)
{
    gred_tensor *old = &work->problem.tensors[GRED_ROLE_OUT];
    gred_dtype asked = work->problem.out_dtype;

    if (!arguments->old_output)
        return arguments->job.beta == 0
                   ? 0
                   : fail(EX_USAGE, "--beta scales the old output; name it with --old-output");
    if (!arguments_have(arguments, "beta"))
        return fail(EX_USAGE, "--old-output has no effect without --beta");
    TRY(inputs_add(&work->inputs, &work->problem, GRED_ROLE_OUT, arguments->old_output,
                   &(struct file_options){0}));
    *old = gred_dense(old->dtype, old->rank, old->shape, NULL);
    if (asked && asked != old->dtype)
        return fail(EX_USAGE, "the result is to be %s, but the old output is %s",
                    gred_dtype_name(asked), gred_dtype_name(old->dtype));
    return 0;
}

static int choose_own_file(struct destination *place, const char *path, const char *what,
                           const char *values)
{
    if (values && path && strcmp(values, path) == 0)
        return fail(EX_USAGE, "the values and the %s cannot both go to %s", what, values);
    place->path = path;
    place->format = FORMAT_NPY;
    return path ? format_of_path(path, &place->format) : 0;
}

static int choose_places(struct destination *places, const struct arguments *arguments, gred_op op)
{
    const char *values = arguments->output;
    enum format format;

    if (arguments->edges_output && !op_takes(op, GRED_ROLE_EDGES))
        return fail(EX_USAGE, "%s has no option --edges-output", gred_op_name(op));
    TRY(choose_own_file(&places[TO_INDICES_OUTPUT], arguments->indices_output, "indices", values));
    TRY(choose_own_file(&places[TO_EDGES_OUTPUT], arguments->edges_output, "edges", values));
    TRY(format_of_output(arguments, FORMAT_NPY, &format));
    if (op == GRED_COMPARE && format_is_binary(format))
        return fail(EX_USAGE, "compare writes a table, JSON, CSV or TSV; name a .txt, .json, .csv "
                              "or .tsv file, or give --format");
    if (values || format_is_binary(format)) {
        places[TO_OUTPUT].path = values ? values : "-";
        places[TO_OUTPUT].format = format;
        format = arguments->json ? FORMAT_JSON : FORMAT_TABLE;
    }
    places[TO_SCREEN].format = format;
    return 0;
}

/* Edges go with the counts. If .npy has no room for them, those that are news are printed. */
static int place_edges(struct computation *work, struct destination *of_counts)
{
    struct destination *places = work->places;
    const gred_tensor *edges = &work->levels.tensor;
    bool prints_counts = !of_counts->path || strcmp(of_counts->path, "-") == 0;

    if (of_counts->format != FORMAT_NPY)
        of_counts->result.edges = edges;
    if (places[TO_EDGES_OUTPUT].path) {
        if (prints_counts && strcmp(places[TO_EDGES_OUTPUT].path, "-") == 0)
            return fail(EX_USAGE, "the values and the edges cannot both go to -");
        places[TO_EDGES_OUTPUT].result.edges = edges;
    } else if (of_counts->format == FORMAT_NPY && work->inputs.roles[GRED_ROLE_EDGES].is_sketch) {
        if (prints_counts)
            return fail(
                EX_USAGE,
                ".npy holds one tensor; add --edges-output, or choose --format safetensors");
        places[TO_SCREEN].result.edges = edges;
    }
    return 0;
}

/* Indices go with the values, unless they have a file of their own or .npy has no room for them. */
static int share_out(struct computation *work)
{
    struct destination *places = work->places, *output = &places[TO_OUTPUT];
    gred_tensor *tensors = work->problem.tensors;
    int for_values = output->path ? TO_OUTPUT : TO_SCREEN;
    int for_indices = places[TO_INDICES_OUTPUT].path ? TO_INDICES_OUTPUT
                      : output->format == FORMAT_NPY ? TO_SCREEN
                                                     : for_values;

    places[for_values].result.values = &tensors[GRED_ROLE_OUT];
    if (tensors[GRED_ROLE_INDICES].size)
        places[for_indices].result.indices = &tensors[GRED_ROLE_INDICES];
    if (output->path && strcmp(output->path, "-") == 0 && places[TO_SCREEN].result.indices)
        return fail(EX_USAGE, ".npy holds one tensor; add --indices-output, or choose "
                              "--format safetensors");
    return tensors[GRED_ROLE_EDGES].size ? place_edges(work, &places[for_values]) : 0;
}

static int open_places(struct computation *work)
{
    const struct input *x = &work->inputs.roles[GRED_ROLE_X];
    struct destination *places = work->places;

    for (int place = 0; place < PLACES; place++) {
        struct result *result = &places[place].result;

        result->problem = &work->problem;
        result->report = &work->report;
        result->name = x->name;
        result->q = work->problem.tensors[GRED_ROLE_Q].size ? &work->levels.tensor : NULL;
        if (op_searches(work->problem.job.op))
            result_name_matches(result, &x->file, &work->inputs.roles[GRED_ROLE_QUERIES].file);
        else if (result->values || result->indices || !result->edges)
            result_inherit_names(result, pairs_names(&work->inputs, &work->problem),
                                 inputs_group_names(&work->inputs), &work->levels.names);
        if (places[place].path || place == TO_SCREEN)
            TRY(destination_open(&places[place]));
    }
    return 0;
}

static int run(struct computation *work, gred_client *client)
{
    struct input *inputs = work->inputs.roles;
    gred_tensor *tensors = work->problem.tensors;
    struct windowed windowed = {.bytes = (uint64_t)gred_tensor_bytes(&tensors[GRED_ROLE_X])};

    if (tensors[GRED_ROLE_Y].size)
        windowed.bytes = MAX(windowed.bytes, (uint64_t)gred_tensor_bytes(&tensors[GRED_ROLE_Y]));
    TRY(inputs_load(&work->inputs, &work->problem));

    const struct region **region = inputs_list_regions(&work->inputs, windowed.regions);

    for (int place = 0; place < PLACES; place++) {
        const struct destination *destination = &work->places[place];

        *region++ = &destination->image;
        if (destination->result.values && inputs[GRED_ROLE_OUT].view.size)
            TRY(input_copy(&inputs[GRED_ROLE_OUT], client, &tensors[GRED_ROLE_OUT],
                           &destination->image));
    }

    gred_job job = problem_job(&work->problem);

    progress_begin(gred_op_name(job.op), windowed.bytes);
    TRY(windowed_run(client, &job, &windowed, &work->report));
    progress_hide();
    return inputs_confirm(&work->inputs);
}

/* No file is replaced until all are safe. */
static int deliver(struct destination *places)
{
    for (int place = 0; place < TO_SCREEN; place++)
        if (places[place].path)
            TRY(destination_write(&places[place]));
    for (int place = 0; place < TO_SCREEN; place++)
        TRY(output_file_commit(&places[place].file));
    return destination_write(&places[TO_SCREEN]);
}

/* The quantiles' q or the bins' edges, which the output shows. */
static int read_levels(struct computation *work, gred_client *client)
{
    struct problem *problem = &work->problem;
    gred_role role = problem->tensors[GRED_ROLE_Q].size ? GRED_ROLE_Q : GRED_ROLE_EDGES;

    if (!problem->tensors[role].size)
        return 0;
    TRY(inputs_load(&work->inputs, problem));
    TRY(defaults_make_edges(&work->inputs, problem));
    return levels_read(&work->levels, client, &problem->tensors[role], role == GRED_ROLE_Q);
}

static int compute(struct computation *work, const struct arguments *arguments,
                   struct session *session)
{
    struct problem *problem = &work->problem;
    gred_explanation explanation;

    TRY(problem_from_arguments(problem, find_op(arguments->words[0]), arguments));
    TRY(choose_places(work->places, arguments, problem->job.op));
    TRY(operands_open(&work->inputs, problem, arguments->words + 1, arguments->word_count - 1));
    TRY(defaults_check_range(&work->inputs));
    TRY(add_old_output(work, arguments));
    TRY(session_open(session, arguments));
    TRY(defaults_count_groups(&work->inputs, problem));
    TRY(problem_explain(problem, session->client, &explanation));
    TRY(share_out(work));
    TRY(read_levels(work, session->client));
    TRY(open_places(work));
    TRY(run(work, session->client));
    return deliver(work->places);
}

int compute_command(const struct arguments *arguments, struct session *session)
{
    struct computation work = {.inputs = {.arguments = arguments, .session = session},
                               .report.size = sizeof work.report};
    int code = compute(&work, arguments, session);

    for (int place = 0; place < PLACES; place++)
        destination_close(&work.places[place]);
    levels_close(&work.levels);
    inputs_close(&work.inputs);
    return code;
}
