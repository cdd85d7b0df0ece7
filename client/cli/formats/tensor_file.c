#include "client/cli/formats/tensor_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

#include "client/cli/formats/archive.h"
#include "client/cli/formats/csv.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/npz.h"
#include "client/cli/formats/pytorch.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/formats/shards.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"
#include "client/cli/util/suggest.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as they lie");

#define LISTED_NAMES 8
#define PIECE_BYTES 65536
#define STANDARD_INPUT "-"

int require_header(uint64_t size, uint64_t offset, uint64_t bytes)
{
    if (bytes > MAX_HEADER_BYTES)
        return fail(EX_DATAERR, "it declares a header of %" PRIu64 " bytes; the limit is %d", bytes,
                    MAX_HEADER_BYTES);
    if (offset + bytes > size)
        return fail(EX_DATAERR,
                    "the file is cut off inside its header: at least %" PRIu64 " bytes are missing",
                    offset + bytes - size);
    return 0;
}

int require_data(uint64_t size, uint64_t end)
{
    if (end <= size)
        return 0;
    return fail(EX_DATAERR, "the file is cut off: %" PRIu64 " %s missing, of %" PRIu64, end - size,
                end - size == 1 ? "byte is" : "bytes are", end);
}

int tensor_file_reserve(struct tensor_file *file, size_t count)
{
    return (file->tensors = calloc(count + 1, sizeof *file->tensors)) ? 0 : fail_no_memory();
}

int stored_tensor_shape(struct stored_tensor *tensor, gred_dtype dtype, size_t rank,
                        const int64_t *shape)
{
    if (rank > GRED_MAX_RANK)
        return fail(EX_DATAERR, "it has rank %zu; the limit is %d", rank, GRED_MAX_RANK);

    gred_tensor view = gred_dense(dtype, (int)rank, shape, NULL);
    int64_t bytes = gred_tensor_bytes(&view);

    if (bytes < 0)
        return fail(EX_DATAERR, "the shape %s overflows the limit of 2^40 elements",
                    shape_phrase(&view).text);
    tensor->view = view;
    tensor->bytes = (uint64_t)bytes;
    return 0;
}

static bool is_packed(const struct stored_tensor *tensor)
{
    return tensor->view.dtype == GRED_F4E2M1;
}

uint64_t stored_tensor_file_bytes(const struct stored_tensor *tensor)
{
    return is_packed(tensor) ? (tensor->bytes + 1) / 2 : tensor->bytes;
}

int stored_tensor_refuse(struct stored_tensor *tensor)
{
    return (tensor->refusal = strdup(failure_message())) ? 0 : fail_no_memory();
}

/* ---- Telling formats apart ---- */

static bool begins_with(const struct tensor_file *file, const char *magic)
{
    return file->contents.size >= strlen(magic) &&
           memcmp(file->contents.data, magic, strlen(magic)) == 0;
}

/* Its "size" line is how long the real file is. */
static int refuse_lfs_pointer(const struct region *contents)
{
    struct phrase text = phrase_of("%.*s", contents->size < 255 ? (int)contents->size : 255,
                                   contents->data),
                  missing = {""};
    const char *size = strstr(text.text, "\nsize ");

    if (size)
        missing = phrase_of(", whose %llu bytes are missing", strtoull(size + 6, NULL, 10));
    return fail(EX_DATAERR,
                "it is a Git LFS pointer, not the file itself%s; fetch that with 'git lfs pull'",
                missing.text);
}

/* As a table, it would lose its first and last column for text. */
static bool is_list(const struct region *contents)
{
    uint64_t end = contents->size;

    while (end > 1 && isspace((unsigned char)contents->data[end - 1]))
        end--;
    return *contents->data == '[' && contents->data[end - 1] == ']';
}

/* A version of 32 bits follows the letters, which text could begin with too. */
static bool is_gguf(const struct tensor_file *file)
{
    return begins_with(file, "GGUF") && memchr(file->contents.data, 0, MIN(file->contents.size, 8));
}

/* It begins with the number of its protocol, and ends with a full stop. */
static bool is_pickle(const struct region *contents)
{
    const char *data = contents->data;

    return contents->size > 2 && *data == '\x80' && data[1] >= 2 && data[1] <= 5 &&
           data[contents->size - 1] == '.';
}

