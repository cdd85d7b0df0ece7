#include "client/cli/formats/safetensors.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define LENGTH_BYTES 8
#define DATA_ALIGNMENT 8

static const char *const type_names[] = {
    [GRED_F16] = "F16",
    [GRED_BF16] = "BF16",
    [GRED_F32] = "F32",
    [GRED_F64] = "F64",
    [GRED_I8] = "I8",
    [GRED_U8] = "U8",
    [GRED_I16] = "I16",
    [GRED_U16] = "U16",
    [GRED_I32] = "I32",
    [GRED_U32] = "U32",
    [GRED_I64] = "I64",
    [GRED_BOOL] = "BOOL",
    [GRED_F8E4M3] = "F8_E4M3",
    [GRED_F8E5M2] = "F8_E5M2",
    [GRED_U64] = "U64",
    [GRED_F8E4M3FNUZ] = "F8_E4M3FNUZ",
    [GRED_F8E5M2FNUZ] = "F8_E5M2FNUZ",
    [GRED_F8E8M0] = "F8_E8M0",
    [GRED_F4E2M1] = "F4",
};

static int take_view(struct stored_tensor *tensor, const char *type, const json_t *extents)
{
    int64_t shape[GRED_MAX_RANK] = {0};
    gred_dtype dtype = 1;

    while (!type_names[dtype] || strcmp(type_names[dtype], type) != 0)
        if (++dtype == COUNT(type_names))
            return fail(EX_DATAERR, "its type %.40s is not supported", type);
    for (size_t axis = 0; axis < GRED_MAX_RANK; axis++)
        shape[axis] = json_integer_value(json_array_get(extents, axis));
    return stored_tensor_shape(tensor, dtype, json_array_size(extents), shape);
}

/* Also for a type that we do not support: all names but BOOL tell their bits, as F6_E2M3 does. */
static int check_size(const struct stored_tensor *tensor, const char *type, const json_t *extents)
{
    const char *digits = strpbrk(type, "123456789");
    uint64_t bits = digits ? strtoull(digits, NULL, 10) : CHAR_BIT;
    struct phrase shape = {""};
    bool overflows = false;
    const json_t *extent;
    size_t axis;

    json_array_foreach(extents, axis, extent) {
        if (!json_is_integer(extent) || json_integer_value(extent) < 0)
            return fail(EX_DATAERR, "the shape of '%.200s' is not a list of extents", tensor->name);
        overflows |= __builtin_mul_overflow(bits, json_integer_value(extent), &bits);
        phrase_append(&shape, "%s%lld", axis ? "x" : "", json_integer_value(extent));
    }
    if (overflows)
        return fail(EX_DATAERR, "the shape of '%.200s' overflows the limit of 2^40 elements",
                    tensor->name);
    if (bits % CHAR_BIT || bits / CHAR_BIT != tensor->bytes)
        return fail(EX_DATAERR,
                    "the tensor '%.200s' has %" PRIu64 " bytes, but %.40s of shape %s takes %.15g",
                    tensor->name, tensor->bytes, type, axis ? shape.text : "scalar",
                    (double)bits / CHAR_BIT);
    return 0;
}

static int take_tensor(struct stored_tensor *tensor, const char *name, json_t *entry,
                       uint64_t data_offset)
{
    const char *type;
    json_t *shape;
    json_int_t begin, end;

    if (!(tensor->name = strdup(name)))
        return fail_no_memory();
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &begin, &end) != 0 ||
        !json_is_array(shape) || begin < 0 || end < begin)
        return fail(EX_DATAERR, "the tensor '%.200s' lacks a valid dtype, shape or data_offsets",
                    name);
    tensor->offset = data_offset + (uint64_t)begin;
    tensor->bytes = (uint64_t)(end - begin);
    TRY(check_size(tensor, type, shape));
    return take_view(tensor, type, shape) ? stored_tensor_refuse(tensor) : 0;
}

static uint64_t end_of(const struct stored_tensor *tensor)
{
    return tensor->offset + stored_tensor_file_bytes(tensor);
}

static int by_place(const void *left, const void *right)
{
    const struct stored_tensor *a = left, *b = right;

    if (a->offset != b->offset)
        return a->offset > b->offset ? 1 : -1;
    return (end_of(a) > end_of(b)) - (end_of(a) < end_of(b));
}

/* Each byte after the header must belong to exactly one tensor. */
static int check_places(struct tensor_file *file, uint64_t end)
{
    const struct stored_tensor *tensor = file->tensors, *past = tensor + file->count;

    qsort(file->tensors, file->count, sizeof *tensor, by_place);
    if (file->count)
        TRY(require_data(file->contents.size, end_of(past - 1)));
    for (; tensor < past; end = end_of(tensor++))
        if (tensor->offset != end)
            return fail(EX_DATAERR, "the tensor '%.200s' %s", tensor->name,
                        tensor->offset < end ? "overlaps another"
                                             : "follows bytes that belong to none");
    if (end < file->contents.size)
        return fail(EX_DATAERR, "it has %" PRIu64 " byte%s after its last tensor",
                    file->contents.size - end, plural(file->contents.size - end));
    return 0;
}

