/* The calls are those of Tensor.__reduce_ex__, and their arguments are in torch/_utils.py. */
#include "client/cli/formats/pytorch_tensor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/formats/archive.h"
#include "client/cli/util/failure.h"

#define REBUILD "torch._utils._rebuild_"
#define MOST_WRAPPERS 8

/* The arguments of _rebuild_tensor and its later versions. Version 3 has a type before the last. */
enum { STORAGE, OFFSET, SHAPE, STRIDES, REQUIRES_GRAD, HOOKS, METADATA };

/* The older types are named by their storage's class, and the newer by their dtype. */
static const struct {
    const char *storage, *name;
    gred_dtype dtype;
} types[] = {
    {"HalfStorage", "float16", GRED_F16},
    {"BFloat16Storage", "bfloat16", GRED_BF16},
    {"FloatStorage", "float32", GRED_F32},
    {"DoubleStorage", "float64", GRED_F64},
    {"CharStorage", "int8", GRED_I8},
    {"ByteStorage", "uint8", GRED_U8},
    {"ShortStorage", "int16", GRED_I16},
    {"IntStorage", "int32", GRED_I32},
    {"LongStorage", "int64", GRED_I64},
    {"BoolStorage", "bool", GRED_BOOL},
    {"UntypedStorage", "uint8", GRED_U8},
    {NULL, "uint16", GRED_U16},
    {NULL, "uint32", GRED_U32},
    {NULL, "uint64", GRED_U64},
    {NULL, "float8_e4m3fn", GRED_F8E4M3},
    {NULL, "float8_e5m2", GRED_F8E5M2},
    {NULL, "float8_e4m3fnuz", GRED_F8E4M3FNUZ},
    {NULL, "float8_e5m2fnuz", GRED_F8E5M2FNUZ},
    {NULL, "float8_e8m0fnu", GRED_F8E8M0},
    {NULL, "float4_e2m1fn_x2", GRED_F4E2M1},
};

static const struct {
    const char *callee, *why;
    bool is_foreign;
} unreadable[] = {
    {REBUILD "sparse_tensor", "it is a sparse tensor; save its to_dense() or its values()", false},
    {REBUILD "sparse_csr_tensor", "it is a sparse tensor; save its to_dense()", false},
    {REBUILD "qtensor", "it is a quantised tensor; save its dequantize() or its int_repr()", false},
    {REBUILD "nested_tensor", "it is a nested tensor; save the list that unbind() gives", false},
    {REBUILD "meta_tensor_no_storage", "it is a meta tensor, which has no values", true},
};

struct storage {
    struct phrase type, key;
    int64_t count; /* of elements of that type */
};

static int malformed(const char *what)
{
    return fail(EX_DATAERR, "the pickle does not give %s as torch.save does", what);
}

static int find_dtype(const char *type, gred_dtype *dtype)
{
    const char *dot = strrchr(type, '.'), *name = dot ? dot + 1 : type;

    for (size_t i = 0; starts_with(type, "torch.") && i < COUNT(types); i++) {
        *dtype = types[i].dtype;
        if (strcmp(name, types[i].name) == 0 ||
            (types[i].storage && strcmp(name, types[i].storage) == 0))
            return 0;
    }
    return fail(EX_DATAERR, "its type %s is not supported%s", *type ? type : "is unnamed, and",
                strcasestr(name, "complex") ? "; save its torch.view_as_real()" : "");
}

static bool is_count(const struct pickled *value)
{
    return value->kind == PICKLE_INTEGER && value->integer >= 0;
}

/* Protocol 0 has the tuple only as Python prints it. */
static int parse_storage(const struct pickled *id, struct storage *storage)
{
    char count[19];

    if (sscanf(pickled_phrase(id).text,
               "('storage', <class '%99[^']'>, '%99[^']', '%*[^']', %18[0-9])", storage->type.text,
               storage->key.text, count) != 3)
        return malformed("its storage");
    storage->count = strtoll(count, NULL, 10);
    return 0;
}

