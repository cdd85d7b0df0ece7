#include "safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "failure.h"
#include "text.h"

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

    /* One tensor that we cannot use is no reason to refuse the others. */
    if (take_view(tensor, type, shape) != 0) {
        if (!(tensor->refusal = strdup(failure_message())))
            return fail_no_memory();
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
    if (!(file->tensors = calloc(json_object_size(header) + 1, sizeof *file->tensors)))
        return fail_no_memory();
    json_object_foreach(header, name, entry) {
        struct stored_tensor *tensor = &file->tensors[file->count++];

        TRY(take_tensor(tensor, name, entry, data_offset));
        if (tensor->offset + tensor->bytes > end)
            end = tensor->offset + tensor->bytes;
    }
    return tensor_file_require(file, end);
}

int safetensors_read(struct tensor_file *file)
{
    uint64_t length = 0;
    char *text = NULL;
    json_t *header = NULL;
    json_error_t error;

    TRY(tensor_file_read(file, 0, &length, sizeof length));

    int code = tensor_file_read_header(file, sizeof length, length, &text);

    if (!code && !(header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error)))
        code = fail(EX_DATAERR, "its safetensors header is damaged: %s", error.text);
    if (!code)
        code = take_tensors(file, header, sizeof length + length);
    json_decref(header);
    free(text);
    return code;
}