int tensor_file_refuse_others(const struct tensor_file *file)
{
    static const char utf16[] = "UTF-16 text; pipe it through 'iconv -f UTF-16 -t UTF-8'";
    static const char page[] = "a web page, perhaps from a download that failed";
    static const struct {
        const char *magic, *what;
    } others[] = {
        {"\x1f\x8b\x08", "compressed with gzip; pipe it through zcat"},
        {"\xff\xfe", utf16},
        {"\xfe\xff", utf16},
        {"<!DOCTYPE", page},
        {"<!doctype", page},
        {"<html", page},
        {"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"},
        {"\x89HDF", "an HDF5 file; save its arrays as .npz"},
    };

    if (file->contents.size == 0)
        return fail(EX_DATAERR, "the file is empty");
    if (begins_with(file, "version https://git-lfs"))
        return refuse_lfs_pointer(&file->contents);
    if (pytorch_is_legacy(&file->contents))
        return fail(EX_DATAERR, "it is a checkpoint in the format of PyTorch before 1.6; load it "
                                "with torch.load(weights_only=True), and save it again");
    if (is_gguf(file))
        return fail(EX_DATAERR, "it is a GGUF file; dequantise its tensors with Python's gguf "
                                "package, and save them as .safetensors");
    if (is_pickle(&file->contents))
        return fail(EX_DATAERR, "it is a plain Python pickle; save its tensors with torch.save, "
                                "or its arrays with numpy.savez");
    if (is_list(&file->contents))
        return fail(EX_DATAERR, "it is a list in brackets; save it as .npy or CSV");
    for (size_t i = 0; i < COUNT(others); i++)
        if (begins_with(file, others[i].magic))
            return fail(EX_DATAERR, "it is %s", others[i].what);
    return 0;
}

/* A file that does not hold whole rows keeps its shape, for the message. */
static int count_rows(struct stored_tensor *tensor, uint64_t size)
{
    gred_tensor view = tensor->view;
    uint64_t row_bytes =
        view.rank > 1 && view.shape[0] ? tensor->bytes / (uint64_t)view.shape[0] : 0;

    size *= is_packed(tensor) ? 2 : 1;
    if (!row_bytes || size % row_bytes)
        return 0;
    view.shape[0] = (int64_t)(size / row_bytes);
    return stored_tensor_shape(tensor, view.dtype, (size_t)view.rank, view.shape);
}

static int read_raw(struct tensor_file *file)
{
    struct stored_tensor *tensor = file->tensors;
    int64_t shape[GRED_MAX_RANK] = {0};
    int rank;

    if (!file->options.dtype)
        return fail(EX_USAGE, "raw bytes need --dtype as well as --shape");
    TRY(parse_list("shape", file->options.shape, "x,", shape, &rank));
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] < 0)
            return fail(EX_USAGE, "an extent of --shape is negative");
    TRY(stored_tensor_shape(tensor, file->options.dtype, (size_t)rank, shape));
    if (file->options.has_any_rows)
        TRY(count_rows(tensor, file->contents.size));
    tensor->region = &file->contents;
    file->count = 1;
    file->is_raw = true;

    uint64_t bytes = stored_tensor_file_bytes(tensor);
    bool too_short = bytes > file->contents.size;

    if (bytes == file->contents.size)
        return 0;
    return fail(EX_DATAERR,
                "it has %" PRIu64 " bytes, but %s of shape %s takes %" PRIu64 ": %" PRIu64
                " are %s; check --dtype and --shape",
                file->contents.size, gred_dtype_name(file->options.dtype),
                shape_phrase(&tensor->view).text, bytes,
                too_short ? bytes - file->contents.size : file->contents.size - bytes,
                too_short ? "missing" : "left over");
}

static int read_unknown(struct tensor_file *file)
{
    return fail(EX_DATAERR,
                "it is not .npy, .npz, .safetensors, a PyTorch file or text without NUL bytes%s; "
                "for raw bytes, give --dtype and --shape",
                file->contents.size < 10 ? ", or is cut off in its first bytes" : "");
}

static format_reader *reader_by_magic(const struct tensor_file *file)
{
    if (begins_with(file, NPY_MAGIC))
        return npy_read;
    return begins_with(file, ZIP_MAGIC) || begins_with(file, EMPTY_ZIP_MAGIC) ? archive_read : NULL;
}

int tensor_file_read_binary(struct tensor_file *file)
{
    format_reader *read = reader_by_magic(file);

    if (read || safetensors_recognise(&file->contents))
        return read ? read(file) : safetensors_read(file);
    TRY(tensor_file_refuse_others(file));
    return fail(
        EX_DATAERR,
        "it is not .npy, .npz, .safetensors or a PyTorch file, or is cut off in its first bytes");
}