/* Its id is ("storage", class, key, device, count). */
static int take_storage(const struct pickled *value, struct storage *storage)
{
    if (value->kind != PICKLE_PERSISTENT)
        return malformed("its storage");

    const struct pickled *id = value->items[0];

    if (id->kind == PICKLE_TEXT)
        return parse_storage(id, storage);
    if (!pickled_is_text(pickled_item(id, 0), "storage") || !is_count(pickled_item(id, 4)))
        return malformed("its storage");
    storage->type = pickled_phrase(pickled_item(id, 1));
    storage->key = pickled_phrase(pickled_item(id, 2));
    storage->count = pickled_item(id, 4)->integer;
    return 0;
}

/* `first` counts the elements before the view's first, as PyTorch does: a pair of f4 is one. */
static int place(struct stored_tensor *tensor, const struct storage *storage, int64_t first,
                 const struct storages *storages)
{
    uint64_t item = gred_dtype_size(tensor->view.dtype), bytes = stored_tensor_file_bytes(tensor);
    struct extent member;
    char *name;

    if (asprintf(&name, "%sdata/%s", storages->folder, storage->key.text) < 0)
        return fail_no_memory();

    int code = archive_locate(storages->file, name, &member);

    free(name);
    TRY(code);
    if (bytes && (bytes > member.bytes || (uint64_t)first > (member.bytes - bytes) / item))
        return fail(EX_DATAERR, "it reaches past the end of its storage, of %" PRIu64 " bytes",
                    member.bytes);
    tensor->region = &storages->file->contents;
    tensor->offset = member.offset + (bytes ? (uint64_t)first * item : 0);
    tensor->big_endian = storages->big_endian && item > 1;
    return 0;
}

static int take_numbers(const struct pickled *tuple, size_t rank, int64_t *numbers)
{
    if (tuple->kind != PICKLE_TUPLE || tuple->count != rank)
        return malformed("its shape and strides");
    for (size_t axis = 0; axis < rank && axis < GRED_MAX_RANK; axis++) {
        if (!is_count(tuple->items[axis]))
            return malformed("its shape and strides");
        numbers[axis] = tuple->items[axis]->integer;
    }
    return 0;
}

/* PyTorch counts pairs of f4. The last axis has twice as many values, as in .safetensors. */
static int unpair(size_t *rank, int64_t *shape, int64_t *strides)
{
    if (!*rank)
        shape[(*rank)++] = 1;

    size_t last = *rank - 1;

    if (shape[last] > 1 && strides[last] != 1)
        return fail(EX_DATAERR, "its pairs of 4-bit values do not follow each other along its last "
                                "axis; save it before it is transposed or sliced");
    for (size_t axis = 0; axis < last; axis++)
        if (__builtin_mul_overflow(strides[axis], 2, &strides[axis]))
            return malformed("its shape and strides");
    strides[last] = 1;
    return __builtin_mul_overflow(shape[last], 2, &shape[last]) ? malformed("its shape") : 0;
}

static int take_view(struct stored_tensor *tensor, gred_dtype dtype,
                     const struct pickled *arguments)
{
    int64_t shape[GRED_MAX_RANK] = {0}, strides[GRED_MAX_RANK] = {0};
    size_t rank = pickled_item(arguments, SHAPE)->count;

    TRY(take_numbers(pickled_item(arguments, SHAPE), rank, shape));
    TRY(take_numbers(pickled_item(arguments, STRIDES), rank, strides));
    if (dtype == GRED_F4E2M1 && rank <= GRED_MAX_RANK)
        TRY(unpair(&rank, shape, strides));
    TRY(stored_tensor_shape(tensor, dtype, rank, shape));

    /* A stride that is never used stays dense, so that a dense tensor is seen to be one. */
    for (size_t axis = 0; tensor->bytes && axis < rank; axis++)
        if (shape[axis] > 1)
            tensor->view.strides[axis] = strides[axis];

    int64_t span = gred_tensor_bytes(&tensor->view);

    if (span < 0)
        return fail(EX_DATAERR, "its strides reach past the end of its storage");
    tensor->bytes = (uint64_t)span;
    return 0;
}

/* The keys are "neg" and "conj", or are a back end's own. Only those that apply are present. */
static int check_metadata(const struct pickled *metadata)
{
    if (metadata->kind == PICKLE_OTHER || (metadata->kind == PICKLE_DICT && !metadata->count))
        return 0;
    if (metadata->kind != PICKLE_DICT)
        return malformed("its metadata");
    if (pickled_is_text(metadata->items[0], "neg"))
        return fail(EX_DATAERR, "it is a negated view of its storage; save its resolve_neg()");
    return fail(EX_DATAERR,
                "it has the flag '%s', which may change what its storage means; save a plain copy "
                "on the CPU",
                pickled_phrase(metadata->items[0]).text);
}

