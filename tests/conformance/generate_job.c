#include <math.h>

#include "generate.h"

static void norm_options(struct random *random, gred_job *job, int turn)
{
    static const double powers[] = {2, 1, 3, INFINITY, 2, 1.5, 1, 7.25, 2, 40};
    static const double epsilons[] = {0, 1e-12, 0.5, 1000};

    job->p = powers[turn % COUNT(powers)];
    if (isinf(job->p))
        return;
    job->eps = PICK(random, epsilons);
    job->eps_mode = random_below(random, 2);
    job->no_root = one_in(random, 2);
}

void random_options(struct random *random, gred_job *job, int turn)
{
    static const gred_nan nans[] = {GRED_NAN_PROPAGATE, GRED_NAN_PROPAGATE, GRED_NAN_OMIT,
                                    GRED_NAN_ZERO};
    static const gred_dtype accumulators[] = {0, 0, 0, 0, GRED_F32, GRED_F64};
    static const double corrections[] = {0, 1, 1, 0.5, 3, -1};
    static const double temperatures[] = {1, 1, 0.7, 2, 0.05, 30};
    static const double tolerances[] = {0, 0, 0x1p-9, 1e-5, 1};

    job->nan = PICK(random, nans);
    job->accumulate = PICK(random, accumulators);
    if (has_trait(job->op, BACKWARD) && job->nan == GRED_NAN_OMIT)
        job->nan = GRED_NAN_PROPAGATE;
    if (has_trait(job->op, SUMMARIZES)) {
        job->nan = GRED_NAN_PROPAGATE;
        job->tie = random_below(random, 2);
    }
    if (has_trait(job->op, TALLIES)) {
        job->nan = GRED_NAN_PROPAGATE;
        job->outliers = one_in(random, 2);
    }
    if (has_trait(job->op, ORDERS))
        job->method = turn % 6 % 5;
    if (has_trait(job->op, RANKS))
        job->scores = turn % 3;
    if (has_trait(job->op, SELECTS | RANKS)) {
        job->tie = random_below(random, 2);
        job->nan_index = random_below(random, 2);
    }
    if (has_trait(job->op, CORRECTED))
        job->correction = PICK(random, corrections);
    if (has_trait(job->op, TEMPERED) || job->scores) {
        job->temperature = PICK(random, temperatures);
        job->masked = random_below(random, 2);
    }
    if (job->op == GRED_KL)
        job->masked = GRED_MASKED_NAN;
    if (job->op == GRED_COMPARE) {
        job->rtol = PICK(random, tolerances);
        job->atol = PICK(random, tolerances);
    }
    if (job->op == GRED_NORM)
        norm_options(random, job, turn);
}

void random_k(struct random *random, struct trial *trial)
{
    int64_t most =
        smaller(larger(shape_count(&trial->tensors[X].shape, trial->reduced), 1), GRED_MAX_K);

    if (has_trait(trial->job.op, RANKS))
        trial->job.k =
            (int32_t)(one_in(random, 6) ? most : smaller(random_extent(random, most), most));
}

gred_dtype random_input_type(struct random *random)
{
    static const gred_dtype common[] = {GRED_F32, GRED_F32, GRED_F16, GRED_BF16, GRED_F64};

    return one_in(random, 2) ? PICK(random, common) : random_between(random, 1, LAST_INPUT_TYPE);
}

gred_op nth_operator(int number, bool normalizes)
{
    gred_op op = 0;

    for (; number >= 0; number -= has_trait(op, NORMALIZES) == normalizes)
        op = op % BASIC_OPERATORS + 1;
    return op;
}

gred_dtype usual_output_type(gred_op op, gred_dtype input)
{
    if (has_trait(op, SUMMARIZES))
        return GRED_SUMMARY;
    if (op == GRED_ANY || op == GRED_ALL)
        return GRED_BOOL;
    if (has_trait(op, GIVES_INDEX | COUNTS | TALLIES))
        return GRED_I64;
    if (is_integer(input) && !has_trait(op, SELECTS | RANKS))
        return op == GRED_SUM || has_trait(op, MULTIPLIES) ? GRED_I64 : GRED_F64;
    return input > LAST_OUTPUT_TYPE ? GRED_F32 : input;
}

gred_dtype random_output_type(struct random *random, const struct trial *trial)
{
    if (has_trait(trial->job.op, SUMMARIZES | TALLIES))
        return usual_output_type(trial->job.op, trial->tensors[X].dtype);
    if (has_trait(trial->job.op, GIVES_INDEX))
        return one_in(random, 2) ? GRED_I64 : GRED_I32;
    if (one_in(random, 2))
        return random_between(random, 1, LAST_OUTPUT_TYPE);
    /* f64 shows every bit of the accumulator. */
    return one_in(random, 4) ? GRED_F64 : usual_output_type(trial->job.op, trial->tensors[X].dtype);
}

void random_scaling(struct random *random, struct trial *trial)
{
    static const double alphas[] = {1, 2, -1, 0.1, 100, 0};
    static const double betas[] = {0, 0, 1, -0.5, 0.3};
    struct tensor *out = &trial->tensors[trial->written];

    if (has_trait(trial->job.op, SUMMARIZES | TALLIES))
        return;
    if (is_integer(out->dtype) && one_in(random, 2))
        trial->job.round = GRED_ROUND_TRUNC;
    if (!one_in(random, 4))
        return;
    trial->job.alpha = PICK(random, alphas);
    trial->job.beta = PICK(random, betas);
    if (trial->job.beta != 0 && trial->written == OUT)
        refill(random, out, one_in(random, 8) ? ANY_BITS : BELL);
}

struct trial plain_trial(struct random *random, gred_op op, struct tensor x, unsigned reduced,
                         enum flavour flavour)
{
    struct trial trial = trial_of(op, x, reduced);

    fill(random, &trial.tensors[X], flavour);
    if (has_trait(op, BACKWARD)) {
        trial.tensors[DY] = tensor_dense(x.dtype, x.shape);
        fill(random, &trial.tensors[DY], BELL);
    }
    if (has_trait(op, TARGETED)) {
        trial.tensors[DY] = tensor_dense(GRED_I64, trial_result_shape(&trial, false));
        fill_targets(random, &trial);
    }
    trial_dense_output(&trial, usual_output_type(op, x.dtype));
    return trial;
}

void finish_with_extras(struct suite *suite, struct trial *trial, const char *tag, unsigned extras)
{
    gred_op op = trial->job.op;

    if (has_trait(op, BACKWARD))
        trial->tensors[DY] = trial->tensors[X];
    if (has_trait(op, TARGETED))
        trial->tensors[DY] = tensor_tagged(GRED_I64, trial_row_shape(trial, true), tag);
    fill_inputs(suite, trial);
    add_extras(suite, trial, extras | TIDY);

    struct shape result = trial_result_shape(trial, true);
    gred_dtype dtype = usual_output_type(op, trial->tensors[X].dtype);

    trial_set_output(trial, OUT,
                     trial_has(trial, LEVELS) ? tensor_dense(dtype, result)
                                              : tensor_tagged(dtype, result, tag));
    if (has_trait(op, SELECTS | RANKS) && !has_trait(op, GIVES_INDEX))
        trial_set_output(trial, INDICES, tensor_tagged(GRED_I64, result, tag));
    suite_finish(suite, trial);
}

void finish_in_layout(struct suite *suite, struct trial *trial, const char *tag)
{
    finish_with_extras(suite, trial, tag, 0);
}
