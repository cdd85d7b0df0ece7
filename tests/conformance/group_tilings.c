/*
 * Shapes on which the CPU reads in another order, or takes a shortcut; see kernels/cpu/tiling.c.
 * Most of those are for inputs of 256 KiB and more, which few random cases have.
 */
#include "generate.h"

#define AXIS(number) (1u << (number))
#define OPERATORS 4

#define SUMS GRED_SUM, GRED_NORM, GRED_MEAN, GRED_COUNT_NONZERO
#define EXTREMES GRED_ARGMAX, GRED_MIN, GRED_ABSMAX, GRED_ARGMIN
#define MIXED GRED_SUM, GRED_VAR, GRED_ARGMIN, GRED_NORM
#define FORWARD GRED_SOFTMAX, GRED_LOG_SOFTMAX, GRED_ENTROPY, GRED_LOGPROB
#define BOTH_WAYS GRED_SOFTMAX, GRED_SOFTMAX_BACKWARD, GRED_LOGSUMEXP, GRED_LOG_SOFTMAX_BACKWARD

static const struct problem {
    struct shape shape;
    unsigned reduced;
    gred_op ops[OPERATORS];
} problems[] = {
    {{2, {7000, 19}}, AXIS(0), {SUMS}},                /* short lines, in quarters */
    {{3, {55, 98, 25}}, AXIS(1), {SUMS}},              /* bands from four parts */
    {{4, {3, 5, 41, 220}}, AXIS(0) | AXIS(2), {SUMS}}, /* the same over two axes */
    {{2, {29, 4111}}, AXIS(0), {MIXED}},               /* sweeps of eight lines, and of five */
    {{2, {190, 768}}, AXIS(1), {MIXED}},               /* a part of the tile for each lane */
    {{2, {9001, 3}}, AXIS(1), {MIXED}},                /* rows within a block */
    {{2, {1003, 11}}, AXIS(1), {EXTREMES}},            /* turned rows */
    {{2, {1003, 5}}, AXIS(1), {FORWARD}},              /* turned there and back */
    {{2, {500, 22}}, AXIS(1), {BOTH_WAYS}},            /* likewise */
    {{2, {19, 2077}}, AXIS(1), {EXTREMES}},            /* a search for the winning block */
    {{2, {3, 4096 + 77}}, AXIS(1), {FORWARD}},         /* lone chunks */
    {{2, {301, 131}}, AXIS(0), {BOTH_WAYS}},           /* strips */
    {{2, {4096 + 9, 67}}, AXIS(0), {FORWARD}},         /* strips of two chunks */
    {{3, {2, 4096 + 33, 5}}, AXIS(1), {BOTH_WAYS}},    /* narrow columns, turned */
};

#define ROUND (OPERATORS * COUNT(problems))

/* The first round has f32 and default options. The second draws both. */
static void run(struct suite *suite, int number)
{
    static const gred_dtype dtypes[] = {GRED_F16, GRED_BF16, GRED_F32, GRED_F64};
    const struct problem *problem = &problems[number / OPERATORS % COUNT(problems)];
    struct random *random = &suite->random;
    gred_op op = problem->ops[number % OPERATORS];
    gred_dtype dtype = number < ROUND ? GRED_F32 : PICK(random, dtypes);
    struct trial trial = trial_of(op, tensor_dense(dtype, problem->shape), problem->reduced);

    if (number >= ROUND)
        random_options(random, &trial.job, number);
    if (has_trait(op, BACKWARD))
        trial.tensors[DY] = trial.tensors[X];
    if (has_trait(op, TARGETED))
        trial.tensors[DY] = tensor_dense(GRED_I64, trial_result_shape(&trial, true));
    fill_inputs(suite, &trial);
    trial_dense_output(&trial, usual_output_type(op, dtype));
    suite_finish(suite, &trial);
}

const struct group tilings_group = {
    "tilings", {0, 2 * ROUND, 20 * ROUND}, .endless = true, .run = run};
