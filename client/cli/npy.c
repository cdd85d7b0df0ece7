#include "npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "failure.h"
#include "text.h"

#define VERSION_OFFSET 6
#define LENGTH_OFFSET 8
#define DATA_ALIGNMENT 64

/* NumPy has no bf16; ml_dtypes saves it as two opaque bytes. */
static const char *const type_codes[] = {
    [GRED_F16] = "f2", [GRED_BF16] = "V2", [GRED_F32] = "f4", [GRED_F64] = "f8",
    [GRED_I8] = "i1",  [GRED_U8] = "u1",   [GRED_I16] = "i2", [GRED_U16] = "u2",
    [GRED_I32] = "i4", [GRED_U32] = "u4",  [GRED_I64] = "i8", [GRED_BOOL] = "b1",
};

struct header {
    char *at; /* how far it has been read */
    char *descr;
    bool has_order, has_shape, fortran_order;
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
    if (take(header, "[") || take(header, "(") || take(header, "{"))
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
        if (strcmp(type_codes[*dtype], code) == 0)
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
                "integers other than uint64 are",
                descr);
}

static int describe(struct stored_tensor *tensor, char *text)
{
    struct header header = {.at = text};
    gred_dtype dtype;
    int64_t stride = 1;

    TRY(take_dictionary(&header));
    TRY(find_dtype(header.descr, &dtype));
    TRY(stored_tensor_shape(tensor, dtype, header.rank, header.shape));
    tensor->big_endian = header.descr[0] == '>';
    for (size_t axis = 0; header.fortran_order && axis < header.rank; axis++) {
        tensor->view.strides[axis] = stride;
        stride *= header.shape[axis];
    }
    return 0;
}

/* Finds where the dictionary lies. Its length has 2 bytes in version 1, and 4 after that. */
static int read_preamble(const struct tensor_file *file, uint64_t *offset, uint32_t *length)
{
    char *start = NULL;
    int code = tensor_file_read_header(file, 0, LENGTH_OFFSET + sizeof *length, &start);

    if (!code) {
        int version = (unsigned char)start[VERSION_OFFSET];

        *offset = LENGTH_OFFSET + (version == 1 ? 2 : 4);
        *length = 0;
        memcpy(length, start + LENGTH_OFFSET, *offset - LENGTH_OFFSET);
        if (version < 1 || version > 3)
            code = fail(EX_DATAERR, "it is a .npy file of version %d; 1 to 3 are known", version);
    }
    free(start);
    return code;
}

int npy_read(struct tensor_file *file)
{
    struct stored_tensor *tensor = file->tensors = calloc(1, sizeof *tensor);
    char *text = NULL;
    uint64_t offset = 0;
    uint32_t length = 0;

    if (!tensor)
        return fail_no_memory();
    file->count = 1;
    TRY(read_preamble(file, &offset, &length));

    int code = tensor_file_read_header(file, offset, length, &text);

    if (!code)
        code = describe(tensor, text);
    free(text);
    TRY(code);
    tensor->offset = offset + length;

    uint64_t end = tensor->offset + tensor->bytes;

    /* Several np.save() calls on one open file do this. */
    if (end < file->size)
        notify("%s: the %" PRIu64 " bytes after its first array are not read", file->path,
               file->size - end);
    return tensor_file_require(file, end);
}

static bool is_row_major(const gred_tensor *tensor)
{
    gred_tensor dense = gred_dense(tensor->dtype, tensor->rank, tensor->shape, NULL);

    return memcmp(dense.strides, tensor->strides, sizeof dense.strides) == 0;
}

int npy_write(struct output_file *file, const gred_tensor *tensor)
{
    struct phrase shape = {""};
    char header[512] = NPY_MAGIC "\1";
    const size_t start = LENGTH_OFFSET + sizeof(uint16_t);

    for (int axis = 0; axis < tensor->rank; axis++)
        phrase_append(&shape, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);

    size_t end =
        start + (size_t)snprintf(header + start, sizeof header - start,
                                 "{'descr': '%c%s', 'fortran_order': %s, 'shape': (%s%s), }",
                                 gred_dtype_size(tensor->dtype) == 1 ? '|' : '<',
                                 type_codes[tensor->dtype], is_row_major(tensor) ? "False" : "True",
                                 shape.text, tensor->rank == 1 ? "," : "");

    while ((end + 1) % DATA_ALIGNMENT)
        header[end++] = ' ';
    header[end++] = '\n';
    memcpy(header + LENGTH_OFFSET, &(uint16_t){(uint16_t)(end - start)}, sizeof(uint16_t));
    TRY(output_file_write(file, header, end));
    return output_file_write(file, tensor->data, (size_t)gred_tensor_bytes(tensor));
}
