#include "safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "failure.h"
#include "text.h"

#define LENGTH_BYTES 8
#define DATA_ALIGNMENT 8

static const char *const type_names[] = {
    [GRED_F16] = "F16",        [GRED_BF16] = "BF16",      [GRED_F32] = "F32", [GRED_F64] = "F64",
    [GRED_I8] = "I8",          [GRED_U8] = "U8",          [GRED_I16] = "I16", [GRED_U16] = "U16",
    [GRED_I32] = "I32",        [GRED_U32] = "U32",        [GRED_I64] = "I64", [GRED_BOOL] = "BOOL",
    [GRED_F8E4M3] = "F8_E4M3", [GRED_F8E5M2] = "F8_E5M2",
};

static int take_view(struct stored_tensor *tensor, const char *type, const json_t *extents)
{
    int64_t shape[GRED_MAX_RANK] = {0};
    gred_dtype dtype = 1;
    const json_t *extent;
    size_t axis;

    while (strcmp(type_names[dtype], type) != 0)
        if (++dtype == COUNT(type_names))
            return fail(EX_DATAERR, "its type %.40s is not supported", type);
    json_array_foreach(extents, axis, extent) {
        if (!json_is_integer(extent) || json_integer_value(extent) < 0)
            return fail(EX_DATAERR, "its shape is not a list of extents");
        if (axis < GRED_MAX_RANK)
            shape[axis] = json_integer_value(extent);
    }
    return stored_tensor_shape(tensor, dtype, json_array_size(extents), shape);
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

    if (take_view(tensor, type, shape) != 0) {
        TRY(stored_tensor_refuse(tensor));
    } else if (tensor->bytes != (uint64_t)(end - begin)) {
        return fail(EX_DATAERR,
                    "the tensor '%.200s' has %lld bytes, but %s of shape %s takes %" PRIu64, name,
                    end - begin, type, shape_phrase(&tensor->view).text, tensor->bytes);
    }
    tensor->offset = data_offset + (uint64_t)begin;
    tensor->bytes = (uint64_t)(end - begin);
    return 0;
}

static int take_tensors(struct tensor_file *file, json_t *header, uint64_t data_offset)
{
    uint64_t end = data_offset;
    const char *name;
    json_t *entry;

    json_object_del(header, "__metadata__");
    TRY(tensor_file_reserve(file, json_object_size(header)));
    json_object_foreach(header, name, entry) {
        struct stored_tensor *tensor = &file->tensors[file->count++];

        tensor->region = &file->contents;
        TRY(take_tensor(tensor, name, entry, data_offset));
        if (tensor->offset + tensor->bytes > end)
            end = tensor->offset + tensor->bytes;
    }
    return require_data(file->contents.size, end);
}

/* Text can have a brace there too, but the last byte of a length is not a character. */
bool safetensors_recognise(const struct region *contents)
{
    return contents->size > LENGTH_BYTES && contents->data[LENGTH_BYTES] == '{' &&
           (contents->data[LENGTH_BYTES - 1] == '\0' || contents->data[LENGTH_BYTES - 1] == '\xff');
}

int safetensors_read(struct tensor_file *file)
{
    const struct region *contents = &file->contents;
    uint64_t length;
    json_error_t error;

    if (!safetensors_recognise(contents)) {
        TRY(tensor_file_refuse_others(file));
        return fail(EX_DATAERR, "it is not a .safetensors file");
    }
    memcpy(&length, contents->data, LENGTH_BYTES);
    TRY(require_header(contents->size, LENGTH_BYTES, length));

    json_t *header =
        json_loadb(contents->data + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &error);
    int code = header ? take_tensors(file, header, LENGTH_BYTES + length)
                      : fail(EX_DATAERR, "its safetensors header is damaged: %s", error.text);

    json_decref(header);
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
