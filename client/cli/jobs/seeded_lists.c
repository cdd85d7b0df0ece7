#include "client/cli/jobs/seeded_lists.h"

#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/util/failure.h"

/* The range of seeded elements of each integer type. That of floats is from -2 to 2. */
static const struct {
    int64_t least, most;
} ranges[GRED_COMPARISON_STATE + 1] = {
    [GRED_I8] = {INT8_MIN, INT8_MAX},    [GRED_U8] = {0, UINT8_MAX},
    [GRED_I16] = {INT16_MIN, INT16_MAX}, [GRED_U16] = {0, UINT16_MAX},
    [GRED_I32] = {INT32_MIN, INT32_MAX}, [GRED_U32] = {0, UINT32_MAX},
    [GRED_I64] = {INT64_MIN, INT64_MAX}, [GRED_BOOL] = {0, 1},
    [GRED_U64] = {0, INT64_MAX},
};

int64_t seeded_offset(int64_t number, int64_t count, int64_t length)
{
    return count ? length / count * number + length % count * number / count : 0;
}

int64_t seeded_label(int64_t position, int64_t groups)
{
    uint64_t hash = (uint64_t)position * 0x9e3779b97f4a7c15;

    hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 >> 32;
    return groups ? (int64_t)(hash * (uint64_t)groups >> 32) : -1;
}

double seeded_q(int64_t number, int64_t count)
{
    return (double)(number + 1) / (double)(count + 1);
}

static double seeded_edge(gred_dtype dtype, int64_t number, int64_t count)
{
    double low = ranges[dtype].most ? (double)ranges[dtype].least : -2;
    double high = ranges[dtype].most ? (double)ranges[dtype].most : 2;

    return low + (high - low) * (double)number / (double)(count - 1);
}

/* The low bytes of an integer come first, so a narrower type takes only those. */
static void write_entry(const struct problem *problem, gred_role role, int64_t length,
                        int64_t number, void *to)
{
    const gred_tensor *list = &problem->tensors[role];
    int64_t count = element_count(list), most = ranges[list->dtype].most,
            groups = problem->job.groups;
    union {
        int64_t integer;
        double real;
    } entry;

    if (role == GRED_ROLE_OFFSETS)
        entry.integer = seeded_offset(number, count - 1, MIN(length, most));
    else if (role == GRED_ROLE_LABELS)
        entry.integer = seeded_label(number, groups > most ? most + 1 : groups);
    else if (role == GRED_ROLE_Q)
        entry.real = seeded_q(number, count);
    else
        entry.real = seeded_edge(problem->tensors[GRED_ROLE_X].dtype, number, count);
    memcpy(to, &entry, gred_dtype_size(list->dtype));
}

int seeded_fill_list(gred_client *client, const struct problem *problem, gred_role role)
{
    const gred_tensor *list = &problem->tensors[role];
    int64_t count = element_count(list), length = problem_row_length(problem);
    int64_t stride = list->layout || count < 2 ? 1 : list->strides[0];
    size_t span = (size_t)gred_tensor_bytes(list);
    char *shared = gred_buffer_data(list->buffer), *memory = shared ? shared : calloc(span + 1, 1);

    if (!memory)
        return fail_no_memory();
    for (int64_t i = 0; i < (stride ? count : 1); i++)
        write_entry(problem, role, length, i,
                    memory + list->offset + i * stride * (int64_t)gred_dtype_size(list->dtype));
    if (shared)
        return 0;

    int code = check(client, gred_buffer_write(list->buffer, 0, memory, span));

    free(memory);
    return code;
}
