#include "client/cli/formats/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define VERSION_OFFSET 6
#define LENGTH_OFFSET 8
#define FOREIGN_KINDS "OSUVMmc" /* objects, strings, records, times, complex numbers */
#define KINDS_WITH_NUMBERS "Vc" /* ml_dtypes saves its fp8 types as records */
#define DATA_ALIGNMENT 64

/* NumPy has no bf16; ml_dtypes saves it as two opaque bytes. */
static const char *const type_codes[] = {
    [GRED_F16] = "f2", [GRED_BF16] = "V2", [GRED_F32] = "f4", [GRED_F64] = "f8", [GRED_I8] = "i1",
    [GRED_U8] = "u1",  [GRED_I16] = "i2",  [GRED_U16] = "u2", [GRED_I32] = "i4", [GRED_U32] = "u4",
    [GRED_I64] = "i8", [GRED_BOOL] = "b1", [GRED_U64] = "u8",
};

struct header {
    char *at; /* how far it has been read */
    char *descr;
    bool is_structured, has_order, has_shape, fortran_order;
    size_t rank;
    int64_t shape[GRED_MAX_RANK];
};

static void skip_space(struct header *header)
{
    header->at += strspn(header->at, " \t\r\n");
}

static bool take(struct header *header, const char *token)
{
    skip_space(header);
    if (strncmp(header->at, token, strlen(token)) != 0)
        return false;
    header->at += strlen(token);
    return true;
}

static int expected(const struct header *header, const char *what)
{
    return fail(EX_DATAERR, "its .npy header is damaged: expected %s at '%.20s'", what, header->at);
}

/* Ends the string in place. */
static int take_string(struct header *header, char **string)
{
    char *end = take(header, "'") || take(header, "\"") ? strchr(header->at, header->at[-1]) : NULL;

    if (!end)
        return expected(header, "a quoted string");
    *string = header->at;
    *end = '\0';
    header->at = end + 1;
    return 0;
}

static int take_descr(struct header *header)
{
    header->is_structured = take(header, "[") || take(header, "(") || take(header, "{");
    if (header->is_structured)
        return fail(EX_DATAERR,
                    "it holds a structured array; save each field as a file of its own");
    return take_string(header, &header->descr);
}

static int take_order(struct header *header)
{
    header->has_order = true;
    header->fortran_order = take(header, "True");
    return header->fortran_order || take(header, "False") ? 0 : expected(header, "True or False");
}

static int take_shape(struct header *header)
{
    header->has_shape = true;
    if (!take(header, "("))
        return expected(header, "a tuple");
    for (header->rank = 0; !take(header, ")"); header->rank++) {
        if (*header->at < '0' || *header->at > '9')
            return expected(header, "an extent");
        errno = 0;

        int64_t extent = strtoll(header->at, &header->at, 10);

        if (errno)
            return fail(EX_DATAERR, "an extent of its shape overflows 64 bits");
        if (header->rank < GRED_MAX_RANK)
            header->shape[header->rank] = extent;
        take(header, "L"); /* Python 2 */
        if (!take(header, ",") && *header->at != ')')
            return expected(header, "',' or ')'");
    }
    return 0;
}

static int take_entry(struct header *header)
{
    static const struct {
        const char *key;
        int (*take_value)(struct header *header);
    } entries[] = {{"descr", take_descr}, {"fortran_order", take_order}, {"shape", take_shape}};
    char *key;

    TRY(take_string(header, &key));
    if (!take(header, ":"))
        return expected(header, "':'");
    for (size_t i = 0; i < COUNT(entries); i++)
        if (strcmp(entries[i].key, key) == 0)
            return entries[i].take_value(header);
    return fail(EX_DATAERR, "its .npy header has the unknown key '%.40s'", key);
}

static int take_dictionary(struct header *header)
{
    if (!take(header, "{"))
        return expected(header, "'{'");
    while (!take(header, "}")) {
        TRY(take_entry(header));
        if (!take(header, ",") && *header->at != '}')
            return expected(header, "',' or '}'");
    }
    skip_space(header);
    if (*header->at)
        return expected(header, "its end");
    if (!header->descr || !header->has_order || !header->has_shape)
        return fail(EX_DATAERR, "its .npy header lacks one of descr, fortran_order and shape");
    return 0;
}