static bool is_metadata(json_t *metadata)
{
    const char *key;
    json_t *value;

    json_object_foreach(metadata, key, value)
        if (!json_is_string(value))
            return false;
    return !metadata || json_is_null(metadata) || json_is_object(metadata);
}

static int take_tensors(struct tensor_file *file, json_t *header, uint64_t data_offset)
{
    const char *name;
    json_t *entry;

    if (!json_is_object(header))
        return fail(EX_DATAERR, "its safetensors header is not a JSON object");
    if (!is_metadata(json_object_get(header, "__metadata__")))
        return fail(EX_DATAERR, "its __metadata__ is not a map of strings");
    json_object_del(header, "__metadata__");
    TRY(tensor_file_reserve(file, json_object_size(header)));
    json_object_foreach(header, name, entry) {
        struct stored_tensor *tensor = &file->tensors[file->count++];

        tensor->region = &file->contents;
        TRY(take_tensor(tensor, name, entry, data_offset));
    }
    return check_places(file, data_offset);
}

/* Text can have a brace there too, but the last byte of a length is not a character. */
bool safetensors_recognise(const struct region *contents)
{
    uint64_t at = LENGTH_BYTES;

    while (at < contents->size && isspace((unsigned char)contents->data[at]))
        at++;
    return at < contents->size && contents->data[at] == '{' &&
           (contents->data[LENGTH_BYTES - 1] == '\0' || contents->data[LENGTH_BYTES - 1] == '\xff');
}

/* Neither jansson's keys nor our names can hold a NUL, so U+2400, its symbol, stands for it. */
static void replace_nuls(char *text, uint64_t length)
{
    static const char nul[] = "\\u0000", symbol[] = "\\u2400";

    for (uint64_t at = 0; at + strlen(nul) <= length; at += 1 + (text[at] == '\\'))
        if (memcmp(text + at, nul, strlen(nul)) == 0)
            memcpy(text + at, symbol, sizeof symbol - 1);
}

/* Of a repeated key the last counts. That mostly leaves a hole, and is then named as the cause. */
static int take_header(struct tensor_file *file, const char *text, uint64_t length)
{
    json_error_t error, repeat;
    json_t *header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &repeat);
    bool repeats = !header;

    if (repeats && !(header = json_loadb(text, length, 0, &error)))
        return fail(EX_DATAERR, "its safetensors header is damaged: %s", error.text);

    int code = take_tensors(file, header, LENGTH_BYTES + length);

    json_decref(header);
    return code && repeats ? fail(code, "%s (%s)", failure_message(), repeat.text) : code;
}

int safetensors_read(struct tensor_file *file)
{
    const struct region *contents = &file->contents;
    uint64_t length;

    if (!safetensors_recognise(contents)) {
        TRY(tensor_file_refuse_others(file));
        return fail(EX_DATAERR, "it is not a .safetensors file");
    }
    memcpy(&length, contents->data, LENGTH_BYTES);
    if (length > MAX_HEADER_BYTES) /* as the beginning of a GGUF file of 123 tensors says */
        TRY(tensor_file_refuse_others(file));
    TRY(require_header(contents->size, LENGTH_BYTES, length));

    char *text = malloc(length + 1);

    if (!text)
        return fail_no_memory();
    replace_nuls(memcpy(text, contents->data + LENGTH_BYTES, length), length);

    int code = take_header(file, text, length);

    free(text);
    return code;
}

json_t *safetensors_entry(const gred_tensor *tensor, uint64_t offset)
{
    return json_pack("{s:s, s:o, s:[II]}", "dtype", type_names[tensor->dtype], "shape",
                     shape_json(tensor), "data_offsets", (json_int_t)offset,
                     (json_int_t)offset + gred_tensor_bytes(tensor));
}

int safetensors_write_header(FILE *stream, const json_t *header)
{
    char *text = json_dumps(header, JSON_COMPACT | JSON_ENSURE_ASCII);

    if (!text)
        return fail_no_memory();

    uint64_t length = (strlen(text) + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;

    fwrite(&length, LENGTH_BYTES, 1, stream);
    fprintf(stream, "%-*s", (int)length, text);
    free(text);
    if (length > MAX_HEADER_BYTES)
        return fail(EX_DATAERR, "the names do not fit in a .safetensors header; write CSV or .npy");
    return 0;
}
