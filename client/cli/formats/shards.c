#include "client/cli/formats/shards.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "client/cli/formats/safetensors.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define PYTORCH_ENDINGS "*.@(bin|pt|pth|ckpt)"

/* What is being put together. The JSON objects serve as ordered hash tables. */
struct checkpoint {
    struct tensor_file *file;
    char *folder;   /* with its slash, or empty */
    json_t *map;    /* the index's: a shard's name by tensor; NULL without one */
    json_t *shards; /* null by name */
    json_t *found;  /* a shard's name by tensor */
};

static bool matches(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static const char *json_start(const struct region *contents, size_t *length)
{
    size_t skipped = byte_order_mark_length(contents->data, contents->size);

    while (skipped < contents->size && isspace((unsigned char)contents->data[skipped]))
        skipped++;
    *length = contents->size - skipped;
    return contents->data + skipped;
}

bool shards_recognise(const struct region *contents)
{
    size_t length;
    const char *start = json_start(contents, &length);

    return length && *start == '{';
}

static char *path_in(const struct checkpoint *checkpoint, const char *name)
{
    char *path;

    return asprintf(&path, "%s%s", checkpoint->folder, name) < 0 ? NULL : path;
}

static int add_shard(struct checkpoint *checkpoint, const char *name)
{
    return json_object_set_new_nocheck(checkpoint->shards, name, json_null()) ? fail_no_memory()
                                                                              : 0;
}

static int take_index(struct checkpoint *checkpoint, const struct region *contents)
{
    const char *name;
    json_t *shard;
    json_error_t error;
    size_t length;

    if (contents->size > MAX_HEADER_BYTES || !shards_recognise(contents))
        return fail(EX_DATAERR, "it is not the index of a sharded checkpoint");

    const char *start = json_start(contents, &length);
    json_t *index = json_loadb(start, length, JSON_REJECT_DUPLICATES, &error);

    if (!index)
        return fail(EX_DATAERR, "its JSON is damaged in line %d: %s", error.line, error.text);
    checkpoint->map = json_incref(json_object_get(index, "weight_map"));
    json_decref(index);
    if (!json_is_object(checkpoint->map))
        return fail(EX_DATAERR, "it is JSON, but has no weight_map as a checkpoint's index has");
    json_object_foreach(checkpoint->map, name, shard) {
        const char *shard_name = json_string_value(shard);

        /* An index is not trusted to lead out of its folder. */
        if (!shard_name || strchr(shard_name, '/') ||
            !(ends_with(shard_name, SHARD_ENDING) || matches(shard_name, PYTORCH_ENDINGS)))
            return fail(EX_DATAERR,
                        "the shard of '%.200s' is not a .safetensors or PyTorch file beside it",
                        name);
        TRY(add_shard(checkpoint, shard_name));
    }
    return 0;
}

static int move_tensors(struct checkpoint *checkpoint, struct tensor_file *shard, const char *name)
{
    struct tensor_file *file = checkpoint->file;
    bool told = false;

    for (size_t i = 0; i < shard->count; i++) {
        struct stored_tensor *tensor = &shard->tensors[i];

        if (!tensor->name && !(tensor->name = strdup(name)))
            return fail_no_memory();

        const char *chosen = json_string_value(json_object_get(checkpoint->map, tensor->name));
        const char *other = json_string_value(json_object_get(checkpoint->found, tensor->name));

        if (chosen && strcmp(chosen, name) != 0) {
            if (!told)
                notify("%s: tensors that the index puts in another shard, such as '%.200s', are "
                       "not read here",
                       shard->path, tensor->name);
            told = true;
            continue;
        }
        if (other)
            return fail(EX_DATAERR, "both %s and %s hold '%.200s'; name one of the files", other,
                        name, tensor->name);
        if (json_object_set_new_nocheck(checkpoint->found, tensor->name, json_string_nocheck(name)))
            return fail_no_memory();
        tensor->shard = shard->path;
        file->tensors[file->count++] = *tensor;
        *tensor = (struct stored_tensor){0};
    }
    return 0;
}

/* A .npz archive cannot be a shard, as its tensors cannot be read apart from it. */
static int read_pytorch_shard(struct tensor_file *shard)
{
    TRY(tensor_file_read_binary(shard));
    return shard->archive ? fail(EX_DATAERR, "it is a zip archive, but not PyTorch's") : 0;
}

static int open_shards(struct checkpoint *checkpoint)
{
    struct tensor_file *file = checkpoint->file;
    size_t total = 0, number = 0;
    const char *name;
    json_t *value;

    if (!(file->shards = calloc(json_object_size(checkpoint->shards) + 1, sizeof *file->shards)))
        return fail_no_memory();
    json_object_foreach(checkpoint->shards, name, value) {
        struct tensor_file *shard = &file->shards[file->shard_count++];

        TRY(tensor_file_open_as(shard, path_in(checkpoint, name),
                                ends_with(name, SHARD_ENDING) ? safetensors_read
                                                              : read_pytorch_shard));
        total += shard->count;
    }
    TRY(tensor_file_reserve(file, total));
    json_object_foreach(checkpoint->shards, name, value)
        TRY(move_tensors(checkpoint, &file->shards[number++], name));
    json_object_foreach(checkpoint->map, name, value)
        if (!json_equal(json_object_get(checkpoint->found, name), value))
            return fail(EX_DATAERR, "the index puts '%.200s' in %s, which does not hold it", name,
                        json_string_value(value));
    return 0;
}

static int assemble(struct tensor_file *file, char *folder, int (*find)(struct checkpoint *))
{
    struct checkpoint checkpoint = {file, folder, NULL, json_object(), json_object()};
    int code =
        folder && checkpoint.shards && checkpoint.found ? find(&checkpoint) : fail_no_memory();

    if (!code)
        code = open_shards(&checkpoint);
    json_decref(checkpoint.map);
    json_decref(checkpoint.shards);
    json_decref(checkpoint.found);
    free(folder);
    return code;
}

static int find_by_index(struct checkpoint *checkpoint)
{
    return take_index(checkpoint, &checkpoint->file->contents);
}

int shards_read_index(struct tensor_file *file)
{
    const char *slash = strrchr(file->path, '/');

    TRY(tensor_file_refuse_others(file));
    return assemble(file, strndup(file->path, slash ? (size_t)(slash + 1 - file->path) : 0),
                    find_by_index);
}

/* ---- Folders ---- */

/* A variant, such as fp16, stands before the last dot. */
bool shards_is_index(const char *name)
{
    return matches(name, "*" SHARD_ENDING ".index?(.*).json") || shards_is_pytorch_index(name);
}

bool shards_is_pytorch_index(const char *name)
{
    return matches(name, "*" PYTORCH_SHARD_ENDING ".index?(.*).json");
}

bool shards_are_pytorch_weights(const char *name)
{
    return matches(name, "@(?(diffusion_)pytorch|adapter)_model*" PYTORCH_SHARD_ENDING);
}

static int is_part(const struct dirent *entry)
{
    return *entry->d_name != '.' &&
           (ends_with(entry->d_name, SHARD_ENDING) || ends_with(entry->d_name, INDEX_ENDING));
}

static int is_pytorch_part(const struct dirent *entry)
{
    return *entry->d_name != '.' && (shards_are_pytorch_weights(entry->d_name) ||
                                     ends_with(entry->d_name, PYTORCH_INDEX_ENDING));
}

static int is_other_pytorch_file(const struct dirent *entry)
{
    return matches(entry->d_name, "[!.]*.@(pt|pth|ckpt)");
}

/* A folder is read as the first of these that it has. */
static const struct family {
    int (*is_member)(const struct dirent *entry);
    const char *shard_ending;
} families[] = {
    {is_part, SHARD_ENDING},
    {is_pytorch_part, PYTORCH_SHARD_ENDING},
    {is_other_pytorch_file, ".pt"},
};

static int check_index(struct tensor_file *index)
{
    return tensor_file_refuse_others(index);
}

static int follow_index(struct checkpoint *checkpoint, const char *name)
{
    struct tensor_file index = {0};
    int code = tensor_file_open_as(&index, path_in(checkpoint, name), check_index);

    if (!code && ((code = take_index(checkpoint, &index.contents)) ||
                  (code = region_check(&index.contents))))
        failure_set("%s: %s", index.path, failure_message());
    tensor_file_close(&index);
    return code;
}

int shards_find_gap(struct dirent *const *entries, int count, const char *ending)
{
    const char *counted = "";

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name, *tail = strstr(name, "-of-");

        if (fnmatch("*[0-9]-of-[0-9]*", name, FNM_PERIOD) != 0 || !ends_with(name, ending) ||
            strcmp(tail, counted) == 0)
            continue;
        counted = tail;

        long promised = strtol(tail + strlen("-of-"), NULL, 10), present = 0;

        for (int other = 0; other < count; other++)
            present += ends_with(entries[other]->d_name, tail);
        if (present < promised)
            return fail(EX_DATAERR, "%s is one of %ld shards, but the folder has only %ld of them",
                        name, promised, present);
    }
    return 0;
}

