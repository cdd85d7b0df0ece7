/*
 * Every value of each 16-bit and 8-bit float type is read, by each way that a kernel loads. Then
 * f32 and f64 are written as f16 and bf16, at and beside every tie between two of their values.
 */
#include "generate.h"

static const gred_dtype narrow_types[] = {GRED_F16, GRED_BF16, GRED_F8E4M3, GRED_F8E5M2};

enum reading { ACROSS_ROWS, ALONG_ROWS, ONE_BY_ONE, INTO_STATES, READINGS };

#define READING_CASES (READINGS * COUNT(narrow_types))
#define WRITING_CASES 4

static void set_bits(struct tensor *x, int64_t number, uint64_t bits)
{
    store_bits(x->dtype, x->before + x->origin + tensor_offset(x, ALL_AXES, number), bits);
}

/* Each row has one value, and otherwise -0, so that its sum is that value. */
static void read_every_value(struct suite *suite, gred_dtype dtype, enum reading how)
{
    int64_t values = INT64_C(1) << 8 * types[dtype].bytes;
    int64_t length = how == ALONG_ROWS ? 16 / types[dtype].bytes : how == ACROSS_ROWS ? 2 : 1;
    struct tensor x = tensor_tagged(dtype, SHAPE(values, length), how == ACROSS_ROWS ? "ba" : "ab");
    struct trial trial = trial_of(how == INTO_STATES ? GRED_MAX : GRED_SUM, x, 2);
    const gred_dtype outputs[READINGS] = {GRED_F32, usual_output_type(GRED_SUM, dtype), GRED_F64,
                                          GRED_STATE};

    if (how == ONE_BY_ONE)
        trial.job.accumulate = GRED_F64;
    tensor_allocate(&trial.tensors[X], 0xff);
    tensor_set_all(&trial.tensors[X], -0.0);
    for (int64_t bits = 0; bits < values; bits++)
        set_bits(&trial.tensors[X], bits * length + (bits + bits / length) % length, bits);
    trial_dense_output(&trial, outputs[how]);
    suite_finish(suite, &trial);
}

/* Halfway from a finite value to the next, or to where the next would be. */
static double tie_above(gred_dtype dtype, uint64_t bits)
{
    uint64_t lower = bits < greatest_bits(dtype) ? bits : bits - 1;
    double step = (double)decode(dtype, lower + 1) - (double)decode(dtype, lower);

    return (double)decode(dtype, bits) + step / 2;
}

static void write_every_tie(struct suite *suite, gred_dtype from, gred_dtype to)
{
    int64_t count = 3 * ((int64_t)greatest_bits(to) + 1);
    struct trial trial = trial_of(GRED_SUM, tensor_dense(from, SHAPE(count, 1)), 2);
    double *answers = allocate(count * sizeof *answers);

    tensor_allocate(&trial.tensors[X], 0xff);
    for (int64_t i = 0; i < count; i++) {
        double tie = tie_above(to, i / 3) * (i / 6 % 2 ? -1 : 1);
        uint64_t bits = encode_real(from, tie, GRED_ROUND_NEAREST) + i % 3 - 1;

        set_bits(&trial.tensors[X], i, bits);
        answers[i] =
            (double)decode(to, encode_real(to, (double)decode(from, bits), GRED_ROUND_NEAREST));
    }
    trial.answers = answers;
    trial.answer_count = count;
    trial_dense_output(&trial, to);
    suite_finish(suite, &trial);
    free(answers);
}

static void run(struct suite *suite, int number)
{
    if (number < READING_CASES)
        read_every_value(suite, narrow_types[number / READINGS], number % READINGS);
    else
        write_every_tie(suite, number & 2 ? GRED_F64 : GRED_F32, narrow_types[number % 2]);
}

#define CASES (READING_CASES + WRITING_CASES)

const struct group conversions_group = {"conversions", {CASES, CASES, CASES}, .run = run};
