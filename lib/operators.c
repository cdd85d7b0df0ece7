#include "lib/operators.h"

#include <math.h>

#include "lib/dtype.h"
#include "lib/util.h"

#define ROLE(role, member, label, its_reach) \
    GRED_ROLE_##role, #member, label, offsetof(gred_job, member), .reach = GRED_##its_reach

/* clang-format off */
static const gred_role_info roles[] = {
    [GRED_ROLE_X] = {ROLE(X, x, "the input", EACH_ELEMENT)},
    [GRED_ROLE_DY] = {ROLE(DY, dy, "dy", EACH_ELEMENT)},
    [GRED_ROLE_TARGETS] = {ROLE(TARGETS, targets, "the targets input", EACH_ROW), .holds_indices = true},
    [GRED_ROLE_OUT] = {ROLE(OUT, out, "the output", EACH_RESULT), .is_output = true},
    [GRED_ROLE_INDICES] = {ROLE(INDICES, indices, "the indices output", EACH_RESULT), .is_output = true,
        .is_optional = true, .holds_indices = true},
    [GRED_ROLE_WHERE] = {ROLE(WHERE, where, "the mask", EACH_ELEMENT), .is_optional = true,
        .broadcasts = true, .usual_dtype = GRED_BOOL},
    [GRED_ROLE_WEIGHTS] = {ROLE(WEIGHTS, weights, "the tensor of weights", EACH_ELEMENT), .is_optional = true,
        .broadcasts = true, .usual_dtype = GRED_F32},
    [GRED_ROLE_OFFSETS] = {ROLE(OFFSETS, offsets, "the list of offsets", LIST), .is_optional = true,
        .usual_dtype = GRED_I64},
    [GRED_ROLE_LABELS] = {ROLE(LABELS, labels, "the list of labels", LIST), .is_optional = true,
        .usual_dtype = GRED_I64},
    [GRED_ROLE_TEMPERATURES] = {ROLE(TEMPERATURES, temperatures, "the tensor of temperatures", EACH_ROW),
        .is_optional = true, .usual_dtype = GRED_F32},
    [GRED_ROLE_Q] = {ROLE(Q, q, "q", LIST), .usual_dtype = GRED_F64},
    [GRED_ROLE_EDGES] = {ROLE(EDGES, edges, "the list of edges", LIST), .usual_dtype = GRED_F64},
    [GRED_ROLE_Y] = {ROLE(Y, y, "y", EACH_ELEMENT), .broadcasts = true},
    [GRED_ROLE_QUERIES] = {ROLE(QUERIES, queries, "the tensor of queries", EACH_QUERY)},
};

/* Every operator has x and out. A row adds its other operands, and the slots that they go in. */
#define OPERAND(slot, role) .operands[GRED_##slot] = &roles[GRED_ROLE_##role]
#define NAMED(its_name, its_summary) \
    .info.name = (its_name), .info.summary = (its_summary), OPERAND(X, X), OPERAND(OUT, OUT)

/* All but the backward operators take a mask. */
#define OPERATOR(name, summary) NAMED(name, summary), OPERAND(WHERE, WHERE)

#define IN_GROUPS OPERAND(OFFSETS, OFFSETS), OPERAND(LABELS, LABELS)
#define WEIGHTED OPERAND(Y, WEIGHTS)
#define TEMPERED OPERAND(TEMPERATURES, TEMPERATURES)

/* A reduction can run in groups, and has the options that go with that. */
#define REDUCTION(name, summary) OPERATOR(name, summary), IN_GROUPS
#define REDUCES(groups) TAKES(GRED_TAKES_GROUPS | (groups))

/* The fold for floats and for integers, the last step, and the rule for the output's type. */
#define FOLD(floats, integers, its_step, type)                     \
    .fold = GRED_FOLD_##floats, .integer_fold = GRED_FOLD_##integers, \
    .step = GRED_STEP_##its_step, .yields = GRED_YIELDS_##type

/* For the operators that work on rows along the last axis, unless a job names others. */
#define ALONG_ROWS(stage) .info.last_stage = GRED_##stage, .info.last_axis = true

