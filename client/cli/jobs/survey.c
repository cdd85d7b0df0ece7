#include "client/cli/jobs/survey.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "client/cli/formats/folder.h"
#include "client/cli/formats/shards.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

bool name_matches(const char *pattern, const char *name)
{
    return !pattern || strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

int survey_refuse_pattern(const char *pattern)
{
    return fail(EX_USAGE,
                "no tensor matches '%s'; a pattern must fit the whole name, as '*.weight' does",
                pattern);
}

bool survey_chooses(const struct survey *survey, const struct tensor_file *file,
                    const struct stored_tensor *tensor)
{
    if (file->is_table)
        return true;
    if (!tensor->name)
        return !file->wanted && name_matches(survey->match, file->path);
    return name_matches(file->wanted, tensor->name) && name_matches(survey->match, tensor->name);
}

bool is_only_a_notice(const struct tensor_file *file, const struct stored_tensor *tensor)
{
    return tensor->is_foreign && !tensor->holds_numbers &&
           !(file->wanted && strcmp(file->wanted, tensor->name) == 0);
}

static int add_text(json_t **list, const char *text)
{
    if (!*list)
        *list = json_array();
    return json_array_append_new(*list, plain_json(text)) ? fail_no_memory() : 0;
}

/* Of the latest failure. */
static int give_notice(struct survey *survey)
{
    notify("%s", failure_message());
    return add_text(&survey->passed_over, failure_message());
}

int survey_pass_over(struct survey *survey, const char *path, const struct stored_tensor *tensor)
{
    failure_set("%s:%s is not read; %s", path, tensor->name, tensor->refusal);
    return give_notice(survey);
}

int survey_go_on_after(struct survey *survey, int code)
{
    if (code != EX_USAGE && code != EX_DATAERR && code != EX_NOINPUT)
        return code;
    if (!survey->first_failure)
        survey->first_failure = code;
    return add_text(&survey->errors, failure_message());
}

int survey_conclude(const struct survey *survey)
{
    size_t errors = json_array_size(survey->errors);

    fflush(stdout);
    for (size_t i = 0; i < errors; i++) {
        failure_set("%s", json_string_value(json_array_get(survey->errors, i)));
        if (i + 1 < errors)
            notify("%s", failure_message());
    }
    return survey->first_failure;
}

void survey_drop(struct tensor_file *file)
{
    if (file)
        tensor_file_close(file);
    free(file);
}

void survey_close(struct survey *survey)
{
    json_decref(survey->errors);
    json_decref(survey->passed_over);
}

/* Layer 2 comes before layer 10. */
static int by_name(const void *left, const void *right)
{
    const struct stored_tensor *a = left, *b = right;

    return strverscmp(a->name, b->name);
}

static int visit_file(struct survey *survey, struct tensor_file **held, const char *folder)
{
    struct tensor_file *file = *held;
    size_t before = survey->chosen;

    qsort(file->tensors, file->count, sizeof *file->tensors, by_name);
    for (size_t i = 0; i < file->count; i++)
        survey->chosen += survey_chooses(survey, file, &file->tensors[i]);
    if (survey->chosen == before && file->wanted)
        return folder ? 0 : tensor_file_lacks(file, file->wanted);
    return survey->visit(survey->context, held, folder);
}

/* `covered` holds the paths of the shards that have been read through an index. */
static int visit_member(struct survey *survey, const char *folder, const char *path,
                        const char *wanted, json_t *covered)
{
    if (json_object_get(covered, path))
        return 0;

    struct tensor_file *file = calloc(1, sizeof *file);

    if (!file)
        return fail_no_memory();
    file->wanted = wanted;

    int code = tensor_file_open_as(file, strdup(path),
                                   shards_is_index(basename(path)) ? shards_read_index
                                                                   : tensor_file_read_binary);

    for (size_t i = 0; i < file->shard_count && !code; i++)
        if (json_object_set_new_nocheck(covered, file->shards[i].path, json_null()))
            code = fail_no_memory();
    if (!code) {
        code = visit_file(survey, &file, folder);
    } else if (code == EX_DATAERR && file->count == 1 && file->tensors->is_foreign &&
               !(survey->needs_all_numbers && file->tensors->holds_numbers)) {
        failure_set("%s, so it is not read", failure_message());
        code = give_notice(survey);
    }
    survey_drop(file);
    return survey_go_on_after(survey, code);
}

static int visit_members(struct survey *survey, const struct folder *folder, const char *path,
                         const char *wanted)
{
    json_t *covered = json_object(), *each;
    size_t i, chosen = survey->chosen, errors = json_array_size(survey->errors);
    int code = 0;

    json_array_foreach(folder->paths, i, each)
        code = code ? code : visit_member(survey, path, json_string_value(each), wanted, covered);
    json_array_foreach(folder->faults, i, each)
        code = code ? code
                    : survey_go_on_after(survey, fail(EX_DATAERR, "%s", json_string_value(each)));
    json_decref(covered);
    if (code || survey->chosen > chosen || json_array_size(survey->errors) > errors)
        return code;
    if (!json_array_size(folder->paths))
        return fail(EX_NOINPUT,
                    "%s: it is a directory without any .safetensors, .npy, .npz or PyTorch file",
                    path);
    if (wanted)
        return fail(EX_USAGE, "%s: it has no tensor '%s'", path, wanted);
    return survey->match ? 0 : fail(EX_DATAERR, "%s: it holds no tensors", path);
}

/* A folder that is one sound checkpoint and nothing else is one file, as it is to the operators. */
static int visit_folder(struct survey *survey, const char *word, const char *path,
                        struct tensor_file **file)
{
    struct folder folder;
    int code = folder_list(&folder, path, survey->needs_all_numbers);
    const json_t *notice;
    size_t i;

    json_array_foreach(folder.notices, i, notice)
        code = code ? code : add_text(&survey->passed_over, json_string_value(notice));
    if (!code && folder.only_shards &&
        !tensor_file_open(*file, word, &(struct file_options){.whole_folder = true}) &&
        (*file)->count) {
        code = visit_file(survey, file, NULL);
    } else if (!code) {
        tensor_file_close(*file);
        code = visit_members(survey, &folder, path,
                             word[strlen(path)] ? word + strlen(path) + 1 : NULL);
    }
    folder_close(&folder);
    return code;
}

static int visit_path(struct survey *survey, const char *word, const char *path,
                      struct tensor_file **file)
{
    struct stat about;

    if (strcmp(path, "-") != 0 && stat(path, &about) == 0 && S_ISDIR(about.st_mode))
        return visit_folder(survey, word, path, file);
    TRY(tensor_file_open(*file, word, &survey->options));
    if ((*file)->count == 0)
        return fail(EX_DATAERR, "%s: it holds no tensors", (*file)->path);
    return visit_file(survey, file, NULL);
}

int survey_word(struct survey *survey, const char *word)
{
    char *path = tensor_file_path(word);
    struct tensor_file *file = calloc(1, sizeof *file);
    int code = path && file ? visit_path(survey, word, path, &file) : fail_no_memory();

    survey_drop(file);
    free(path);
    return survey_go_on_after(survey, code);
}
