#include "lib/options.h"

#include <float.h>
#include <math.h>

#include "lib/operators.h"
#include "lib/util.h"

#define OPTION(name, member, type, field) \
    name, offsetof(gred_job, member), GRED_OPTION_##type, field
#define WORDS(...) .words = ((const char *const[]){__VA_ARGS__, NULL})
#define RANGE(from, to, in_words) .least = (from), .most = (to), .range = in_words
#define FINITE RANGE(-DBL_MAX, DBL_MAX, "finite")
#define NOT_NEGATIVE RANGE(0, DBL_MAX, "finite and not negative")
#define HELP(value, text) .value_name = (value), .help = text

/* Logs and `gpureduce replay` name a job's options in this order. */
/* clang-format off */
static const gred_option_info options[] = {
    {OPTION("alpha", alpha, REAL, 1), GRED_TAKES_SCALING, .initial = 1, FINITE,
     HELP("A", "multiply the result by A")},
    {OPTION("beta", beta, REAL, 2), GRED_TAKES_SCALING, FINITE,
     HELP("B", "add B times the old output")},
    {OPTION("p", p, REAL, 3), GRED_TAKES_NORM, .initial = 2, RANGE(1, INFINITY, "at least 1"),
     HELP("P", "in S = sum |x|^P; at least 1, or inf")},
    {OPTION("eps", eps, REAL, 4), GRED_TAKES_NORM, NOT_NEGATIVE,
     HELP("E", "keeps the norm away from zero")},
    {OPTION("correction", correction, REAL, 5), GRED_TAKES_CORRECTION, FINITE,
     HELP("C", "divide by N - C")},
    {OPTION("temperature", temperature, REAL, 6), GRED_TAKES_TEMPERATURE, .initial = 1,
     RANGE(DBL_TRUE_MIN, DBL_MAX, "finite and positive"), HELP("T", "divide the exponent by T")},
    {OPTION("index-offset", index_offset, INT64, 7), GRED_TAKES_INDEX_OFFSET,
     RANGE(0, 0x1p60, "from 0 to 2^60"), HELP("N", "add N to each index, as for a shard that begins there")},
    {OPTION("k", k, INT32, 17), GRED_TAKES_K, RANGE(1, GRED_MAX_K, "from 1 to 1024"),
     HELP("K", "how many results a row has, up to 1024")},
    {OPTION("scores", scores, WORD, 18), GRED_TAKES_RANKING,
     WORDS("values", "probabilities", "log-probabilities"), HELP(NULL, "what the results are")},
    {OPTION("accumulate", accumulate, DTYPE, 8),
     HELP("f32|f64", "the type of sums (default: f64 only for f64 input)")},
    {OPTION("state-source", state_source, DTYPE, 9), .help = NULL},
    {OPTION("nan", nan, WORD, 10), GRED_TAKES_NAN, WORDS("propagate", "omit", "zero"),
     HELP(NULL, "what to do with a NaN in the input")},
    {OPTION("tie", tie, WORD, 11), GRED_TAKES_TIES, WORDS("first", "last"),
     HELP(NULL, "which of equal extremes wins")},
    {OPTION("nan-index", nan_index, WORD, 12), GRED_TAKES_NAN_INDEX, WORDS("first", "last"),
     HELP(NULL, "which of several NaNs wins")},
    {OPTION("eps-mode", eps_mode, WORD, 13), GRED_TAKES_NORM, WORDS("add", "max"),
     HELP(NULL, "take the root of S + E, or of max(S, E)")},
    {OPTION("no-root", no_root, FLAG, 14), GRED_TAKES_NORM, WORDS("no", "yes"),
     HELP(NULL, "leave out the root")},
    {OPTION("round", round, WORD, 15), WORDS("nearest", "trunc"),
     HELP(NULL, "how a float result becomes an integer")},
    {OPTION("masked", masked, WORD, 16), GRED_TAKES_MASKED, WORDS("nan", "zero"),
     HELP(NULL, "the probabilities in a row of only -inf")},
    {OPTION("whole-shape", whole_shape, SHAPE, 19), GRED_TAKES_TIES, .help = NULL},
    {OPTION("smallest", smallest, FLAG, 20), GRED_TAKES_RANKING, WORDS("no", "yes"),
     HELP(NULL, "select the smallest values, and put NaN last")},
    {OPTION("method", method, WORD, 21), GRED_TAKES_METHOD,
     WORDS("linear", "lower", "higher", "nearest", "midpoint"),
     HELP(NULL, "what to give between two values")},
    {OPTION("outliers", outliers, FLAG, 22), GRED_TAKES_OUTLIERS, WORDS("no", "yes"),
     HELP(NULL, "also count the values below, above and NaN")},
    {OPTION("groups", groups, INT64, 23), GRED_TAKES_GROUPS,
     RANGE(0, GRED_MAX_GROUPS, "from 0 to 2^31 - 1"),
     HELP("G", "how many groups the labels name")},
    {OPTION("state-weights", state_weights, DTYPE, 24), GRED_TAKES_WEIGHTS, .help = NULL},
    {OPTION("metric", metric, WORD, 25), GRED_TAKES_METRIC, WORDS("dot", "cosine", "l2"),
     HELP(NULL, "what the scores are; l2 is squared, and smallest first")},
    {OPTION("rtol", rtol, REAL, 26), GRED_TAKES_TOLERANCE, NOT_NEGATIVE,
     HELP("R", "two numbers match if |x - y| <= A + R |y|")},
    {OPTION("atol", atol, REAL, 27), GRED_TAKES_TOLERANCE, NOT_NEGATIVE,
     HELP("A", "the absolute part of that tolerance")},

    {OPTION("device", device, WORD, 0), WORDS("auto", "cpu", "gpu"),
     HELP(NULL, "where to run; the bits of the result are the same")},
    {OPTION("follows", follows, FLAG, 0), WORDS("no", "yes")},
    {OPTION("deadline", deadline_us, DURATION, 0),
     HELP("SECONDS", "fail if the daemon has not finished the job by then")},
};
/* clang-format on */