static int take_plain(struct stored_tensor *tensor, const struct pickled *arguments, bool has_dtype,
                      const struct storages *storages)
{
    struct storage storage;
    gred_dtype dtype;

    TRY(take_storage(pickled_item(arguments, STORAGE), &storage));
    if (has_dtype)
        storage.type = pickled_phrase(pickled_item(arguments, METADATA));
    tensor->is_foreign = tensor->holds_numbers = starts_with(storage.type.text, "torch.bits");
    TRY(find_dtype(storage.type.text, &dtype));
    TRY(check_metadata(pickled_item(arguments, METADATA + has_dtype)));
    if (!is_count(pickled_item(arguments, OFFSET)))
        return malformed("its offset");
    TRY(take_view(tensor, dtype, arguments));
    return place(tensor, &storage, pickled_item(arguments, OFFSET)->integer, storages);
}

static int take_whole_storage(struct stored_tensor *tensor, const struct pickled *value,
                              const struct storages *storages)
{
    struct storage storage;
    gred_dtype dtype;

    TRY(take_storage(value, &storage));
    TRY(find_dtype(storage.type.text, &dtype));
    TRY(stored_tensor_shape(tensor, dtype, 1, &storage.count));
    return place(tensor, &storage, 0, storages);
}

static int refuse_kind(struct stored_tensor *tensor, const char *callee,
                       const struct pickled *arguments)
{
    for (size_t i = 0; i < COUNT(unreadable); i++) {
        if (strcmp(callee, unreadable[i].callee) == 0) {
            tensor->is_foreign = unreadable[i].is_foreign;
            return fail(EX_DATAERR, "%s", unreadable[i].why);
        }
    }
    if (strcmp(callee, REBUILD "wrapper_subclass") == 0)
        return fail(EX_DATAERR,
                    "it is a %s, whose values only that class's code can give; save a plain tensor",
                    pickled_phrase(pickled_item(arguments, 0)).text);
    return fail(EX_DATAERR, "it is made by %s, which is not supported; save a plain tensor",
                *callee ? callee : "an unnamed call");
}

static bool adds_attributes(const char *callee)
{
    return starts_with(callee, "torch._tensor._rebuild_from_type") ||
           starts_with(callee, "torch.tensor._rebuild_from_type");
}

bool pytorch_is_tensor(const struct pickled *value)
{
    if (value->kind != PICKLE_CALL)
        return value->kind == PICKLE_PERSISTENT;

    struct phrase callee = pickled_phrase(value);

    return starts_with(callee.text, REBUILD) || adds_attributes(callee.text) ||
           strcmp(callee.text, "torch.nested._internal.nested_tensor._rebuild_njt") == 0;
}

int pytorch_describe(struct stored_tensor *tensor, const struct pickled *value,
                     const struct storages *storages)
{
    if (value->kind == PICKLE_PERSISTENT)
        return take_whole_storage(tensor, value, storages);

    struct phrase callee = pickled_phrase(value);
    const struct pickled *arguments = value->items[ARGUMENTS];

    /* Parameters, subclasses and tensors of some devices wrap another, whose values they keep. */
    for (int wrappers = 0; wrappers < MOST_WRAPPERS; wrappers++) {
        const struct pickled *inner = pickled_item(arguments, 0);

        if (adds_attributes(callee.text))
            arguments = pickled_item(arguments, 2);
        else if (inner->kind == PICKLE_CALL &&
                 (starts_with(callee.text, REBUILD "parameter") ||
                  strcmp(callee.text, REBUILD "device_tensor_from_cpu_tensor") == 0))
            arguments = inner->items[ARGUMENTS];
        else
            break;
        callee = pickled_phrase(inner);
    }

    bool has_dtype = strcmp(callee.text, REBUILD "tensor_v3") == 0;

    if (has_dtype || strcmp(callee.text, REBUILD "tensor_v2") == 0 ||
        strcmp(callee.text, REBUILD "tensor") == 0)
        return take_plain(tensor, arguments, has_dtype, storages);
    return refuse_kind(tensor, callee.text, arguments);
}
