#include "generate.h"

/* Kernels change course at powers of two, so extents gather round them. */
int64_t random_extent(struct random *random, int64_t most)
{
    int64_t power = INT64_C(1) << random_below(random, 64 - __builtin_clzll(most));

    if (one_in(random, 2))
        return larger(power + random_between(random, -1, 1), 1);
    return random_between(random, power, smaller(2 * power, most));
}

struct tensor random_strides(struct random *random, gred_dtype dtype, struct shape shape,
                             bool broadcasts)
{
    struct tensor tensor = {.dtype = dtype, .shape = shape};
    bool permutes = one_in(random, 2), reverses = one_in(random, 2);
    int order[GRED_MAX_RANK] = {0}, gaps = (int)random_below(random, 3);
    int64_t stride = 1;

    broadcasts = broadcasts && one_in(random, 3);
    random_order(random, shape.rank, order);
    for (int i = shape.rank - 1; i >= 0; i--) {
        int axis = permutes ? order[i] : i;

        if (broadcasts && one_in(random, 2))
            continue;
        if (gaps > 0 && one_in(random, 2)) {
            stride += random_between(random, 1, 3);
            gaps--;
        }
        tensor.strides[axis] = reverses && one_in(random, 2) ? -stride : stride;
        stride *= larger(shape.extents[axis], 1);
    }
    return tensor;
}

int random_block_base(struct random *random)
{
    static const int bases[] = {2, 2, 2, 2, 3, 5};

    return PICK(random, bases);
}

/* Any order of axes, and up to three blocks, of which several may be on one axis. */
static void invent_tag(struct random *random, int rank, int block_base, char *tag)
{
    int order[GRED_MAX_RANK] = {0}, blocks = (int)random_below(random, 4);
    bool permutes = one_in(random, 2);
    unsigned blocked = 0;
    char suffix[16] = "";

    random_order(random, rank, order);
    for (int b = 0; b < blocks; b++) {
        int axis = (int)random_below(random, rank);
        int size = (blocked >> axis & 1 ? 2 : block_base) << random_below(random, 4 - blocks);
        char inner[sizeof suffix];

        memcpy(inner, suffix, sizeof inner);
        snprintf(suffix, sizeof suffix, "%d%c%.9s", size % 100, 'a' + axis, inner);
        blocked |= 1u << axis;
    }
    for (int i = 0; i < rank; i++) {
        int axis = permutes ? order[i] : i;

        tag[i] = (char)((blocked >> axis & 1 ? 'A' : 'a') + axis);
    }
    memcpy(tag + rank, suffix, sizeof suffix);
}

static const char *familiar_tag(struct random *random, int rank)
{
    static const char *const any_rank[] = {"aBx16b", "aBx8b", "axb", "ABx32a16b", "ABx4b16a4b"};
    static const char *const old_names[][3] = {
        [2] = {"cn", "nC16c", "OI8i8o"},
        [3] = {"nwc", "nCw16c", "OIw4i16o4i"},
        [4] = {"nChw16c", "nChw8c", "OIhw16i16o"},
        [5] = {"ndhwc", "nCdhw16c", "NCdhw16n16c"},
    };

    if (rank < COUNT(old_names) && !one_in(random, 3))
        return PICK(random, old_names[rank]);
    return PICK(random, any_rank);
}

static struct tensor random_tagged(struct random *random, gred_dtype dtype, struct shape shape,
                                   int block_base)
{
    /* Blocks on short axes can make a tensor nearly all padding. */
    int64_t most = 4 * shape_count(&shape, ALL_AXES) + 8192;
    struct tensor tensor;

    do {
        char tag[sizeof tensor.layout];
        bool familiar = block_base == 2 && shape.rank >= 2 && one_in(random, 2);

        invent_tag(random, shape.rank, block_base, tag);
        tensor = tensor_tagged(dtype, shape, familiar ? familiar_tag(random, shape.rank) : tag);
    } while (tensor_span(&tensor) > most);
    return tensor;
}

struct tensor random_layout(struct random *random, gred_dtype dtype, struct shape shape,
                            int block_base, bool broadcasts)
{
    int64_t kind = random_below(random, 3);
    struct tensor tensor = tensor_dense(dtype, shape);

    if (kind == 1)
        tensor = random_strides(random, dtype, shape, broadcasts);
    if (kind == 2 && shape.rank > 0 && block_base)
        tensor = random_tagged(random, dtype, shape, block_base);
    tensor.skew = one_in(random, 2) ? (int)random_below(random, 8) : 0;
    return tensor;
}