/* A few numbers in binary often pass for text, but hardly ever for UTF-8. */
static bool describes_itself(const struct region *contents)
{
    const char *text = contents->data;

    return safetensors_recognise(contents) ||
           (contents->size && csv_recognise(contents) &&
            mbsnrtowcs(NULL, &text, MIN(contents->size, PIECE_BYTES), 0, &(mbstate_t){0}) !=
                (size_t)-1);
}

int tensor_file_read(struct tensor_file *file)
{
    struct file_options *options = &file->options;
    format_reader *read = reader_by_magic(file);

    /* Raw bytes may begin like anything but those two, unless another file may be the raw one. */
    if (!read && options->shape && !(options->is_paired && describes_itself(&file->contents))) {
        TRY(tensor_file_reserve(file, 1));
        return read_raw(file);
    }
    if (!read && safetensors_recognise(&file->contents))
        read = safetensors_read;
    if (!read) {
        TRY(tensor_file_refuse_others(file));
        read = shards_recognise(&file->contents) ? shards_read_index
               : csv_recognise(&file->contents)  ? csv_read
                                                 : read_unknown;
    }
    if (options->is_paired && (options->shape || read != csv_read)) {
        options->shape = NULL;
        options->dtype = GRED_DTYPE_DEFAULT;
    }
    if (read != csv_read && read != read_unknown && (options->shape || options->dtype))
        return fail(EX_USAGE, "it has a type and shape of its own; --dtype and --shape are for "
                              "raw bytes, and --out-dtype is for the result");
    return read(file);
}

/* ---- Opening ---- */

static int spool(struct region *contents, int fd)
{
    char piece[PIECE_BYTES];

    for (ssize_t got; (got = read(fd, piece, sizeof piece)) != 0;)
        TRY(got < 0 ? fail(EX_IOERR, "%s", strerror(errno))
                    : region_append(contents, piece, (uint64_t)got));
    return region_seal(contents);
}

/* Only a file that the user names may be a pipe or a folder. */
static int read_from(struct tensor_file *file, int fd, format_reader *read)
{
    bool is_named = read == tensor_file_read;
    struct stat about;

    if (fd < 0 || fstat(fd, &about) != 0)
        return fail(EX_NOINPUT, "%s", strerror(errno));
    if (S_ISDIR(about.st_mode) && is_named && fd != STDIN_FILENO)
        return shards_read_folder(file);
    if (S_ISREG(about.st_mode) && lseek(fd, 0, SEEK_CUR) == 0)
        TRY(region_map(&file->contents, fd, (uint64_t)about.st_size, false, file->path));
    else if (is_named && (S_ISFIFO(about.st_mode) || fd == STDIN_FILENO))
        TRY(spool(&file->contents, fd));
    else
        return fail(EX_NOINPUT, "it is a %s, not a file%s",
                    S_ISDIR(about.st_mode)    ? "directory"
                    : S_ISFIFO(about.st_mode) ? "pipe"
                                              : "device",
                    is_named ? " or a pipe" : "");

    int code = read(file);

    /* A file that is being written may well look damaged. */
    region_release(&file->contents);
    if (S_ISREG(about.st_mode))
        TRY(require_unchanged(fd, file->path, &about));
    return code;
}

static int name_the_file(const struct tensor_file *file, int code)
{
    return code ? fail(code, "%s: %s", file->path, failure_message()) : 0;
}

int tensor_file_open_as(struct tensor_file *file, char *path, format_reader *read)
{
    if (!(file->path = path))
        return fail_no_memory();
    if (strcmp(path, STANDARD_INPUT) == 0)
        return name_the_file(file, read_from(file, STDIN_FILENO, read));

    int fd =
        open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (read == tensor_file_read ? 0 : O_NONBLOCK));
    int code = read_from(file, fd, read);

    if (fd >= 0)
        close(fd);
    return name_the_file(file, code);
}

char *tensor_file_path(const char *specification)
{
    char *path = strdup(specification);

    while (path && strcmp(path, STANDARD_INPUT) != 0 && access(path, F_OK) != 0) {
        char *colon = strrchr(path, ':');

        if (!colon)
            return memcpy(path, specification, strlen(specification) + 1);
        *colon = '\0';
    }
    return path;
}

int tensor_file_open(struct tensor_file *file, const char *specification,
                     const struct file_options *options)
{
    char *path = tensor_file_path(specification);

    *file = (struct tensor_file){.options = *options};
    if (path && specification[strlen(path)])
        file->wanted = specification + strlen(path) + 1;
    return tensor_file_open_as(file, path, tensor_file_read);
}

