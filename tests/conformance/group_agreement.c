/* logprob and the scores of topk have the bits that the softmax family gives at their indices. */
#include "generate.h"

static const unsigned char *element_of(const struct tensor *tensor, const unsigned char *memory,
                                       unsigned along, int64_t row, int64_t number)
{
    return memory + tensor->origin + tensor_offset(tensor, ~along, row) +
           tensor_offset(tensor, along, number);
}

/* The same input and options, for the operator that writes whole rows. */
static struct trial whole_rows_of(const struct trial *answer)
{
    const gred_job *job = &answer->job;
    struct tensor x = answer->tensors[X];

    x.before = memcpy(allocate(x.bytes), x.before, x.bytes);
    x.after = NULL;

    struct trial whole = trial_of(
        job->scores == GRED_PROBABILITIES ? GRED_SOFTMAX : GRED_LOG_SOFTMAX, x, answer->reduced);

    whole.job.nan = job->nan;
    whole.job.accumulate = job->accumulate;
    whole.job.temperature = job->temperature;
    whole.job.masked = job->masked;
    whole.answers_suffice = true;
    trial_dense_output(&whole, GRED_F64);
    return whole;
}

static void compare(struct suite *suite, const struct trial *answer, const struct trial *whole)
{
    const struct tensor *out = &answer->tensors[OUT], *rows = &whole->tensors[OUT];
    const struct tensor *indices = &answer->tensors[answer->job.k ? INDICES : DY];
    unsigned podium = trial_podium(answer, out);

    for (int64_t row = 0; row < shape_count(&out->shape, ~podium); row++) {
        for (int64_t place = 0; place < shape_count(&out->shape, podium); place++) {
            int64_t index = (int64_t)load_bits(
                GRED_I64, element_of(indices, indices->after, podium, row, place));

            if (index >= 0 && index < shape_count(&rows->shape, whole->reduced) &&
                memcmp(element_of(out, out->after, podium, row, place),
                       element_of(rows, rows->after, whole->reduced, row, index), 8) != 0)
                suite_fail(suite, answer, "row %d, place %d does not have the bits of %s", (int)row,
                           (int)place, operators[whole->job.op].name);
        }
    }
}

static void run(struct suite *suite, int number)
{
    static const int64_t budgets[SIZES] = {10000, 40000, 400000};
    struct random *random = &suite->random;
    int64_t inner = one_in(random, 2) ? 1 : random_extent(random, 30);
    /* Mostly several chunks, each with a peak of its own. */
    int64_t length = random_between(random, 1, budgets[suite->size] / inner);
    struct shape shape = SHAPE(length, random_between(random, 1, 3), inner);
    gred_dtype dtype = number < 3 ? GRED_F32 : random_input_type(random);
    struct trial answer = trial_of(number % 3 == 1 ? GRED_LOGPROB : GRED_TOPK,
                                   random_layout(random, dtype, shape, 2, false), 5);

    random_options(random, &answer.job, number % 3 ? GRED_LOG_PROBABILITIES : GRED_PROBABILITIES);
    random_k(random, &answer);
    shape = trial_result_shape(&answer, false);
    if (answer.job.k)
        trial_set_output(&answer, INDICES, tensor_dense(GRED_I64, shape));
    else
        answer.tensors[DY] = tensor_dense(GRED_I64, shape);
    if (number < 3 || one_in(random, 2)) {
        fill(random, &answer.tensors[X], BELL);
        if (!answer.job.k)
            fill_targets(random, &answer);
    } else {
        fill_inputs(suite, &answer);
    }
    trial_dense_output(&answer, GRED_F64);

    struct trial whole = whole_rows_of(&answer);

    suite_run(suite, &answer);
    suite_run(suite, &whole);
    compare(suite, &answer, &whole);
    trial_free(&whole);
    trial_free(&answer);
}

const struct group agreement_group = {"agreement", {3, 30, 120}, .endless = true, .run = run};
