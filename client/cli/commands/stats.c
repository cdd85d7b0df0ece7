/* gpureduce stats: it goes on after a file or tensor that cannot be read, and fails at the end. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands/commands.h"
#include "client/cli/formats/folder.h"
#include "client/cli/formats/shards.h"
#include "client/cli/jobs/defaults.h"
#include "client/cli/jobs/operands.h"
#include "client/cli/jobs/streamed.h"
#include "client/cli/output/summaries.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/output_file.h"
#include "client/cli/util/progress.h"

#define FOUND_NON_FINITE 1 /* the exit code of --check */
#define MOST_PARTS 1000000

struct stats {
    const struct arguments *arguments;
    struct session *session;
    struct summaries summaries;
    gred_buffer *ring;   /* see streamed_run() */
    uint64_t done_bytes; /* of the file in hand */
    size_t chosen;       /* tensors so far */
    int first_failure;
};

/* One tensor, and what to call it. */
struct subject {
    const char *file, *name;
    const struct names *table_names; /* NULL unless it is a table */
    const struct region *region;
    gred_tensor view;
    const struct names *group_names; /* NULL unless there are groups with names */
};

static bool matches(const char *pattern, const char *name)
{
    return !pattern || strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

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

/* The output has the groups in place of the reduced axis. */
static int add_part(struct stats *stats, const struct subject *subject,
                    const struct problem *problem, gred_tensor folded, int64_t number)
{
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

    if (name && subject->table_names && !matches(stats->arguments->match, name)) {
        free(name);
        return 0;
    }
    TRY(summaries_add(&stats->summaries, subject->file, name, &folded, summary));
    if (group < 0)
        return 0;
    return summaries_set_group(&stats->summaries,
                               subject->group_names ? names_at(subject->group_names, group)
                                                    : phrase_of("%" PRId64, group).text,
                               !subject->group_names || subject->group_names->are_numbers);
}

static int add_parts(struct stats *stats, const struct subject *subject,
                     const struct problem *problem)
{
    unsigned reduced = problem_reduced_axes(problem);
    gred_tensor folded = {.dtype = subject->view.dtype};

    for (int axis = 0; axis < subject->view.rank; axis++)
        if (reduced >> axis & 1)
            folded.shape[folded.rank++] = subject->view.shape[axis];
    for (int64_t i = 0; i < element_count(&problem->tensors[GRED_ROLE_OUT]); i++)
        TRY(add_part(stats, subject, problem, folded, i));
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
    int code = out->rank == 0 && !job.where && streamed_suits(&job, subject->region)
                   ? streamed_run(client, &job, windowed, &stats->ring)
                   : windowed_run(client, &job, windowed, NULL);

    if (!code)
        code = add_parts(stats, subject, problem);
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
    struct subject subject = {path, x->name ? x->name : path,
                              x->file.is_table ? x->file.names : NULL, .view = x->view,
                              .group_names = inputs_group_names(inputs)};

    if (!path)
        return fail_no_memory();
    if (!x->file.is_table && !matches(stats->arguments->match, subject.name))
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
                              file->is_table ? file->names : NULL, .view = tensor->view};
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

/* Returns 0 unless the failure is the daemon's or this process's, and so would come again. */
static int go_on_after(struct stats *stats, int code)
{
    json_t **errors = &stats->summaries.errors;

    if (code != EX_USAGE && code != EX_DATAERR && code != EX_NOINPUT)
        return code;
    if (!stats->first_failure)
        stats->first_failure = code;
    if (!*errors)
        *errors = json_array();
    return json_array_append_new(*errors, plain_json(failure_message())) ? fail_no_memory() : 0;
}

/* The lines of a table are chosen later, by the names of its columns. */
static bool is_chosen(const struct stats *stats, const struct tensor_file *file,
                      const struct stored_tensor *tensor)
{
    if (file->is_table)
        return true;
    if (!tensor->name)
        return !file->wanted && matches(stats->arguments->match, file->path);
    return matches(file->wanted, tensor->name) && matches(stats->arguments->match, tensor->name);
}

/* Layer 2 comes before layer 10. */
static int by_name(const void *left, const void *right)
{
    const struct stored_tensor *a = left, *b = right;

    return strverscmp(a->name, b->name);
}

/* In a folder, a line names the shard itself, and an array of strings or objects is no failure. */
static int summarise_chosen(struct stats *stats, struct tensor_file *file, bool in_folder)
{
    uint64_t total = 0;
    size_t before = stats->chosen;

    qsort(file->tensors, file->count, sizeof *file->tensors, by_name);
    for (size_t i = 0; i < file->count; i++) {
        if (is_chosen(stats, file, &file->tensors[i])) {
            total += file->tensors[i].bytes;
            stats->chosen++;
        }
    }
    if (stats->chosen == before && file->wanted)
        return in_folder ? 0 : tensor_file_lacks(file, file->wanted);
    TRY(session_open(stats->session, stats->arguments));
    progress_begin(file->path, total);
    stats->done_bytes = 0;
    for (size_t i = 0; i < file->count; i++) {
        const struct stored_tensor *tensor = &file->tensors[i];
        const char *path = summaries_keep_path(
            &stats->summaries, in_folder && tensor->shard ? tensor->shard : file->path);

        if (!path)
            return fail_no_memory();
        if (!is_chosen(stats, file, tensor))
            continue;
        if (in_folder && tensor->is_foreign)
            notify("%s:%s is not read; %s", path, tensor->name, tensor->refusal);
        else
            TRY(go_on_after(stats, summarise_stored(stats, path, file, tensor)));
        stats->done_bytes += tensor->bytes;
    }
    return 0;
}

/* `covered` holds the paths of the shards that have been read through an index. */
static int summarise_member(struct stats *stats, const char *path, const char *wanted,
                            json_t *covered)
{
    struct tensor_file file = {.wanted = wanted};

    if (json_object_get(covered, path))
        return 0;

    int code = tensor_file_open_as(&file, strdup(path),
                                   shards_is_index(basename(path)) ? shards_read_index
                                                                   : tensor_file_read_binary);

    for (size_t i = 0; i < file.shard_count && !code; i++)
        if (json_object_set_new_nocheck(covered, file.shards[i].path, json_null()))
            code = fail_no_memory();
    if (!code) {
        code = summarise_chosen(stats, &file, true);
    } else if (code == EX_DATAERR && file.count == 1 && file.tensors->is_foreign) {
        notify("%s, so it is not read", failure_message());
        code = 0;
    }
    progress_begin(NULL, 0);
    tensor_file_close(&file);
    return go_on_after(stats, code);
}

static int summarise_members(struct stats *stats, const struct folder *folder, const char *path,
                             const char *wanted)
{
    json_t *covered = json_object(), *each;
    size_t i, chosen = stats->chosen, errors = json_array_size(stats->summaries.errors);
    int code = 0;

    json_array_foreach(folder->paths, i, each)
        code = code ? code : summarise_member(stats, json_string_value(each), wanted, covered);
    json_array_foreach(folder->faults, i, each)
        code = code ? code : go_on_after(stats, fail(EX_DATAERR, "%s", json_string_value(each)));
    json_decref(covered);
    if (code || stats->chosen > chosen || json_array_size(stats->summaries.errors) > errors)
        return code;
    if (!json_array_size(folder->paths))
        return fail(EX_NOINPUT, "%s: it is a directory without any .safetensors, .npy or .npz file",
                    path);
    if (wanted)
        return fail(EX_USAGE, "%s: it has no tensor '%s'", path, wanted);
    return stats->arguments->match ? 0 : fail(EX_DATAERR, "%s: it holds no tensors", path);
}

/* A folder that is one sound checkpoint and nothing else is one file, as it is to the operators. */
static int summarise_folder(struct stats *stats, const char *word, const char *path,
                            struct tensor_file *file)
{
    struct folder folder;
    int code = folder_list(&folder, path);

    if (!code && folder.only_shards &&
        !tensor_file_open(file, word, &(struct file_options){.whole_folder = true}) &&
        file->count) {
        code = summarise_chosen(stats, file, false);
    } else if (!code) {
        tensor_file_close(file);
        code = summarise_members(stats, &folder, path,
                                 word[strlen(path)] ? word + strlen(path) + 1 : NULL);
    }
    folder_close(&folder);
    return code;
}

static int summarise_file(struct stats *stats, const char *word, struct tensor_file *file)
{
    char *path = tensor_file_path(word);
    struct stat about;
    bool is_folder =
        path && strcmp(path, "-") != 0 && stat(path, &about) == 0 && S_ISDIR(about.st_mode);
    int code = is_folder ? summarise_folder(stats, word, path, file)
                         : tensor_file_open(file, word, &stats->arguments->file);

    free(path);
    if (code || is_folder)
        return code;
    if (file->count == 0)
        return fail(EX_DATAERR, "%s: it holds no tensors", file->path);
    return summarise_chosen(stats, file, false);
}

static int summarise_word(struct stats *stats, char *word)
{
    struct inputs inputs = {.arguments = stats->arguments, .session = stats->session};
    struct input *input = &inputs.roles[GRED_ROLE_X];
    int code;

    if (arguments_have_operands(stats->arguments))
        code = summarise_with_operands(stats, &inputs, word);
    else if (*word != PUBLISHED_MARK)
        code = summarise_file(stats, word, &input->file);
    else if (!(code = inputs_add(&inputs, &(struct problem){0}, GRED_ROLE_X, word,
                                 &(struct file_options){0})))
        code = summarise(stats, &(struct subject){word, word, .view = input->view});
    progress_begin(NULL, 0);
    inputs_close(&inputs);
    return go_on_after(stats, code);
}

/* main() prints the last line. */
static int conclude(const struct stats *stats)
{
    const struct summaries *summaries = &stats->summaries;
    const struct summary_line *line = summaries->lines;
    size_t errors = json_array_size(summaries->errors);

    fflush(stdout);
    for (size_t i = 0; i < errors; i++) {
        failure_set("%s", json_string_value(json_array_get(summaries->errors, i)));
        if (i + 1 < errors)
            notify("%s", failure_message());
    }
    if (errors || !stats->arguments->check || !summaries->non_finite)
        return stats->first_failure;
    while (!line->summary.nans && !line->summary.infinities)
        line++;

    bool with_file = summaries_need_file(summaries, line);

    return fail(FOUND_NON_FINITE, "NaN or infinity in %zu of %zu, first in %s%s%s",
                summaries->non_finite, summaries->count, with_file ? line->file : "",
                with_file ? ":" : "", line->name);
}

static int report(struct stats *stats, struct output_file *file)
{
    const struct arguments *arguments = stats->arguments;
    const struct summaries *summaries = &stats->summaries;
    enum format format;

    TRY(format_of_output(arguments, arguments->json ? FORMAT_JSON : FORMAT_TABLE, &format));
    if (format_is_binary(format))
        return fail(EX_USAGE, "stats writes a table, JSON, CSV or TSV");
    if (arguments->output)
        TRY(output_file_open(file, arguments->output));
    for (int i = 1; i < arguments->word_count; i++)
        TRY(summarise_word(stats, arguments->words[i]));
    if (!summaries->count && !stats->first_failure && arguments->match)
        return fail(EX_USAGE,
                    "no tensor matches '%s'; a pattern must fit the whole name, as "
                    "'*.weight' does",
                    arguments->match);
    if (!arguments->output) {
        TRY(summaries_print(summaries, format, stdout));
    } else if (!stats->first_failure) {
        TRY(summaries_print(summaries, format, file->stream));
        TRY(output_file_sync(file));
        TRY(output_file_commit(file));
    }
    return conclude(stats);
}

int stats_command(const struct arguments *arguments, struct session *session)
{
    struct stats stats = {.arguments = arguments, .session = session};
    struct output_file file = {0};

    if (arguments->word_count < 2)
        return fail(EX_USAGE, "stats needs a file, as in 'gpureduce stats model.safetensors'");

    int code = report(&stats, &file);

    output_file_close(&file);
    summaries_free(&stats.summaries);
    return code;
}
