#include "tensor.h"

#include <ctype.h>
#include <inttypes.h>

#define GUARD_BYTES 128

struct tensor tensor_dense(gred_dtype dtype, struct shape shape)
{
    struct tensor tensor = {.dtype = dtype, .shape = shape};
    int64_t stride = 1;

    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        tensor.strides[axis] = stride;
        stride *= shape.extents[axis];
    }
    return tensor;
}

struct tensor tensor_strided(gred_dtype dtype, struct shape shape, const int64_t *strides)
{
    struct tensor tensor = {.dtype = dtype, .shape = shape};

    memcpy(tensor.strides, strides, shape.rank * sizeof *strides);
    return tensor;
}

/* The suite writes a tag in letters from a, or in the old names of activations or weights. */
static int axis_of(char letter, const char *tag, int rank)
{
    static const char *const activations[] = {[2] = "nc", "ncw", "nchw", "ncdhw"};
    static const char *const weights[] = {[2] = "oi", "oiw", "oihw", "oidhw"};
    const char *alphabet = "abcdefgh";

    if (strpbrk(tag, "nN"))
        alphabet = activations[rank];
    else if (strpbrk(tag, "oO"))
        alphabet = weights[rank];
    return (int)(strchr(alphabet, tolower(letter)) - alphabet);
}

/* The extent of an axis in whole blocks. */
static int64_t outer_extent(const struct tensor *tensor, int axis)
{
    int64_t extent = tensor->shape.extents[axis];

    for (int b = 0; b < tensor->block_count; b++)
        if (tensor->blocks[b].axis == axis)
            extent = (extent + tensor->blocks[b].size - 1) / tensor->blocks[b].size;
    return extent;
}

/* Reads the tag from its end, which is from the innermost level of memory outwards. */
struct tensor tensor_tagged(gred_dtype dtype, struct shape shape, const char *tag)
{
    struct tensor tensor = {.dtype = dtype, .shape = shape};
    int letters = (int)strcspn(tag, "0123456789");
    unsigned named = 0;
    int64_t stride = 1;

    snprintf(tensor.layout, sizeof tensor.layout, "%s", tag);
    for (int at = (int)strlen(tag) - 1; at > letters; at--) {
        struct block *block = &tensor.blocks[tensor.block_count++];

        block->axis = axis_of(tag[at], tag, shape.rank);
        while (isdigit(tag[at - 1]))
            at--;
        block->size = strtol(tag + at, NULL, 10);
        block->stride = stride;
        stride *= block->size;
    }
    for (int at = 0; at < letters; at++)
        named |= tag[at] == 'x' ? 0 : 1u << axis_of(tag[at], tag, shape.rank);
    for (int at = letters - 1; at >= 0; at--) {
        unsigned axes = tag[at] == 'x' ? ~named : 1u << axis_of(tag[at], tag, shape.rank);

        for (int axis = shape.rank - 1; axis >= 0; axis--) {
            if (axes >> axis & 1) {
                tensor.strides[axis] = stride;
                stride *= outer_extent(&tensor, axis);
            }
        }
    }
    return tensor;
}

struct tensor tensor_repeated(struct tensor tensor, struct shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        if (tensor.shape.extents[axis] != shape.extents[axis]) {
            tensor.strides[axis] = 0;
            tensor.repeats |= 1u << axis;
        }
    }
    tensor.shape = shape;
    return tensor;
}

int64_t shape_count(const struct shape *shape, unsigned axes)
{
    int64_t count = 1;

    for (int axis = 0; axis < shape->rank; axis++)
        count *= axes >> axis & 1 ? shape->extents[axis] : 1;
    return count;
}

int64_t tensor_span(const struct tensor *tensor)
{
    int64_t span = 1;

    if (!shape_count(&tensor->shape, ALL_AXES))
        return 0;
    for (int b = 0; b < tensor->block_count; b++)
        span *= tensor->blocks[b].size;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        span += (outer_extent(tensor, axis) - 1) * llabs(tensor->strides[axis]);
    return span;
}

void tensor_allocate(struct tensor *tensor, int filler)
{
    int64_t item = types[tensor->dtype].bytes, span = tensor_span(tensor);

    tensor->origin = GUARD_BYTES + tensor->skew * smaller(item, 8);
    tensor->bytes = tensor->origin + span * item + GUARD_BYTES;
    for (int axis = 0; axis < tensor->shape.rank && span; axis++)
        tensor->origin -=
            smaller(tensor->strides[axis], 0) * item * (tensor->shape.extents[axis] - 1);

    /* Gigabytes of zeros take no memory as long as nothing writes them. */
    tensor->before = needed(filler ? malloc(tensor->bytes) : calloc(tensor->bytes, 1));
    if (filler)
        memset(tensor->before, filler, tensor->bytes);
}

void tensor_free(struct tensor *tensor)
{
    free(tensor->before);
    free(tensor->after);
    tensor->before = tensor->after = NULL;
}

static int64_t axis_offset(const struct tensor *tensor, int axis, int64_t index)
{
    int64_t offset = 0;

    for (int b = 0; b < tensor->block_count; b++) {
        if (tensor->blocks[b].axis == axis) {
            offset += index % tensor->blocks[b].size * tensor->blocks[b].stride;
            index /= tensor->blocks[b].size;
        }
    }
    return (offset + index * tensor->strides[axis]) * types[tensor->dtype].bytes;
}