/* Most operators take alpha, beta and nan. */
#define TAKES(groups) .info.option_groups = (GRED_TAKES_SCALING | GRED_TAKES_NAN | (groups))
#define ON_LOGITS (GRED_TAKES_TEMPERATURE | GRED_TAKES_MASKED)
#define INDEXES (GRED_TAKES_TIES | GRED_TAKES_INDEX_OFFSET)
#define POSITIONS (INDEXES | GRED_TAKES_NAN_INDEX)
#define RANKS (POSITIONS | GRED_TAKES_K | GRED_TAKES_RANKING)

/* An operator that describes data reads every type. Its result may be a record. */
#define DESCRIBES .reads_any_type = true
#define RECORD(type) DESCRIBES, .record = GRED_##type, .record_state = GRED_##type##_STATE

#define VARIES(member, table) .variants = (table), .varies_by = offsetof(gred_job, member)

#define TOPK \
    OPERATOR("topk", "The k <= 1024 largest or smallest values, in order."), \
    OPERAND(INDICES, INDICES), TEMPERED, ALONG_ROWS(SELECT)

static const struct gred_operator topk_by_scores[] = {
    [GRED_VALUES] = {TOPK, TAKES(RANKS),
        FOLD(extremum, int_extremum, PLAIN, INPUT), .omitted = NAN},
    [GRED_PROBABILITIES] = {TOPK, TAKES(RANKS | ON_LOGITS),
        .row = GRED_ROW_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_LOG_PROBABILITIES] = {TOPK, TAKES(RANKS | ON_LOGITS),
        .row = GRED_ROW_log_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
};

/* An order statistic folds nothing. Its fold only says how elements are read: exactly. */
#define ORDERS(type) IN_GROUPS, .info.last_stage = GRED_ORDER, REDUCES(GRED_TAKES_METHOD), \
    FOLD(extremum, int_extremum, PLAIN, type), .omitted = NAN
#define QUANTILE(type) \
    OPERATOR("quantile", "Up to 64 exact quantiles, as NumPy defines them."), OPERAND(LEVELS, Q), ORDERS(type)
#define MEDIAN(type) OPERATOR("median", "The exact median."), ORDERS(type)

/* The methods that pick one of the elements keep an integer type. */
#define BY_METHOD(ROW) { \
    [GRED_LINEAR] = {ROW(REAL)}, [GRED_MIDPOINT] = {ROW(REAL)}, \
    [GRED_LOWER] = {ROW(INPUT)}, [GRED_HIGHER] = {ROW(INPUT)}, [GRED_NEAREST] = {ROW(INPUT)}}

static const struct gred_operator quantile_by_method[] = BY_METHOD(QUANTILE);
static const struct gred_operator median_by_method[] = BY_METHOD(MEDIAN);

/* The fold merges the sums of blocks of pairs. */
#define PAIRS(its_metric, floats, integers, type) \
    .pairs = true, .metric = GRED_METRIC_##its_metric, FOLD(floats, integers, PLAIN, type), .omitted = NAN
#define BY_DOT PAIRS(DOT, sum, int_sum, TOTAL)
#define BY_COSINE PAIRS(COSINE, cosine, cosine, REAL)
#define BY_L2 PAIRS(L2, sum, int_sum, TOTAL)

#define WITH_Y(name, summary) OPERATOR(name, summary), OPERAND(Y, Y), .info.inputs = "X Y"
#define TWO_INPUTS(name, summary) WITH_Y(name, summary), ALONG_ROWS(FINISH), TAKES(0)
#define CONTRAST(fold, type) .pairs = true, FOLD(fold, fold, PLAIN, type), .omitted = NAN
#define SEARCH \
    OPERATOR("search", "The best k rows of a table for each query, exactly."), \
    OPERAND(Y, QUERIES), OPERAND(INDICES, INDICES), .info.inputs = "TABLE QUERIES", ALONG_ROWS(MATCH), \
    .info.option_groups = GRED_TAKES_K | GRED_TAKES_METRIC | GRED_TAKES_INDEX_OFFSET