static int find_dtype(const char *descr, gred_dtype *dtype)
{
    const char *code = descr + (*descr && strchr("<>|=", *descr));

    for (*dtype = 1; *dtype < COUNT(type_codes); ++*dtype)
        if (type_codes[*dtype] && strcmp(type_codes[*dtype], code) == 0)
            return 0;
    if (*code == 'O')
        return fail(EX_DATAERR, "it holds pickled Python objects, which are never loaded; save an "
                                "array of numbers");
    if (strcmp(code, "V1") == 0)
        return fail(EX_DATAERR,
                    "its type '%s' does not say which 8-bit format it is; save fp8 as "
                    ".safetensors",
                    descr);
    return fail(EX_DATAERR,
                "its type '%.40s' is not supported; float16 to float64, bfloat16, bool and the "
                "integers are",
                descr);
}

static int describe(struct stored_tensor *tensor, char *text)
{
    struct header header = {.at = text};
    gred_dtype dtype;
    int64_t stride = 1;
    int code = take_dictionary(&header);

    tensor->is_foreign = tensor->holds_numbers = header.is_structured;
    TRY(code);
    if ((code = find_dtype(header.descr, &dtype))) {
        tensor->is_foreign = strpbrk(header.descr, FOREIGN_KINDS);
        tensor->holds_numbers = strpbrk(header.descr, KINDS_WITH_NUMBERS);
        return code;
    }
    TRY(stored_tensor_shape(tensor, dtype, header.rank, header.shape));
    tensor->big_endian = header.descr[0] == '>';
    for (size_t axis = 0; header.fortran_order && axis < header.rank; axis++) {
        tensor->view.strides[axis] = stride;
        stride *= header.shape[axis];
    }
    return 0;
}

/* The dictionary's length has 2 bytes in version 1, and 4 after that. */
static uint64_t dictionary_offset(const char *start)
{
    return LENGTH_OFFSET + (start[VERSION_OFFSET] == 1 ? 2 : 4);
}

int npy_header_end(const char *start, uint64_t size, uint64_t *end)
{
    uint32_t length = 0;

    TRY(require_header(size, 0, NPY_PREAMBLE_BYTES));

    int version = (unsigned char)start[VERSION_OFFSET];
    uint64_t offset = dictionary_offset(start);

    if (version < 1 || version > 3)
        return fail(EX_DATAERR, "it is a .npy file of version %d; 1 to 3 are known", version);
    memcpy(&length, start + LENGTH_OFFSET, offset - LENGTH_OFFSET);
    *end = offset + length;
    if (*end < NPY_PREAMBLE_BYTES)
        return fail(EX_DATAERR, "its .npy header is empty");
    return require_header(size, offset, length);
}

int npy_describe(struct stored_tensor *tensor, const char *start, uint64_t size)
{
    TRY(npy_header_end(start, size, &tensor->offset));

    uint64_t offset = dictionary_offset(start);
    char *text = strndup(start + offset, tensor->offset - offset);
    int code = text ? describe(tensor, text) : fail_no_memory();

    free(text);
    return code ? code : require_data(size, tensor->offset + tensor->bytes);
}

int npy_read(struct tensor_file *file)
{
    TRY(tensor_file_reserve(file, 1));

    struct stored_tensor *tensor = &file->tensors[file->count++];

    tensor->region = &file->contents;
    TRY(npy_describe(tensor, file->contents.data, file->contents.size));

    uint64_t spare = file->contents.size - tensor->offset - tensor->bytes;

    /* Several np.save() calls on one open file do this. */
    if (spare)
        notify("%s: the %" PRIu64 " bytes after its first array are not read", file->path, spare);
    return 0;
}

void npy_write_header(FILE *stream, const gred_tensor *tensor)
{
    struct phrase shape = {""};
    char header[512] = NPY_MAGIC "\1";
    const size_t start = dictionary_offset(header);

    for (int axis = 0; axis < tensor->rank; axis++)
        phrase_append(&shape, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);

    size_t end = start + (size_t)snprintf(
                             header + start, sizeof header - start,
                             "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
                             gred_dtype_size(tensor->dtype) == 1 ? '|' : '<',
                             type_codes[tensor->dtype], shape.text, tensor->rank == 1 ? "," : "");

    while ((end + 1) % DATA_ALIGNMENT)
        header[end++] = ' ';
    header[end++] = '\n';
    memcpy(header + LENGTH_OFFSET, &(uint16_t){(uint16_t)(end - start)}, sizeof(uint16_t));
    fwrite(header, 1, end, stream);
}