void tensor_file_close(struct tensor_file *file)
{
    for (size_t i = 0; i < file->count; i++) {
        free(file->tensors[i].name);
        free(file->tensors[i].refusal);
    }
    for (size_t i = 0; i < file->shard_count; i++)
        tensor_file_close(&file->shards[i]);
    for (int axis = 0; axis < TABLE_RANK; axis++)
        names_close(&file->names[axis]);
    for (size_t i = 0; file->sides && i < file->options.side_count; i++)
        region_close(&file->sides[i].numbers);
    free(file->sides);
    names_close(&file->groups);
    archive_close(file);
    region_close(&file->numbers);
    region_close(&file->contents);
    free(file->shards);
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

int tensor_file_lacks(const struct tensor_file *file, const char *name)
{
    struct suggestion suggestion = {.typed = name};

    if (file->count && !file->tensors->name)
        return fail(EX_USAGE, "%s: its one tensor has no name; leave out ':%s'", file->path, name);
    for (size_t i = 0; i < file->count; i++)
        suggestion_consider(&suggestion, file->tensors[i].name);
    failure_set("%s: it has no tensor '%s'%s", file->path, name,
                suggestion_phrase(&suggestion, "", "").text);
    return suggestion.best ? EX_USAGE : list_names(file, name);
}

int tensor_file_choose(const struct tensor_file *file, const char *name,
                       const struct stored_tensor **chosen)
{
    const struct stored_tensor *tensor = file->tensors;

    if (file->count == 0)
        return fail(EX_DATAERR, "%s: it holds no tensors", file->path);
    if (!name && file->count > 1) {
        failure_set("%s: name one of its %zu tensors, as in FILE:TENSOR", file->path, file->count);
        return list_names(file, "");
    }
    while (name && !(tensor->name && strcmp(tensor->name, name) == 0))
        if (++tensor == file->tensors + file->count)
            return tensor_file_lacks(file, name);
    *chosen = tensor;
    if (tensor->refusal)
        return fail(EX_DATAERR, "%s:%s: %s", file->path, tensor->name, tensor->refusal);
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

/* The first of two values is in the low bits. */
static void unpack(unsigned char *values, const char *pairs, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        values[i] = (unsigned char)pairs[i / 2] >> i % 2 * 4 & 0xf;
}

/* The copy grows with what really arrives, whatever an archive declares. */
static int copy_pieces(const struct tensor_file *file, const struct stored_tensor *tensor,
                       struct zip_file *member, struct region *copy)
{
    uint64_t piece[PIECE_BYTES / sizeof(uint64_t)];

    for (uint64_t done = 0; done < tensor->bytes; done += PIECE_BYTES) {
        uint64_t bytes = tensor->bytes - done < PIECE_BYTES ? tensor->bytes - done : PIECE_BYTES;

        if (!tensor->region)
            TRY(npz_take(member, piece, bytes));
        else if (is_packed(tensor))
            unpack((unsigned char *)piece, tensor->region->data + tensor->offset + done / 2, bytes);
        else
            memcpy(piece, tensor->region->data + tensor->offset + done, bytes);
        if (tensor->big_endian)
            swap_bytes(piece, bytes, gred_dtype_size(tensor->view.dtype));
        TRY(region_append(copy, piece, bytes));
        if (done % REGION_STEP_BYTES == 0)
            region_release(tensor->region ? tensor->region : &file->contents);
    }
    return region_seal(copy);
}

static int copy_elements(const struct tensor_file *file, const struct stored_tensor *tensor,
                         struct region *copy)
{
    struct zip_file *member = NULL;
    int code = tensor->region ? 0 : npz_begin(file, tensor, &member);

    if (!code)
        code = copy_pieces(file, tensor, member, copy);
    return npz_end(member, code);
}

int tensor_file_load(const struct tensor_file *file, const struct stored_tensor *tensor,
                     struct elements *elements)
{
    *elements = (struct elements){.region = tensor->region};
    if (tensor->region && !tensor->big_endian && !is_packed(tensor)) {
        elements->data = tensor->region->data + tensor->offset;
        return 0;
    }
    elements->region = &elements->copy;

    int code = name_the_file(file, copy_elements(file, tensor, &elements->copy));

    elements->data = elements->copy.data;
    TRY(tensor_file_confirm(file, elements));
    return code;
}

int tensor_file_confirm(const struct tensor_file *file, const struct elements *elements)
{
    TRY(name_the_file(file, region_check(&file->contents)));
    if (region_check(elements->region))
        return fail(EX_IOERR, "%s: %s", elements->region->path, failure_message());
    return 0;
}
