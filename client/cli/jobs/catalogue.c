#include "client/cli/jobs/catalogue.h"

#include <stdlib.h>

#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"

/* A folder may have more files than a process may open. The rest are opened again when needed. */
#define MOST_OPEN_FILES 100

/* NULL without memory. */
static const char *keep(struct catalogue *catalogue, const char *text, size_t length)
{
    json_t *string = json_stringn_nocheck(text, length);

    if (!catalogue->strings)
        catalogue->strings = json_array();
    return json_array_append_new(catalogue->strings, string) ? NULL : json_string_value(string);
}

static int add_item(struct catalogue *catalogue, struct item item, const char *folder)
{
    const char *base = basename(item.path), *dot = strrchr(base, '.');
    const char *name = item.own_name ? item.own_name : base;
    size_t length = item.own_name || !dot || dot == base ? strlen(name) : (size_t)(dot - base);

    item.name = keep(catalogue, name, length);
    item.path = keep(catalogue, item.path, strlen(item.path));
    if (!item.name || !item.path)
        return fail_no_memory();
    item.own_name = item.own_name ? item.name : NULL;
    item.within = folder ? item.path + strlen(folder) : basename(item.path);
    item.within += strspn(item.within, "/");
    TRY(array_grow(&catalogue->items, &catalogue->capacity, catalogue->count + 1, sizeof item));
    catalogue->items[catalogue->count++] = item;
    return 0;
}

static int list_file(void *context, struct tensor_file **held, const char *folder)
{
    struct catalogue *catalogue = context;
    struct tensor_file *file = *held;
    bool stays_open = file->shard_count || catalogue->file_count < MOST_OPEN_FILES;

    if (stays_open) {
        TRY(array_grow(&catalogue->files, &catalogue->file_capacity, catalogue->file_count + 1,
                       sizeof(struct tensor_file *)));
        catalogue->files[catalogue->file_count++] = file;
        *held = NULL;
    }
    for (size_t i = 0; i < file->count; i++) {
        const struct stored_tensor *tensor = &file->tensors[i];
        struct item item = {tensor->shard ? tensor->shard : file->path,
                            file->is_table ? NULL : tensor->name,
                            .view = tensor->view,
                            .is_table = file->is_table,
                            .is_refused = tensor->refusal,
                            .file = stays_open ? file : NULL,
                            .stored = stays_open ? tensor : NULL};

        if (!survey_chooses(catalogue->survey, file, tensor))
            continue;
        TRY(is_only_a_notice(file, tensor) ? survey_pass_over(catalogue->survey, item.path, tensor)
                                           : add_item(catalogue, item, folder));
    }
    return 0;
}

int catalogue_open(struct catalogue *catalogue, struct survey *survey, const char *word)
{
    catalogue->survey = survey;
    survey->visit = list_file;
    survey->context = catalogue;
    return survey_word(survey, word);
}

int catalogue_take_published(struct catalogue *catalogue, const struct input *input)
{
    struct item item = {input->name, input->name + 1, .view = input->view, .is_published = true};

    return add_item(catalogue, item, NULL);
}

static int reopen(struct catalogue *catalogue, const struct item *item,
                  const struct stored_tensor **stored)
{
    struct tensor_file *file = &catalogue->reopened;

    if (!file->count || strcmp(file->path, item->path) != 0) {
        tensor_file_close(file);

        int code = tensor_file_open_as(file, strdup(item->path), tensor_file_read_binary);

        if (code) {
            tensor_file_close(file);
            return code;
        }
    }
    TRY(tensor_file_choose(file, item->own_name, stored));

    const gred_tensor *now = &(*stored)->view, *then = &item->view;

    if (now->dtype != then->dtype || now->rank != then->rank ||
        memcmp(now->shape, then->shape, sizeof now->shape) != 0)
        return fail(EX_IOERR, "%s: it changed while it was read", item->path);
    return 0;
}

int catalogue_load(struct catalogue *catalogue, const struct item *item, struct input *input)
{
    const struct stored_tensor *stored = item->stored;

    input->view = item->view;
    if (item->is_published)
        return 0;
    if (!item->file)
        TRY(reopen(catalogue, item, &stored));
    if (stored->refusal)
        return fail(EX_DATAERR, "%s:%s: %s", item->path, stored->name, stored->refusal);
    input_take(input, item->file ? item->file : &catalogue->reopened, stored);
    return input_load(input);
}

void catalogue_close(struct catalogue *catalogue)
{
    for (size_t i = 0; i < catalogue->file_count; i++)
        survey_drop(catalogue->files[i]);
    tensor_file_close(&catalogue->reopened);
    json_decref(catalogue->strings);
    free(catalogue->files);
    free(catalogue->items);
}