static int choose_parts(struct checkpoint *checkpoint, struct dirent *const *entries, int count,
                        const char *shard_ending)
{
    int index = -1;

    for (int i = 0; i < count; i++) {
        if (!ends_with(entries[i]->d_name, ".json"))
            continue;
        if (index >= 0)
            return fail(EX_USAGE, "it has two indices, %s and %s; name one of them",
                        entries[index]->d_name, entries[i]->d_name);
        index = i;
    }
    TRY(index >= 0 ? follow_index(checkpoint, entries[index]->d_name)
                   : shards_find_gap(entries, count, shard_ending));
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (index < 0) {
            TRY(add_shard(checkpoint, name));
        } else if (i != index && !json_object_get(checkpoint->shards, name)) {
            if (checkpoint->file->options.whole_folder)
                return fail(EX_DATAERR, "%s is not in the index", name);
            notify("%s%s is not in the index, and is not read", checkpoint->folder, name);
        }
    }
    return 0;
}

static int find_in_folder(struct checkpoint *checkpoint)
{
    for (const struct family *family = families; family < families + COUNT(families); family++) {
        struct dirent **entries;
        int count = scandir(checkpoint->folder, &entries, family->is_member, versionsort);

        if (count < 0)
            return fail(EX_NOINPUT, "%s", strerror(errno));

        int code = choose_parts(checkpoint, entries, count, family->shard_ending);

        for (int i = 0; i < count; i++)
            free(entries[i]);
        free(entries);
        if (count)
            return code;
    }
    return fail(EX_NOINPUT, "it is a directory without any .safetensors file or PyTorch weights");
}

int shards_read_folder(struct tensor_file *file)
{
    char *folder;

    if (asprintf(&folder, "%s%s", file->path, ends_with(file->path, "/") ? "" : "/") < 0)
        return fail_no_memory();
    return assemble(file, folder, find_in_folder);
}