/* `follows` and the deadline must stay the last two rows. */
#define LASTING_OPTIONS (GRED_COUNT(options) - 2)

const uint64_t gred_lasting_options = (UINT64_C(1) << LASTING_OPTIONS) - 1;

_Static_assert(GRED_COUNT(options) <= GRED_MAX_OPTIONS, "a set of options has a bit for each");

const gred_option_info *gred_option_describe(int number)
{
    return (unsigned)number < GRED_COUNT(options) ? &options[number] : NULL;
}

size_t gred_option_bytes(const gred_option_info *option)
{
    switch (option->type) {
    case GRED_OPTION_SHAPE:
        return GRED_MAX_RANK * sizeof(int64_t);
    case GRED_OPTION_REAL:
    case GRED_OPTION_INT64:
    case GRED_OPTION_DURATION:
        return sizeof(int64_t);
    default:
        return sizeof(int32_t);
    }
}

/* The bits in which two values differ. Every type is a whole number of 32-bit words. */
static inline __attribute__((always_inline)) uint32_t difference(const gred_option_info *option,
                                                                 const char *a, const char *b)
{
    uint32_t bits = 0, word_a, word_b;

    for (size_t at = 0; at < gred_option_bytes(option); at += sizeof bits) {
        memcpy(&word_a, a + at, sizeof bits);
        memcpy(&word_b, b + at, sizeof bits);
        bits |= word_a ^ word_b;
    }
    return bits;
}

static inline __attribute__((always_inline)) bool is_set(const gred_option_info *option,
                                                         const gred_job *job)
{
    static const char zeros[sizeof job->whole_shape];
    const void *member = gred_option_member(option, job);

    if (option->type == GRED_OPTION_REAL)
        return *(const double *)member != option->initial;
    if (option->type == GRED_OPTION_INT64)
        return (double)*(const int64_t *)member != option->initial;
    if (option->type == GRED_OPTION_INT32)
        return *(const int32_t *)member != option->initial;
    return difference(option, member, zeros) != 0;
}

int gred_option_is_set(const gred_option_info *option, const gred_job *job)
{
    return is_set(option, job);
}

/* This loop and the next run for every job. Unrolled, each row comes down to one comparison. */
uint64_t gred_options_set(const gred_job *job)
{
    uint64_t set = 0;

#pragma GCC unroll 64
    for (size_t i = 0; i < GRED_COUNT(options); i++)
        set |= (uint64_t)is_set(&options[i], job) << i;
    return set;
}