int64_t tensor_offset(const struct tensor *tensor, unsigned axes, int64_t number)
{
    int64_t offset = 0;

    for (int axis = tensor->shape.rank - 1; axis >= 0 && number; axis--) {
        if (axes >> axis & 1) {
            offset += axis_offset(tensor, axis, number % tensor->shape.extents[axis]);
            number /= tensor->shape.extents[axis];
        }
    }
    return offset;
}

int64_t *tensor_offsets(const struct tensor *tensor, unsigned axes)
{
    int64_t count = shape_count(&tensor->shape, axes), known = 1;
    int64_t *offsets = allocate(count * (int64_t)sizeof *offsets);

    offsets[0] = 0;
    for (int axis = GRED_MAX_RANK - 1; axis >= 0 && count; axis--) {
        if (axis >= tensor->shape.rank || !(axes >> axis & 1))
            continue;
        for (int64_t index = 1; index < tensor->shape.extents[axis]; index++) {
            int64_t step = axis_offset(tensor, axis, index);

            for (int64_t i = 0; i < known; i++)
                offsets[index * known + i] = offsets[i] + step;
        }
        known *= tensor->shape.extents[axis];
    }
    return offsets;
}

void tensor_set(struct tensor *tensor, int64_t number, double value)
{
    store_bits(tensor->dtype,
               tensor->before + tensor->origin + tensor_offset(tensor, ALL_AXES, number),
               encode_real(tensor->dtype, value, GRED_ROUND_NEAREST));
}

long double tensor_get(const struct tensor *tensor, int64_t number)
{
    int64_t offset = tensor->origin + tensor_offset(tensor, ALL_AXES, number);

    return decode(tensor->dtype, load_bits(tensor->dtype, tensor->before + offset));
}

uint64_t tensor_result_bits(const struct tensor *tensor, int64_t number)
{
    return load_bits(tensor->dtype,
                     tensor->after + tensor->origin + tensor_offset(tensor, ALL_AXES, number));
}

void tensor_set_all(struct tensor *tensor, double value)
{
    struct tensor one = tensor_dense(tensor->dtype, SHAPE(1));

    tensor_allocate(&one, 0);
    tensor_set(&one, 0, value);
    tensor_copy(tensor, &one);
    tensor_free(&one);
}

void tensor_copy(struct tensor *to, const struct tensor *from)
{
    int64_t *targets = tensor_offsets(to, ALL_AXES), *sources = tensor_offsets(from, ALL_AXES);
    int64_t count = shape_count(&to->shape, ALL_AXES), period = shape_count(&from->shape, ALL_AXES);

    for (int64_t i = 0, source = 0; i < count; i++, source = source + 1 < period ? source + 1 : 0)
        store_bits(to->dtype, to->before + to->origin + targets[i],
                   load_bits(to->dtype, from->before + from->origin + sources[source]));
    free(sources);
    free(targets);
}

bool tensors_agree(const struct tensor *a, const struct tensor *b)
{
    int64_t *in_a = tensor_offsets(a, ALL_AXES), *in_b = tensor_offsets(b, ALL_AXES);
    int64_t count = shape_count(&a->shape, ALL_AXES), period = shape_count(&b->shape, ALL_AXES);
    bool agree = period || !count;

    for (int64_t i = 0; i < count && period && agree; i++)
        agree = memcmp(a->after + a->origin + in_a[i], b->after + b->origin + in_b[i % period],
                       types[a->dtype].bytes) == 0;
    free(in_b);
    free(in_a);
    return agree;
}

gred_tensor tensor_view(const struct tensor *tensor, unsigned char *memory)
{
    int dropped = tensor->dropped, rank = tensor->shape.rank - dropped;
    gred_tensor view =
        gred_dense(tensor->dtype, rank, tensor->shape.extents + dropped, memory + tensor->origin);

    if (tensor->layout[0])
        view.layout = tensor->layout;
    else
        memcpy(view.strides, tensor->strides + dropped, rank * sizeof *view.strides);
    for (int axis = 0; axis < rank; axis++)
        view.shape[axis] = tensor->repeats >> (dropped + axis) & 1 ? 1 : view.shape[axis];
    return view;
}

static void print_list(const char *label, const int64_t *numbers, int count, FILE *stream)
{
    fprintf(stream, "%s[", label);
    for (int i = 0; i < count; i++)
        fprintf(stream, "%s%" PRId64, i ? "," : "", numbers[i]);
    fputc(']', stream);
}

void tensor_print(const struct tensor *tensor, FILE *stream)
{
    print_list(types[tensor->dtype].name, tensor->shape.extents, tensor->shape.rank, stream);
    if (tensor->layout[0])
        fprintf(stream, " %s", tensor->layout);
    else
        print_list(" strides ", tensor->strides, tensor->shape.rank, stream);
    if (tensor->skew)
        fprintf(stream, " skew %d", tensor->skew);
    if (tensor->repeats || tensor->dropped)
        fprintf(stream, " repeats %#x dropped %d", tensor->repeats, tensor->dropped);
}
