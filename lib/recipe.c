#include "lib/recipe.h"

#include <float.h>
#include <math.h>

#include "lib/dtype.h"

/* Trades the table's fold for a quicker or a more careful one, where the job calls for it. */
static enum gred_fold choose_fold(const gred_job *job, gred_dtype input, bool must_count)
{
    const struct gred_operator *op = gred_operator_of(job);
    enum gred_fold fold = gred_dtype_info(input)->integer ? op->integer_fold : op->fold;
    bool omits = job->nan == GRED_NAN_OMIT;
    bool squares_fit_f64 = input != GRED_F64;

    /* The kernels of row operators and of pairs are built for the table's folds. */
    if (op->row || op->pairs)
        return fold;
    if (job->weights || job->state_weights)
        return op->fold == GRED_FOLD_sum ? GRED_FOLD_weighted_sum : GRED_FOLD_weighted_moments;
    if (fold == GRED_FOLD_sum && (omits || must_count))
        return GRED_FOLD_counted_sum;
    if (fold == GRED_FOLD_moments && (omits || !squares_fit_f64))
        return GRED_FOLD_wide_moments;
    if (fold == GRED_FOLD_summary && !squares_fit_f64)
        return GRED_FOLD_wide_summary;
    if (fold == GRED_FOLD_power_sum && job->p == 1)
        return GRED_FOLD_abs_sum;
    if (fold == GRED_FOLD_power_sum && job->p == 2 && squares_fit_f64)
        return GRED_FOLD_square_sum;
    if (fold == GRED_FOLD_power_sum && isinf(job->p))
        return gred_dtype_info(input)->integer ? GRED_FOLD_int_extremum : GRED_FOLD_extremum;
    return fold;
}

static bool needs_wide_words(const gred_job *job, enum gred_fold fold, gred_dtype input,
                             int64_t last_index, bool partial)
{
    if (gred_folds[fold].wide_only || gred_dtype_info(input)->integer)
        return true;
    /* Exact at either width; a narrow state has 30 bits for the index. */
    if (fold == GRED_FOLD_extremum)
        return input == GRED_F64 || partial || last_index + 1 >= INT64_C(1) << 30;
    if (job->temperature < FLT_MIN || job->temperature > FLT_MAX)
        return true;
    return job->accumulate ? job->accumulate == GRED_F64 : input == GRED_F64;
}

/* The type in whose steps a job with two inputs measures their distance. */
static const struct gred_dtype_info *yardstick_of(const gred_job *job)
{
    return gred_dtype_info(job->y ? gred_coarser_dtype(job->x->dtype, job->y->dtype) : GRED_I64);
}

struct gred_recipe gred_recipe_for(const gred_job *job, gred_dtype input, int64_t count,
                                   int64_t last_index, bool partial)
{
    const struct gred_operator *op = gred_operator_of(job);
    const struct gred_dtype_info *type = gred_dtype_info(input);
    bool chooses = job->where || job->offsets || job->labels;
    enum gred_fold fold = choose_fold(job, input, partial || chooses || count == 0);
    enum gred_step step = isinf(job->p) ? GRED_STEP_ABS : op->step;
    bool omits = job->nan == GRED_NAN_OMIT || gred_is_summary(fold);
    bool replaces = job->nan == GRED_NAN_ZERO || (omits && !isnan(op->omitted));
    int64_t empty = step == GRED_STEP_MIN ? type->highest : type->lowest;
    const struct gred_dtype_info *yardstick = yardstick_of(job);

    return (struct gred_recipe){
        .fold = fold,
        .row = op->row,
        .word = needs_wide_words(job, fold, input, last_index, partial) ? 8 : 4,
        .params = {
            .alpha = job->alpha,
            .beta = job->beta,
            /* Beyond this, N^(1/p) rounds to 1 for any N, and p * log2(x) might overflow. */
            .p = job->p < 0x1p64 ? job->p : 0x1p64,
            .eps = job->eps,
            .correction = job->correction,
            .temperature = job->temperature,
            .rtol = job->rtol,
            .atol = job->atol,
            .least_normal = yardstick->integer ? 0 : ldexp(1, yardstick->least_exponent),
            .epsilon = yardstick->integer ? 0 : ldexp(1, -yardstick->fraction_bits),
            .nan_value = omits && replaces ? op->omitted : 0,
            .count = count,
            .index_offset = job->index_offset,
            .empty_extremum = step == GRED_STEP_ABS ? 0 : empty,
            .step = step,
            .scaled = job->alpha != 1 || job->beta != 0,
            .replace_nan = replaces && !type->integer,
            .omit_nan = omits,
            .tie_last = job->tie == GRED_LAST,
            .nan_last = job->nan_index == GRED_LAST,
            .eps_max = job->eps_mode == GRED_EPS_MAX,
            .no_root = job->no_root != 0,
            .truncate = job->round == GRED_ROUND_TRUNC,
            .masked_zero = job->masked == GRED_MASKED_ZERO,
            .smallest = job->smallest || job->metric == GRED_METRIC_L2,
            .outliers = job->outliers != 0,
            .method = job->method,
            .metric = op->metric,
        }};
}
