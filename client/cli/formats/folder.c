#include "client/cli/formats/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/formats/archive.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/pytorch.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/formats/shards.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define SHARD_NAMES "*.safetensors"
#define ARRAY_NAMES "*.np[yz]"
#define TABLE_NAMES "*.[ct]sv"
#define PYTORCH_NAMES "*.@(pt|pth)"
#define TRAINER_SETTINGS "training_args.bin" /* saved by torch.save, but without tensors */
#define FOREIGN_NAMES                                                                       \
    "*.@(bin|ckpt|distcp|pkl|pickle|joblib|gguf|ggml|onnx|onnx_data|h5|hdf5|keras|"         \
    "msgpack|pb|tflite|mat|ot|nemo|pdparams|zarr|parquet|arrow|zip|tar|gz|zst|data-*-of-*|" \
    "np[yz].*|safetensors.!(*json|lock|metadata))"

enum part { INDICES, FILES, DIRECTORIES, PARTS };

static bool is_named(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

enum beginning { UNKNOWN, TENSORS, PYTORCH, ARCHIVE };

/* Raw bytes may begin like anything, so a .safetensors header must fit, and begin with a name. */
static enum beginning beginning_of(const char *path, uint64_t size)
{
    uint64_t words[PYTORCH_BEGINNING_BYTES / sizeof(uint64_t)] = {0};
    struct region start = {.data = (char *)words, .size = 2 * sizeof *words};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    ssize_t got = fd >= 0 ? read(fd, words, sizeof words) : 0;

    if (fd >= 0)
        close(fd);
    if (got < (ssize_t)start.size)
        return UNKNOWN;
    if (memcmp(words, NPY_MAGIC, strlen(NPY_MAGIC)) == 0 ||
        (safetensors_recognise(&start) && *words < size && memchr(&words[1], '"', sizeof *words)))
        return TENSORS;
    start.size = (uint64_t)got;
    if (pytorch_recognise(&start))
        return PYTORCH;
    return memcmp(words, ZIP_MAGIC, strlen(ZIP_MAGIC)) == 0 ? ARCHIVE : UNKNOWN;
}

static int add(json_t *list, const char *text)
{
    return json_array_append_new(list, json_string_nocheck(text)) ? fail_no_memory() : 0;
}

static int add_fault(struct folder *folder, const char *path, const char *why)
{
    failure_set("%s: %s", path, why);
    folder->only_shards = false;
    return add(folder->faults, failure_message());
}

static int pass_over(struct folder *folder, const char *path, const char *why)
{
    failure_set("%s is not read; %s", path, why);
    return add(folder->notices, failure_message());
}

static bool leaves_pytorch(const struct folder *folder)
{
    return folder->under_shards && !folder->reads_all;
}

static int take_pytorch_file(struct folder *folder, const char *path, const char *name)
{
    if (folder->beside_shards && shards_are_pytorch_weights(name))
        return pass_over(folder, path, "it is taken to be a copy of the .safetensors beside it");
    if (leaves_pytorch(folder))
        return pass_over(
            folder, path,
            "beside or below .safetensors, a PyTorch file is read only where it is named");
    if (strcmp(name, TRAINER_SETTINGS) == 0)
        return 0;
    folder->only_shards &= shards_are_pytorch_weights(name);
    return add(folder->paths, path);
}

static int take_index(struct folder *folder, const char *path, const char *name, bool hidden)
{
    if (shards_is_pytorch_index(name) &&
        (hidden || folder->beside_shards || leaves_pytorch(folder)))
        return 0;
    folder->only_shards &=
        !hidden && (ends_with(name, INDEX_ENDING) || ends_with(name, PYTORCH_INDEX_ENDING));
    return add(folder->paths, path);
}

/* Hidden files count only by their names: git and downloads keep copies and fragments there. */
static int take_file(struct folder *folder, const char *path, const char *name,
                     const struct stat *about, bool hidden)
{
    bool by_name = is_named(name, SHARD_NAMES) || is_named(name, ARRAY_NAMES);
    enum beginning beginning = !by_name && !hidden && S_ISREG(about->st_mode)
                                   ? beginning_of(path, (uint64_t)about->st_size)
                                   : UNKNOWN;

    if (by_name || beginning == TENSORS) {
        folder->only_shards &= !hidden && ends_with(name, SHARD_ENDING);
        return add(folder->paths, path);
    }
    if (hidden)
        return 0;
    if (beginning == PYTORCH || is_named(name, PYTORCH_NAMES) || shards_are_pytorch_weights(name))
        return take_pytorch_file(folder, path, name);
    if (is_named(name, TABLE_NAMES))
        return pass_over(folder, path, "a table is read only where it is named");
    if (is_named(name, FOREIGN_NAMES))
        return pass_over(folder, path, "its format is not supported");
    if (beginning == ARCHIVE)
        return pass_over(folder, path, "a zip archive is read only if its name ends in .npz");
    return 0;
}

static int walk(struct folder *folder, const char *path, bool hidden);

static int take_entry(struct folder *folder, const char *path, const char *name, enum part part,
                      bool hidden)
{
    struct stat about = {0};
    size_t before = json_array_size(folder->paths);

    /* A link that leads nowhere matters only if it is named like tensors. */
    if (stat(path, &about) != 0 && errno != ENOENT && errno != ELOOP)
        return part == FILES ? add_fault(folder, path, strerror(errno)) : 0;
    if (part != (S_ISDIR(about.st_mode) ? DIRECTORIES : shards_is_index(name) ? INDICES : FILES))
        return 0;
    if (part == INDICES)
        return take_index(folder, path, name, hidden);
    if (part == FILES)
        return take_file(folder, path, name, &about, hidden);
    if (!hidden && is_named(name, "*.zarr"))
        TRY(pass_over(folder, path, "its format is not supported"));
    TRY(walk(folder, path, hidden));
    folder->only_shards &= json_array_size(folder->paths) == before;
    return 0;
}

/*
 * macOS keeps the attributes of a file NAME in ._NAME. Hugging Face's cache has empty files in
 * .no_exist for those that a model lacks.
 */
static int is_listed(const struct dirent *entry)
{
    return !is_named(entry->d_name, "@(.|..|._*|.no_exist)");
}

static int take_entries(struct folder *folder, const char *path, struct dirent *const *entries,
                        int count, bool hidden)
{
    bool was_under_shards = folder->under_shards;

    folder->beside_shards = false; /* subfolders come last, and so cannot disturb this */
    for (int i = 0; i < count; i++)
        folder->beside_shards |= is_named(entries[i]->d_name, SHARD_NAMES);
    folder->under_shards |= folder->beside_shards;
    if (shards_find_gap(entries, count, SHARD_ENDING) ||
        (!folder->beside_shards && !leaves_pytorch(folder) && !hidden &&
         shards_find_gap(entries, count, PYTORCH_SHARD_ENDING)))
        TRY(add_fault(folder, path, failure_message()));
    for (enum part part = 0; part < PARTS; part++) {
        for (int i = 0; i < count; i++) {
            const char *name = entries[i]->d_name;
            char *below;

            if (asprintf(&below, "%s%s%s", path, ends_with(path, "/") ? "" : "/", name) < 0)
                return fail_no_memory();

            int code = take_entry(folder, below, name, part, hidden || *name == '.');

            free(below);
            TRY(code);
        }
    }
    folder->under_shards = was_under_shards;
    return 0;
}

/* Links may lead to a directory several times, or in a circle. */
static int walk(struct folder *folder, const char *path, bool hidden)
{
    struct dirent **entries;
    struct stat about;

    if (stat(path, &about) != 0)
        return add_fault(folder, path, strerror(errno));

    struct phrase key = phrase_of("%ju %ju", (uintmax_t)about.st_dev, (uintmax_t)about.st_ino);

    if (json_object_get(folder->visited, key.text))
        return 0;
    if (json_object_set_new(folder->visited, key.text, json_null()))
        return fail_no_memory();

    int count = scandir(path, &entries, is_listed, versionsort);

    if (count < 0)
        return add_fault(folder, path, strerror(errno));

    int code = take_entries(folder, path, entries, count, hidden);

    while (count > 0)
        free(entries[--count]);
    free(entries);
    return code;
}

int folder_list(struct folder *folder, const char *path, bool reads_all)
{
    const json_t *notice;
    size_t i;

    *folder = (struct folder){json_array(), json_array(),        json_object(),
                              json_array(), .only_shards = true, .reads_all = reads_all};
    TRY(walk(folder, path, false));
    json_array_foreach(folder->notices, i, notice)
        notify("%s", json_string_value(notice));
    return 0;
}

void folder_close(struct folder *folder)
{
    json_decref(folder->paths);
    json_decref(folder->faults);
    json_decref(folder->visited);
    json_decref(folder->notices);
}
