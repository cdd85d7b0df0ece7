#include "client/cli/jobs/seeded.h"

#include <stdlib.h>

#include "client/cli/jobs/seeded_lists.h"
#include "client/cli/util/failure.h"

#define PIECE_BYTES (UINT64_C(8) << 20)

/*
 * Random bits become elements by (bits & mask) | base. Floats get either sign and a magnitude
 * from 0.5 to 2, so that no NaN or subnormal number sways the time. States stay all zeros.
 */
static const struct {
    uint64_t mask, base;
} patterns[GRED_COMPARISON_STATE + 1] = {
    [GRED_F16] = {0x87ff87ff87ff87ff, 0x3800380038003800},
    [GRED_BF16] = {0x80ff80ff80ff80ff, 0x3f003f003f003f00},
    [GRED_F32] = {0x80ffffff80ffffff, 0x3f0000003f000000},
    [GRED_F64] = {0x801fffffffffffff, 0x3fe0000000000000},
    [GRED_F8E4M3] = {0x8f8f8f8f8f8f8f8f, 0x3030303030303030},
    [GRED_F8E5M2] = {0x8787878787878787, 0x3838383838383838},
    [GRED_F8E4M3FNUZ] = {0x8787878787878787, 0x4040404040404040},
    [GRED_F8E5M2FNUZ] = {0x8383838383838383, 0x4040404040404040},
    [GRED_F8E8M0] = {0x0101010101010101, 0x7e7e7e7e7e7e7e7e},
    [GRED_F4E2M1] = {0x0909090909090909, 0x0202020202020202},
    [GRED_U64] = {UINT64_MAX, 0},
    [GRED_BOOL] = {0x0101010101010101, 0},
    [GRED_I8] = {UINT64_MAX, 0},
    [GRED_U8] = {UINT64_MAX, 0},
    [GRED_I16] = {UINT64_MAX, 0},
    [GRED_U16] = {UINT64_MAX, 0},
    [GRED_I32] = {UINT64_MAX, 0},
    [GRED_U32] = {UINT64_MAX, 0},
    [GRED_I64] = {UINT64_MAX, 0},
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* The sign bits of the elements in a word. */
static uint64_t signs_of(gred_dtype dtype)
{
    uint64_t signs = 0, width = 8 * gred_dtype_size(dtype);

    for (uint64_t bit = width - 1; bit < 64; bit += width)
        signs |= UINT64_C(1) << bit;
    return signs;
}

/* Marsaglia's xorshift. It rounds `bytes` up to whole words. */
static void generate(uint64_t *words, uint64_t bytes, gred_dtype dtype, bool positive,
                     uint64_t *state)
{
    uint64_t bits = *state, mask = patterns[dtype].mask & ~(positive ? signs_of(dtype) : 0);

    for (uint64_t i = 0; i * sizeof *words < bytes; i++) {
        bits ^= bits << 13;
        bits ^= bits >> 7;
        bits ^= bits << 17;
        words[i] = (bits & mask) | patterns[dtype].base;
    }
    *state = bits;
}

static int fill(gred_client *client, const gred_tensor *tensor, uint64_t bytes, bool positive,
                uint64_t *state)
{
    uint64_t *shared = gred_buffer_data(tensor->buffer);

    if (shared) {
        generate(shared, bytes, tensor->dtype, positive, state);
        return 0;
    }

    uint64_t *piece = malloc(PIECE_BYTES);
    int code = piece ? 0 : fail_no_memory();

    for (uint64_t done = 0; done < bytes && !code; done += PIECE_BYTES) {
        uint64_t length = smaller(bytes - done, PIECE_BYTES);

        generate(piece, length, tensor->dtype, positive, state);
        code = check(client, gred_buffer_write(tensor->buffer, done, piece, length));
    }
    free(piece);
    return code;
}

/* With negative strides, the first element is not the lowest. */
static uint64_t first_element_offset(const gred_tensor *tensor)
{
    int64_t elements = 0;

    if (tensor->layout || element_count(tensor) == 0)
        return 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->strides[axis] < 0)
            elements -= tensor->strides[axis] * (tensor->shape[axis] - 1);
    return (uint64_t)elements * gred_dtype_size(tensor->dtype);
}

int seeded_allocate(gred_client *client, struct problem *problem, bool resident, uint64_t *traffic)
{
    uint64_t state = 0x9e3779b97f4a7c15;

    *traffic = 0;
    for (gred_role role = 0; gred_role_describe(role); role++) {
        gred_tensor *tensor = &problem->tensors[role];
        const gred_role_info *info = gred_role_describe(role);
        bool written = info->is_output;
        bool read = !written || (role == GRED_ROLE_OUT && problem->job.beta != 0);

        if (!tensor->size)
            continue;

        uint64_t span = (uint64_t)gred_tensor_bytes(tensor);
        uint64_t bytes = (span / sizeof state + 1) * sizeof state;

        TRY(check(client, (resident ? gred_resident_alloc : gred_shared_alloc)(client, bytes,
                                                                               &tensor->buffer)));
        tensor->offset = first_element_offset(tensor);
        /* Indices stay 0, which is in range. Weights and temperatures are positive. */
        if (info->reach == GRED_LIST)
            TRY(seeded_fill_list(client, problem, role));
        else if (read && !info->holds_indices)
            TRY(fill(client, tensor, bytes, info->usual_dtype == GRED_F32, &state));
        /* Gaps and padding do not count, and what a zero stride repeats counts once. */
        *traffic += (read + written) *
                    smaller(span, (uint64_t)element_count(tensor) * gred_dtype_size(tensor->dtype));
    }
    return 0;
}

void seeded_release(struct problem *problem)
{
    for (int role = 0; role < GRED_MAX_ROLES; role++) {
        gred_buffer_free(problem->tensors[role].buffer);
        problem->tensors[role].buffer = NULL;
    }
}
