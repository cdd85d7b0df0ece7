#include "tensor_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "failure.h"
#include "npy.h"
#include "safetensors.h"
#include "text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as they lie");

#define MAX_HEADER_BYTES 100000000 /* as in the safetensors library */
#define LISTED_NAMES 8

int tensor_file_read(const struct tensor_file *file, uint64_t offset, void *to, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        ssize_t got = pread(file->fd, (char *)to + done, bytes - done, (off_t)(offset + done));

        if (got <= 0)
            return fail(EX_IOERR, "%s", got ? strerror(errno) : "it shrank while it was read");
        done += (uint64_t)got;
    }
    return 0;
}

int tensor_file_read_header(const struct tensor_file *file, uint64_t offset, uint64_t bytes,
                            char **header)
{
    if (bytes > MAX_HEADER_BYTES)
        return fail(EX_DATAERR, "it declares a header of %" PRIu64 " bytes; the limit is %d", bytes,
                    MAX_HEADER_BYTES);
    if (offset + bytes > file->size)
        return fail(EX_DATAERR,
                    "the file is cut off inside its header: at least %" PRIu64 " bytes are missing",
                    offset + bytes - file->size);
    if (!(*header = calloc(1, bytes + 1)))
        return fail_no_memory();
    return tensor_file_read(file, offset, *header, bytes);
}

int tensor_file_require(const struct tensor_file *file, uint64_t end)
{
    if (end <= file->size)
        return 0;
    return fail(EX_DATAERR, "the file is cut off: %" PRIu64 " %s missing, of %" PRIu64,
                end - file->size, end - file->size == 1 ? "byte is" : "bytes are", end);
}

int stored_tensor_shape(struct stored_tensor *tensor, gred_dtype dtype, size_t rank,
                        const int64_t *shape)
{
    if (rank > GRED_MAX_RANK)
        return fail(EX_DATAERR, "it has rank %zu; the limit is %d", rank, GRED_MAX_RANK);
    tensor->view = gred_dense(dtype, (int)rank, shape, NULL);

    int64_t bytes = gred_tensor_bytes(&tensor->view);

    if (bytes < 0)
        return fail(EX_DATAERR, "the shape %s overflows the limit of 2^40 elements",
                    shape_phrase(&tensor->view).text);
    tensor->bytes = (uint64_t)bytes;
    return 0;
}

/* ---- Opening ---- */

static int read_contents(struct tensor_file *file)
{
    static const struct {
        size_t offset;
        const char *magic;
        int (*read)(struct tensor_file *file);
        const char *refusal;
    } formats[] = {
        {0, NPY_MAGIC, .read = npy_read},
        {0, "version https://git-lfs",
         .refusal = "it is a Git LFS pointer, not the file itself; fetch that with 'git lfs pull'"},
        {0, "PK\3\4",
         .refusal = "it is a zip archive (.npz, or a pickled PyTorch checkpoint), not a .npy or "
                    ".safetensors file"},
        {8, "{", .read = safetensors_read},
    };
    char start[32] = {0};

    if (file->size == 0)
        return fail(EX_DATAERR, "the file is empty");
    TRY(tensor_file_read(file, 0, start, file->size < sizeof start ? file->size : sizeof start));
    for (size_t i = 0; i < COUNT(formats); i++)
        if (memcmp(start + formats[i].offset, formats[i].magic, strlen(formats[i].magic)) == 0)
            return formats[i].read ? formats[i].read(file)
                                   : fail(EX_DATAERR, "%s", formats[i].refusal);
    return fail(EX_DATAERR, "it is neither a .npy nor a .safetensors file%s",
                file->size < 10 ? ", or is cut off in its first bytes" : "");
}

static int open_and_read(struct tensor_file *file)
{
    struct stat about;

    /* Without O_NONBLOCK, a named pipe would wait for a writer only to be refused. */
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0 || fstat(file->fd, &about) != 0)
        return fail(EX_NOINPUT, "%s", strerror(errno));
    if (!S_ISREG(about.st_mode))
        return fail(EX_NOINPUT, "it is %s, not a regular file",
                    S_ISDIR(about.st_mode) ? "a directory" : "a pipe or a device");
    file->size = (uint64_t)about.st_size;
    return read_contents(file);
}