bool gred_options_equal(const gred_job *a, const gred_job *b)
{
    uint32_t bits = 0;

#pragma GCC unroll 64
    for (size_t i = 0; i < LASTING_OPTIONS; i++)
        bits |= difference(&options[i], gred_option_member(&options[i], a),
                           gred_option_member(&options[i], b));
    return bits == 0;
}

static gred_status check_known(const gred_option_info *option, const gred_job *job,
                               struct gred_error *error)
{
    const unsigned *value = gred_option_member(option, job);
    bool known = option->type == GRED_OPTION_DTYPE ? gred_dtype_name((gred_dtype)*value) != NULL
                                                   : option->type != GRED_OPTION_WORD;

    for (unsigned word = 0; !known && option->words && option->words[word]; word++)
        known = word == *value;
    return known ? GRED_OK
                 : gred_fail(error, GRED_ERR_UNSUPPORTED, "option %s has the unknown number %d",
                             option->name, (int)*value);
}

/* An option that would be ignored is more likely a mistake than a wish. */
static gred_status check_taken(const gred_option_info *option, const gred_job *job,
                               struct gred_error *error)
{
    const gred_op_info *op = &gred_operator_of(job)->info;

    if (!(option->group & ~op->option_groups))
        return GRED_OK;
    return gred_invalid(error, "%s has no option %s%s", op->name, option->name,
                        option->group & gred_op_describe(job->op)->option_groups
                            ? " unless its scores are probabilities or log-probabilities"
                            : "");
}

static gred_status refuse_number(const char *name, double value, const char *range,
                                 struct gred_error *error)
{
    return gred_invalid(error, "%s is %g, but must be %s", name, value, range);
}

static gred_status check_range(const gred_option_info *option, const gred_job *job,
                               struct gred_error *error)
{
    const void *member = gred_option_member(option, job);

    /* A long double holds every int64_t exactly. */
    long double value = option->type == GRED_OPTION_REAL    ? (long double)*(const double *)member
                        : option->type == GRED_OPTION_INT64 ? (long double)*(const int64_t *)member
                                                            : *(const int32_t *)member;

    if (value >= option->least && value <= option->most)
        return GRED_OK;
    return refuse_number(option->name, (double)value, option->range, error);
}

/* An option whose default is out of its range must be given, as k must. */
static uint64_t required_options(const gred_op_info *op)
{
    uint64_t set = 0;

#pragma GCC unroll 64
    for (size_t i = 0; i < GRED_COUNT(options); i++)
        if (options[i].initial < options[i].least && options[i].group & op->option_groups)
            set |= UINT64_C(1) << i;
    return set;
}

/* The rules that no single row can state. */
static gred_status check_combinations(const gred_job *job, struct gred_error *error)
{
    const struct gred_operator *op = gred_operator_of(job);

    if (job->nan == GRED_NAN_OMIT && gred_row_operators[op->row].inputs == 2)
        return gred_invalid(error, "%s cannot omit NaN; it can propagate it or read it as zero",
                            op->info.name);
    if (job->temperatures && job->temperature != 1)
        return gred_invalid(error, "a job takes one temperature or one for each row, not both");
    if (isinf(job->p) && job->eps != 0)
        return refuse_number("eps", job->eps, "0 when p is infinite", error);
    if (isinf(job->p) && job->no_root)
        return refuse_number("p", job->p, "finite with no-root", error);
    if (job->accumulate && job->accumulate != GRED_F32 && job->accumulate != GRED_F64)
        return gred_invalid(error, "accumulate is %s, but must be f32 or f64",
                            gred_dtype_name(job->accumulate));
    return GRED_OK;
}

gred_status gred_options_check(const gred_job *job, struct gred_error *error)
{
    uint64_t set = gred_options_set(job);

    if (job->reserved || job->reserved_2)
        return gred_fail(error, GRED_ERR_UNSUPPORTED, "option reserved has the unknown number %d",
                         job->reserved ? job->reserved : job->reserved_2);
    for (uint64_t left = set; left;)
        GRED_TRY(check_known(gred_options_next(&left), job, error));
    for (uint64_t left = set; left;)
        GRED_TRY(check_taken(gred_options_next(&left), job, error));
    for (uint64_t left = set | required_options(gred_op_describe(job->op)); left;) {
        const gred_option_info *option = gred_options_next(&left);

        if (option->range)
            GRED_TRY(check_range(option, job, error));
    }
    return check_combinations(job, error);
}