static const struct gred_operator search_by_metric[] = {
    [GRED_METRIC_DOT] = {SEARCH, BY_DOT},
    [GRED_METRIC_COSINE] = {SEARCH, BY_COSINE},
    [GRED_METRIC_L2] = {SEARCH, BY_L2},
};

const struct gred_operator gred_operators[] = {
    [GRED_SUM] = {REDUCTION("sum", "The sum, added pairwise in one fixed order."), WEIGHTED,
        REDUCES(GRED_TAKES_WEIGHTS), FOLD(sum, int_sum, PLAIN, TOTAL), .omitted = NAN},
    [GRED_MEAN] = {REDUCTION("mean", "The sum over the count."), WEIGHTED,
        REDUCES(GRED_TAKES_WEIGHTS), FOLD(sum, sum, MEAN, REAL), .omitted = NAN},
    [GRED_LOG_SUM] = {REDUCTION("log-sum", "ln sum x."),
        REDUCES(0), FOLD(sum, sum, LOG, REAL), .omitted = NAN},
    [GRED_PROD] = {REDUCTION("prod", "The product; no partial product overflows."),
        REDUCES(0), FOLD(product, int_product, PLAIN, TOTAL), .omitted = 1},
    [GRED_PROD_NONZERO] = {REDUCTION("prod-nonzero", "The product of the non-zero values."),
        REDUCES(0), FOLD(product, int_product, SKIP_ZEROS, TOTAL), .omitted = 1},

    [GRED_MIN] = {REDUCTION("min", "The smallest value."), OPERAND(INDICES, INDICES),
        REDUCES(POSITIONS), FOLD(extremum, int_extremum, MIN, INPUT), .omitted = NAN},
    [GRED_MAX] = {REDUCTION("max", "The largest value."), OPERAND(INDICES, INDICES),
        REDUCES(POSITIONS), FOLD(extremum, int_extremum, PLAIN, INPUT), .omitted = NAN},
    [GRED_ABSMAX] = {REDUCTION("absmax", "The largest absolute value."), OPERAND(INDICES, INDICES),
        REDUCES(POSITIONS), FOLD(extremum, int_extremum, ABS, INPUT), .omitted = NAN},
    [GRED_ARGMIN] = {REDUCTION("argmin", "The index of the smallest value."), .info.yields_indices = true,
        REDUCES(POSITIONS), FOLD(extremum, int_extremum, MIN, I64), .omitted = NAN},
    [GRED_ARGMAX] = {REDUCTION("argmax", "The index of the largest value."), .info.yields_indices = true,
        REDUCES(POSITIONS), FOLD(extremum, int_extremum, PLAIN, I64), .omitted = NAN},

    [GRED_ANY] = {REDUCTION("any", "Whether any value is not zero."),
        REDUCES(0), FOLD(nonzero, nonzero, ANY, BOOL), .omitted = 0},
    [GRED_ALL] = {REDUCTION("all", "Whether no value is zero."),
        REDUCES(0), FOLD(nonzero, nonzero, ALL, BOOL), .omitted = 1},
    [GRED_COUNT_NONZERO] = {REDUCTION("count-nonzero", "How many values are not zero."),
        REDUCES(0), FOLD(nonzero, nonzero, PLAIN, I64), .omitted = 0},

    [GRED_NORM] = {REDUCTION("norm", "(eps + sum |x|^p)^(1/p), also over several axes."),
        REDUCES(GRED_TAKES_NORM), FOLD(power_sum, power_sum, ROOT, REAL), .omitted = 0},
    [GRED_VAR] = {REDUCTION("var", "sum (x - mean)^2 / (N - correction)."), WEIGHTED,
        REDUCES(GRED_TAKES_WEIGHTS | GRED_TAKES_CORRECTION), FOLD(moments, moments, PLAIN, REAL), .omitted = NAN},
    [GRED_STD] = {REDUCTION("std", "The square root of `var`."), WEIGHTED,
        REDUCES(GRED_TAKES_WEIGHTS | GRED_TAKES_CORRECTION), FOLD(moments, moments, ROOT, REAL), .omitted = NAN},
    [GRED_STATS] = {REDUCTION("stats", "Counts, extrema, mean, std and norm, in one read."),
        .info.option_groups = GRED_TAKES_GROUPS | INDEXES | GRED_TAKES_CORRECTION,
        FOLD(summary, summary, ROOT, OWN_TYPE), RECORD(SUMMARY), .omitted = NAN},

    [GRED_LOGSUMEXP] = {REDUCTION("logsumexp", "ln sum exp(x), without overflow."),
        REDUCES(0), .row = GRED_ROW_log_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_SOFTMAX] = {OPERATOR("softmax", "exp(x / T) / sum exp(x / T)."),
        IN_GROUPS, TEMPERED, ALONG_ROWS(APPLY), TAKES(ON_LOGITS | GRED_TAKES_GROUPS),
        .row = GRED_ROW_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_LOG_SOFTMAX] = {OPERATOR("log-softmax", "x / T - ln sum exp(x / T)."),
        IN_GROUPS, TEMPERED, ALONG_ROWS(APPLY), TAKES(ON_LOGITS | GRED_TAKES_GROUPS),
        .row = GRED_ROW_log_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_SOFTMAX_BACKWARD] = {NAMED("softmax-backward", "y * (dy - sum(dy * y))."),
        OPERAND(Y, DY), .info.inputs = "Y DY", ALONG_ROWS(APPLY), TAKES(0),
        .row = GRED_ROW_softmax_backward, FOLD(sum, sum, PLAIN, REAL)},
    [GRED_LOG_SOFTMAX_BACKWARD] = {NAMED("log-softmax-backward", "dy - exp(y) * sum(dy)."),
        OPERAND(Y, DY), .info.inputs = "Y DY", ALONG_ROWS(APPLY), TAKES(0),
        .row = GRED_ROW_log_softmax_backward, FOLD(sum, sum, PLAIN, REAL)},

    [GRED_TOPK] = {TOPK, TAKES(RANKS | ON_LOGITS),
        VARIES(scores, topk_by_scores)},
    [GRED_LOGPROB] = {OPERATOR("logprob", "log_softmax at one index of each row."),
        OPERAND(PER_ROW, TARGETS), .info.inputs = "LOGITS INDICES", TEMPERED, ALONG_ROWS(FINISH), TAKES(ON_LOGITS),
        .row = GRED_ROW_log_softmax, FOLD(target_sum, target_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_ENTROPY] = {OPERATOR("entropy", "The entropy of softmax(x), in nats."),
        TEMPERED, ALONG_ROWS(FINISH), TAKES(ON_LOGITS),
        .row = GRED_ROW_log_softmax, FOLD(entropy_sum, entropy_sum, PLAIN, REAL), .omitted = -INFINITY},

    [GRED_QUANTILE] = {QUANTILE(REAL), VARIES(method, quantile_by_method)},
    [GRED_MEDIAN] = {MEDIAN(REAL), VARIES(method, median_by_method)},
    [GRED_HISTOGRAM] = {OPERATOR("histogram", "How many values lie in each of up to 65,536 bins."),
        OPERAND(LEVELS, EDGES), .info.last_stage = GRED_TALLY, .info.option_groups = GRED_TAKES_OUTLIERS,
        FOLD(extremum, int_extremum, PLAIN, I64), DESCRIBES, .omitted = NAN},

    [GRED_VECDOT] = {TWO_INPUTS("vecdot", "sum x y, along one axis."), BY_DOT},
    [GRED_SQUARED_DISTANCE] = {TWO_INPUTS("squared-distance", "sum (x - y)^2, along one axis."), BY_L2},
    [GRED_COSINE] = {TWO_INPUTS("cosine", "The cosine of the angle between x and y."), BY_COSINE},
    [GRED_SEARCH] = {SEARCH, BY_DOT, VARIES(metric, search_by_metric)},

    [GRED_KL] = {WITH_Y("kl", "The KL divergence of softmax(x) from softmax(y), in nats."),
        TEMPERED, ALONG_ROWS(FINISH), TAKES(GRED_TAKES_TEMPERATURE), CONTRAST(divergence, REAL)},
    [GRED_COMPARE] = {WITH_Y("compare", "Where and how far x differs from the reference y."),
        .info.option_groups = INDEXES | GRED_TAKES_TOLERANCE, CONTRAST(comparison, OWN_TYPE), RECORD(COMPARISON)},
};
/* clang-format on */

_Static_assert(GRED_COUNT(roles) <= GRED_MAX_ROLES, "programs have room for only so many roles");
_Static_assert(GRED_COUNT(gred_operators) <= GRED_MAX_OPERATORS, "raise GRED_MAX_OPERATORS");

const struct gred_operator *gred_operator(gred_op op)
{
    return op && (unsigned)op < GRED_COUNT(gred_operators) ? &gred_operators[op] : NULL;
}

gred_status gred_op_check(gred_op op, struct gred_error *error)
{
    return gred_operator(op) ? GRED_OK
                             : gred_fail(error, GRED_ERR_UNSUPPORTED,
                                         "the job has the unknown operator number %d", (int)op);
}

const struct gred_operator *gred_operator_of(const gred_job *job)
{
    const struct gred_operator *op = &gred_operators[job->op];

    if (!op->variants)
        return op;
    return &op->variants[*(const int *)(const void *)((const char *)job + op->varies_by)];
}

const gred_op_info *gred_op_describe(gred_op op)
{
    return gred_operator(op) ? &gred_operators[op].info : NULL;
}

const char *gred_op_name(gred_op op)
{
    return gred_operator(op) ? gred_operators[op].info.name : NULL;
}

gred_dtype gred_default_out_dtype(const struct gred_operator *op, gred_dtype input)
{
    const struct gred_dtype_info *info = gred_dtype_info(input);

    if (op->yields == GRED_YIELDS_BOOL)
        return GRED_BOOL;
    if (op->yields == GRED_YIELDS_OWN_TYPE)
        return op->record;
    if (op->yields == GRED_YIELDS_I64)
        return GRED_I64;
    if (info->integer && op->yields != GRED_YIELDS_INPUT)
        return op->yields == GRED_YIELDS_TOTAL ? GRED_I64 : GRED_F64;
    return info->input_only ? GRED_F32 : input;
}

/* Any operator but a reduction, or a plain sum of pairs, always takes a whole row. */
gred_dtype gred_state_dtype(const struct gred_operator *op)
{
    if (op->info.last_stage != GRED_FINISH || (op->info.last_axis && !gred_sums_pairs(op)))
        return GRED_DTYPE_DEFAULT;
    return op->record ? op->record_state : GRED_STATE;
}

const gred_role_info *gred_role_describe(gred_role role)
{
    return (unsigned)role < GRED_COUNT(roles) ? &roles[role] : NULL;
}

const gred_role_info *gred_op_operand(gred_op op, int number)
{
    for (int slot = 0; gred_operator(op) && slot < GRED_SLOTS; slot++)
        if (gred_operators[op].operands[slot] && number-- == 0)
            return gred_operators[op].operands[slot];
    return NULL;
}

gred_status gred_role_slot(gred_op op, const gred_role_info *role, int *slot,
                           struct gred_error *error)
{
    const gred_role_info *const *operands = gred_operators[op].operands;

    /* Not by address: a program that also links lib/ has a second copy of the table. */
    for (*slot = 0; *slot < GRED_SLOTS; ++*slot)
        if (operands[*slot] && operands[*slot]->role == role->role)
            return GRED_OK;
    return gred_invalid(error,
                        role->is_output                 ? "%s has no separate %s output"
                        : role->role == GRED_ROLE_WHERE ? "%s takes no mask (%s)"
                                                        : "%s takes no %s",
                        gred_operators[op].info.name, role->name);
}

bool gred_jobs_alike(const gred_job *a, const gred_job *b)
{
    bool alike = a->op == b->op && a->reserved == b->reserved && a->reserved_2 == b->reserved_2 &&
                 a->axis_count == b->axis_count && memcmp(a->axes, b->axes, sizeof a->axes) == 0;

    for (size_t i = 0; i < GRED_COUNT(roles); i++)
        alike &= !*gred_role_member(&roles[i], a) == !*gred_role_member(&roles[i], b);
    return alike && gred_options_equal(a, b);
}