static int name_the_file(const struct tensor_file *file, int code)
{
    return code ? fail(code, "%s: %s", file->path, failure_message()) : 0;
}

int tensor_file_open(struct tensor_file *file, const char *path)
{
    *file = (struct tensor_file){.path = strdup(path)};
    return file->path ? name_the_file(file, open_and_read(file)) : fail_no_memory();
}

void tensor_file_close(struct tensor_file *file)
{
    if (file->path && file->fd >= 0)
        close(file->fd);
    for (size_t i = 0; i < file->count; i++) {
        free(file->tensors[i].name);
        free(file->tensors[i].refusal);
    }
    free(file->tensors);
    free(file->path);
    *file = (struct tensor_file){0};
}

/* ---- Choosing a tensor ---- */

/* Adds some names to the failure, first those that contain `wanted`. */
static int list_names(const struct tensor_file *file, const char *wanted)
{
    size_t listed = 0;

    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < file->count && listed < LISTED_NAMES; i++)
            if ((strcasestr(file->tensors[i].name, wanted) == NULL) == round)
                failure_set("%s%s %.200s", failure_message(), listed++ ? "," : "; it holds",
                            file->tensors[i].name);
    if (listed < file->count)
        failure_set("%s and %zu more", failure_message(), file->count - listed);
    return EX_USAGE;
}

static int find(const struct tensor_file *file, const char *name,
                const struct stored_tensor **found)
{
    if (file->count == 0)
        return fail(EX_DATAERR, "it holds no tensors");
    *found = file->tensors;
    if (!name && file->count == 1)
        return 0;
    if (!name) {
        failure_set("name one of its %zu tensors, as in FILE:TENSOR", file->count);
        return list_names(file, "");
    }
    if (!file->tensors->name)
        return fail(EX_USAGE, "its one tensor has no name; leave out ':%s'", name);
    for (; *found < file->tensors + file->count; ++*found)
        if (strcmp((*found)->name, name) == 0)
            return 0;
    failure_set("it has no tensor '%s'", name);
    return list_names(file, name);
}

/* Both parts may contain colons, so the path is the longest beginning that exists. */
static size_t path_length(char *specification)
{
    size_t whole = strlen(specification), length = whole;

    while (access(specification, F_OK) != 0) {
        char *colon = strrchr(specification, ':');

        if (!colon)
            return whole;
        *colon = '\0';
        length = (size_t)(colon - specification);
    }
    return length;
}

int tensor_file_choose(struct tensor_file *file, const char *specification,
                       const struct stored_tensor **chosen)
{
    char *path = strdup(specification);

    if (!path)
        return fail_no_memory();

    const char *colon = specification + path_length(path);
    int code = tensor_file_open(file, *colon ? path : specification);

    free(path);
    TRY(code);
    TRY(name_the_file(file, find(file, *colon ? colon + 1 : NULL, chosen)));
    if ((*chosen)->refusal)
        return fail(EX_DATAERR, "%s:%s: %s", file->path, (*chosen)->name, (*chosen)->refusal);
    return 0;
}

/* ---- Loading ---- */

static void swap_bytes(void *memory, uint64_t bytes, size_t item)
{
    uint16_t *halves = memory;
    uint32_t *words = memory;
    uint64_t *doubles = memory;

    for (uint64_t i = 0; item == 2 && i < bytes / 2; i++)
        halves[i] = __builtin_bswap16(halves[i]);
    for (uint64_t i = 0; item == 4 && i < bytes / 4; i++)
        words[i] = __builtin_bswap32(words[i]);
    for (uint64_t i = 0; item == 8 && i < bytes / 8; i++)
        doubles[i] = __builtin_bswap64(doubles[i]);
}

int tensor_file_load(const struct tensor_file *file, const struct stored_tensor *tensor,
                     uint64_t start, void *memory, uint64_t bytes)
{
    TRY(name_the_file(file, tensor_file_read(file, tensor->offset + start, memory, bytes)));
    if (tensor->big_endian)
        swap_bytes(memory, bytes, gred_dtype_size(tensor->view.dtype));
    return 0;
}
