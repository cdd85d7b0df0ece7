#include <math.h>

#include "lib/dtype.h"
#include "lib/problem.h"
#include "lib/util.h"

static gred_status check_enums(const gred_job *job, struct gred_error *error)
{
    const struct {
        const char *name;
        unsigned value, last;
    } enums[] = {
        {"nan", job->nan, GRED_NAN_ZERO},
        {"tie", job->tie, GRED_LAST},
        {"nan-index", job->nan_index, GRED_LAST},
        {"eps-mode", job->eps_mode, GRED_EPS_MAX},
        {"round", job->round, GRED_ROUND_TRUNC},
        {"masked", job->masked, GRED_MASKED_ZERO},
        {"device", job->device, GRED_DEVICE_GPU},
        {"accumulate", job->accumulate, GRED_SUMMARY_STATE},
        {"state-source", job->state_source, GRED_SUMMARY_STATE},
        {"scores", job->scores, GRED_LOG_PROBABILITIES},
        {"reserved", (unsigned)job->reserved, 0},
    };

    for (size_t i = 0; i < GRED_COUNT(enums); i++)
        if (enums[i].value > enums[i].last)
            return gred_fail(error, GRED_ERR_UNSUPPORTED, "option %s has the unknown number %d",
                             enums[i].name, (int)enums[i].value);
    return GRED_OK;
}

/* stats counts NaN itself, and its result is no number that could be scaled. */
static const char *option_beyond_stats(const gred_job *job)
{
    if (job->alpha != 1 || job->beta != 0)
        return job->alpha != 1 ? "alpha" : "beta";
    if (job->nan != GRED_NAN_PROPAGATE)
        return "nan";
    return job->nan_index != GRED_FIRST ? "nan-index" : NULL;
}

/* An option that would be ignored is more likely a mistake than a wish. */
static gred_status check_relevance(const gred_job *job, const struct gred_operator *op,
                                   struct gred_error *error)
{
    const struct {
        const char *name;
        unsigned group;
        bool given;
    } options[] = {
        {"tie", GRED_TAKES_TIES, job->tie != GRED_FIRST},
        {"nan-index", GRED_TAKES_TIES, job->nan_index != GRED_FIRST},
        {"index-offset", GRED_TAKES_TIES, job->index_offset != 0},
        {"whole-shape", GRED_TAKES_TIES, gred_has_whole_shape(job)},
        {"k", GRED_TAKES_K, job->k != 0},
        {"scores", GRED_TAKES_K, job->scores != GRED_VALUES},
        {"p", GRED_TAKES_NORM, job->p != 2},
        {"eps", GRED_TAKES_NORM, job->eps != 0},
        {"eps-mode", GRED_TAKES_NORM, job->eps_mode != GRED_EPS_ADD},
        {"no-root", GRED_TAKES_NORM, job->no_root != 0},
        {"correction", GRED_TAKES_CORRECTION, job->correction != 0},
        {"temperature", GRED_TAKES_TEMPERATURE, job->temperature != 1},
        {"masked", GRED_TAKES_TEMPERATURE, job->masked != GRED_MASKED_NAN},
    };

    for (size_t i = 0; i < GRED_COUNT(options); i++)
        if (options[i].given && !(op->takes & options[i].group))
            return gred_invalid(error, "%s has no option %s%s", op->name, options[i].name,
                                op->takes & GRED_TAKES_K &&
                                        options[i].group == GRED_TAKES_TEMPERATURE
                                    ? " unless its scores are probabilities or log-probabilities"
                                    : "");
    if (op->yields == GRED_YIELDS_SUMMARY && option_beyond_stats(job))
        return gred_invalid(error, "%s has no option %s", op->name, option_beyond_stats(job));
    if (job->nan == GRED_NAN_OMIT && gred_row_operators[op->row].inputs > 1)
        return gred_invalid(error, "%s cannot omit NaN; it can propagate it or read it as zero",
                            op->name);
    return GRED_OK;
}

static gred_status check_ranges(const gred_job *job, struct gred_error *error)
{
    const struct {
        const char *name;
        double value;
        bool valid;
        const char *rule;
    } numbers[] = {
        {"alpha", job->alpha, isfinite(job->alpha), "finite"},
        {"beta", job->beta, isfinite(job->beta), "finite"},
        {"p", job->p, job->p >= 1, "at least 1"},
        {"eps", job->eps, isfinite(job->eps) && job->eps >= 0, "finite and not negative"},
        {"eps", job->eps, job->eps == 0 || isfinite(job->p), "0 when p is infinite"},
        {"p", job->p, !job->no_root || isfinite(job->p), "finite with no-root"},
        {"correction", job->correction, isfinite(job->correction), "finite"},
        {"temperature", job->temperature, isfinite(job->temperature) && job->temperature > 0,
         "finite and positive"},
        {"index-offset", (double)job->index_offset,
         job->index_offset >= 0 && job->index_offset <= INT64_C(1) << 60, "from 0 to 2^60"},
        {"k", job->k, job->op != GRED_TOPK || (job->k >= 1 && job->k <= GRED_MAX_K),
         "from 1 to 1024"},
    };

    for (size_t i = 0; i < GRED_COUNT(numbers); i++)
        if (!numbers[i].valid)
            return gred_invalid(error, "%s is %g, but must be %s", numbers[i].name,
                                numbers[i].value, numbers[i].rule);
    if (job->accumulate && job->accumulate != GRED_F32 && job->accumulate != GRED_F64)
        return gred_invalid(error, "accumulate is %s, but must be f32 or f64",
                            gred_dtype_name(job->accumulate));
    return GRED_OK;
}

gred_status gred_options_check(const gred_job *job, struct gred_error *error)
{
    if (!gred_operator(job->op))
        return gred_fail(error, GRED_ERR_UNSUPPORTED, "the job has the unknown operator number %d",
                         (int)job->op);
    GRED_TRY(check_enums(job, error));
    GRED_TRY(check_relevance(job, gred_operator_of(job), error));
    return check_ranges(job, error);
}
