/* The operands of the extra rows. Each entry follows from its number, so the check needs no copy.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/bench/bench.h"
#include "client/cli/jobs/seeded_lists.h"
#include "client/cli/util/failure.h"

#define ALIGNMENT 64

double bench_operand_value(const struct bench_trial *trial, const gred_tensor *operand,
                           int64_t number)
{
    const gred_job *job = &trial->job;
    int64_t count = element_count(operand);

    if (operand == job->where)
        return number == 0 || seeded_label(number, 4);
    if (operand == job->labels)
        return (double)seeded_label(number, job->groups);
    if (operand == job->offsets)
        return (double)seeded_offset(number, count - 1, bench_row_length(trial->row));
    if (operand == job->q)
        return seeded_q(number, count);
    if (operand == job->queries)
        return bench_decode(GRED_F32, bench_input_bits(GRED_F32, true, number));
    if (operand == job->edges)
        return 4 * (double)number / (double)(count - 1) - 2;
    return 1 + (double)seeded_label(number, 16) / 16;
}

/* It has the extent of x on the named axes, and 1 on the others. */
static gred_tensor along(const gred_tensor *x, const char *axes, gred_dtype dtype)
{
    int64_t shape[GRED_MAX_RANK] = {0};

    for (int axis = 0; axis < x->rank; axis++)
        shape[axis] = strchr(axes, '0' + axis) ? x->shape[axis] : 1;
    return gred_dense(dtype, x->rank, shape, NULL);
}

static const gred_tensor *keep(gred_tensor *place, gred_tensor tensor)
{
    *place = tensor;
    return place;
}

static const gred_tensor *keep_list(struct bench_trial *trial, gred_dtype dtype, int64_t length)
{
    return keep(&trial->list, gred_dense(dtype, 1, &length, NULL));
}

static void describe_search(struct bench_trial *trial, const struct bench_extra_row *extra)
{
    const int64_t *table = trial->x.shape;
    gred_job *job = &trial->job;

    job->k = (int32_t)MIN(extra->k, table[0]);
    job->metric = extra->metric;
    job->queries =
        keep(&trial->queries, gred_dense(GRED_F32, 2, (int64_t[]){extra->queries, table[1]}, NULL));
    trial->indices = gred_dense(GRED_I64, 2, (int64_t[]){extra->queries, job->k}, NULL);
}

static void describe(struct bench_trial *trial, const struct bench_extra_row *extra)
{
    int64_t length = bench_row_length(trial->row);
    gred_job *job = &trial->job;

    if (extra->where)
        job->where = keep(&trial->where, along(&trial->x, extra->where, GRED_BOOL));
    if (extra->weights)
        job->weights = keep(&trial->weights, along(&trial->x, extra->weights, GRED_F32));
    if (extra->has_temperatures)
        job->temperatures = keep(&trial->temperatures, along(&trial->x, "0", GRED_F32));
    job->groups = MIN(extra->groups, length);
    if (extra->groups)
        job->labels = keep_list(trial, GRED_I64, length);
    if (extra->segment)
        job->offsets = keep_list(trial, GRED_I64, (length - 1) / extra->segment + 2);
    if (job->op == GRED_QUANTILE)
        job->q = keep_list(trial, GRED_F64, extra->levels);
    if (job->op == GRED_HISTOGRAM)
        job->edges = keep_list(trial, GRED_F64, extra->levels + 1);
    if (extra->y)
        job->y = keep(&trial->dy, along(&trial->x, extra->y, trial->x.dtype));
    if (extra->queries)
        describe_search(trial, extra);
}

static void fill(const struct bench_trial *trial, const gred_tensor *operand, void *to)
{
    for (int64_t i = 0; i < element_count(operand); i++) {
        double value = bench_operand_value(trial, operand, i);

        if (operand->dtype == GRED_BOOL)
            ((uint8_t *)to)[i] = (uint8_t)value;
        else if (operand->dtype == GRED_F32)
            ((float *)to)[i] = (float)value;
        else if (operand->dtype == GRED_I64)
            ((int64_t *)to)[i] = (int64_t)value;
        else
            ((double *)to)[i] = value;
    }
}

int bench_add_operands(struct bench *bench, const struct bench_extra_row *extra,
                       struct bench_trial *trial)
{
    gred_tensor *const operands[] = {&trial->where, &trial->weights, &trial->temperatures,
                                     &trial->list,  &trial->queries, &trial->indices};
    uint64_t bytes = 0;

    describe(trial, extra);
    for (size_t i = 0; i < COUNT(operands); i++) {
        operands[i]->offset = bytes;
        bytes +=
            operands[i]->size ? roundup((uint64_t)gred_tensor_bytes(operands[i]), ALIGNMENT) : 0;
    }
    trial->operand_bytes = bytes;
    if (!bytes)
        return 0;
    gred_buffer_free(bench->operands);
    bench->operands = NULL;
    TRY(check(bench->client, (bench->device == GRED_DEVICE_GPU
                                  ? gred_resident_alloc
                                  : gred_shared_alloc)(bench->client, bytes, &bench->operands)));

    char *image = calloc(bytes, 1);

    if (!image)
        return fail_no_memory();
    for (size_t i = 0; i < COUNT(operands); i++) {
        operands[i]->buffer = bench->operands;
        if (operands[i]->size && operands[i] != &trial->indices)
            fill(trial, operands[i], image + operands[i]->offset);
    }

    int code = check(bench->client, gred_buffer_write(bench->operands, 0, image, bytes));

    free(image);
    return code;
}
