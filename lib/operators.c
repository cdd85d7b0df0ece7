#include "lib/operators.h"

#include <math.h>

#include "lib/dtype.h"
#include "lib/util.h"

#define ROLE(role, member, label, each) \
    GRED_ROLE_##role, #member, label, offsetof(gred_job, member), .reach = GRED_EACH_##each

/* clang-format off */
static const gred_role_info roles[] = {
    [GRED_ROLE_X] = {ROLE(X, x, "the input", ELEMENT)},
    [GRED_ROLE_DY] = {ROLE(DY, dy, "dy", ELEMENT)},
    [GRED_ROLE_TARGETS] = {ROLE(TARGETS, targets, "the targets input", ROW), .holds_indices = true},
    [GRED_ROLE_OUT] = {ROLE(OUT, out, "the output", RESULT), .is_output = true},
    [GRED_ROLE_INDICES] = {ROLE(INDICES, indices, "the indices output", RESULT), .is_output = true,
        .is_optional = true, .holds_indices = true},
};

/* Every operator has x and out. A row adds its other operands, and the slots that they go in. */
#define OPERAND(slot, role) .operands[GRED_##slot] = &roles[GRED_ROLE_##role]
#define OPERATOR(its_name, its_summary) \
    .info.name = (its_name), .info.summary = (its_summary), OPERAND(X, X), OPERAND(OUT, OUT)

/* The fold for floats and for integers, the last step, and the rule for the output's type. */
#define FOLD(floats, integers, its_step, type)                     \
    .fold = GRED_FOLD_##floats, .integer_fold = GRED_FOLD_##integers, \
    .step = GRED_STEP_##its_step, .yields = GRED_YIELDS_##type

/* For the operators that work on rows along the last axis, unless a job names others. */
#define ALONG_ROWS(stage) .info.last_stage = GRED_##stage, .info.last_axis = true

/* All but stats take alpha, beta and nan. */
#define TAKES(groups) .info.option_groups = (GRED_TAKES_SCALING | GRED_TAKES_NAN | (groups))
#define POSITIONS (GRED_TAKES_TIES | GRED_TAKES_NAN_INDEX)

#define TOPK \
    OPERATOR("topk", "The k <= 1024 largest values, in order."), OPERAND(INDICES, INDICES), ALONG_ROWS(SELECT)

static const struct gred_operator topk_by_scores[] = {
    [GRED_VALUES] = {TOPK, TAKES(POSITIONS | GRED_TAKES_K),
        FOLD(extremum, int_extremum, PLAIN, INPUT), .omitted = NAN},
    [GRED_PROBABILITIES] = {TOPK, TAKES(POSITIONS | GRED_TAKES_K | GRED_TAKES_TEMPERATURE),
        .row = GRED_ROW_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_LOG_PROBABILITIES] = {TOPK, TAKES(POSITIONS | GRED_TAKES_K | GRED_TAKES_TEMPERATURE),
        .row = GRED_ROW_log_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
};

const struct gred_operator gred_operators[] = {
    [GRED_SUM] = {OPERATOR("sum", "The sum, added pairwise in one fixed order."),
        TAKES(0), FOLD(sum, int_sum, PLAIN, TOTAL), .omitted = NAN},
    [GRED_MEAN] = {OPERATOR("mean", "The sum over the count."),
        TAKES(0), FOLD(sum, sum, MEAN, REAL), .omitted = NAN},
    [GRED_LOG_SUM] = {OPERATOR("log-sum", "ln sum x."),
        TAKES(0), FOLD(sum, sum, LOG, REAL), .omitted = NAN},
    [GRED_PROD] = {OPERATOR("prod", "The product; no partial product overflows."),
        TAKES(0), FOLD(product, int_product, PLAIN, TOTAL), .omitted = 1},
    [GRED_PROD_NONZERO] = {OPERATOR("prod-nonzero", "The product of the non-zero values."),
        TAKES(0), FOLD(product, int_product, SKIP_ZEROS, TOTAL), .omitted = 1},

    [GRED_MIN] = {OPERATOR("min", "The smallest value."), OPERAND(INDICES, INDICES),
        TAKES(POSITIONS), FOLD(extremum, int_extremum, MIN, INPUT), .omitted = NAN},
    [GRED_MAX] = {OPERATOR("max", "The largest value."), OPERAND(INDICES, INDICES),
        TAKES(POSITIONS), FOLD(extremum, int_extremum, PLAIN, INPUT), .omitted = NAN},
    [GRED_ABSMAX] = {OPERATOR("absmax", "The largest absolute value."), OPERAND(INDICES, INDICES),
        TAKES(POSITIONS), FOLD(extremum, int_extremum, ABS, INPUT), .omitted = NAN},
    [GRED_ARGMIN] = {OPERATOR("argmin", "The index of the smallest value."), .info.yields_indices = true,
        TAKES(POSITIONS), FOLD(extremum, int_extremum, MIN, I64), .omitted = NAN},
    [GRED_ARGMAX] = {OPERATOR("argmax", "The index of the largest value."), .info.yields_indices = true,
        TAKES(POSITIONS), FOLD(extremum, int_extremum, PLAIN, I64), .omitted = NAN},

    [GRED_ANY] = {OPERATOR("any", "Whether any value is not zero."),
        TAKES(0), FOLD(nonzero, nonzero, ANY, BOOL), .omitted = 0},
    [GRED_ALL] = {OPERATOR("all", "Whether no value is zero."),
        TAKES(0), FOLD(nonzero, nonzero, ALL, BOOL), .omitted = 1},
    [GRED_COUNT_NONZERO] = {OPERATOR("count-nonzero", "How many values are not zero."),
        TAKES(0), FOLD(nonzero, nonzero, PLAIN, I64), .omitted = 0},

    [GRED_NORM] = {OPERATOR("norm", "(eps + sum |x|^p)^(1/p), also over several axes."),
        TAKES(GRED_TAKES_NORM), FOLD(power_sum, power_sum, ROOT, REAL), .omitted = 0},
    [GRED_VAR] = {OPERATOR("var", "sum (x - mean)^2 / (N - correction)."),
        TAKES(GRED_TAKES_CORRECTION), FOLD(moments, moments, PLAIN, REAL), .omitted = NAN},
    [GRED_STD] = {OPERATOR("std", "The square root of `var`."),
        TAKES(GRED_TAKES_CORRECTION), FOLD(moments, moments, ROOT, REAL), .omitted = NAN},
    [GRED_STATS] = {OPERATOR("stats", "Counts, extrema, mean, std and norm, in one read."),
        .info.option_groups = GRED_TAKES_TIES | GRED_TAKES_CORRECTION,
        FOLD(summary, summary, ROOT, SUMMARY), .omitted = NAN},

    [GRED_LOGSUMEXP] = {OPERATOR("logsumexp", "ln sum exp(x), without overflow."),
        TAKES(0), .row = GRED_ROW_log_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_SOFTMAX] = {OPERATOR("softmax", "exp(x / T) / sum exp(x / T)."),
        ALONG_ROWS(APPLY), TAKES(GRED_TAKES_TEMPERATURE),
        .row = GRED_ROW_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_LOG_SOFTMAX] = {OPERATOR("log-softmax", "x / T - ln sum exp(x / T)."),
        ALONG_ROWS(APPLY), TAKES(GRED_TAKES_TEMPERATURE),
        .row = GRED_ROW_log_softmax, FOLD(exp_sum, exp_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_SOFTMAX_BACKWARD] = {OPERATOR("softmax-backward", "y * (dy - sum(dy * y))."),
        OPERAND(Y, DY), .info.inputs = "Y DY", ALONG_ROWS(APPLY), TAKES(0),
        .row = GRED_ROW_softmax_backward, FOLD(sum, sum, PLAIN, REAL)},
    [GRED_LOG_SOFTMAX_BACKWARD] = {OPERATOR("log-softmax-backward", "dy - exp(y) * sum(dy)."),
        OPERAND(Y, DY), .info.inputs = "Y DY", ALONG_ROWS(APPLY), TAKES(0),
        .row = GRED_ROW_log_softmax_backward, FOLD(sum, sum, PLAIN, REAL)},

    [GRED_TOPK] = {TOPK, TAKES(POSITIONS | GRED_TAKES_K | GRED_TAKES_TEMPERATURE), .by_scores = topk_by_scores},
    [GRED_LOGPROB] = {OPERATOR("logprob", "log_softmax at one index of each row."),
        OPERAND(PER_ROW, TARGETS), .info.inputs = "LOGITS INDICES", ALONG_ROWS(FINISH), TAKES(GRED_TAKES_TEMPERATURE),
        .row = GRED_ROW_log_softmax, FOLD(target_sum, target_sum, PLAIN, REAL), .omitted = -INFINITY},
    [GRED_ENTROPY] = {OPERATOR("entropy", "The entropy of softmax(x), in nats."),
        ALONG_ROWS(FINISH), TAKES(GRED_TAKES_TEMPERATURE),
        .row = GRED_ROW_log_softmax, FOLD(entropy_sum, entropy_sum, PLAIN, REAL), .omitted = -INFINITY},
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

    return op->by_scores ? &op->by_scores[job->scores] : op;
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
    if (op->yields == GRED_YIELDS_SUMMARY)
        return GRED_SUMMARY;
    if (op->yields == GRED_YIELDS_I64)
        return GRED_I64;
    if (info->integer && op->yields != GRED_YIELDS_INPUT)
        return op->yields == GRED_YIELDS_TOTAL ? GRED_I64 : GRED_F64;
    return info->input_only ? GRED_F32 : input;
}

/* An operator that works along rows, or has several inputs, always takes a whole row. */
gred_dtype gred_state_dtype(const struct gred_operator *op)
{
    if (op->info.last_axis || op->info.inputs)
        return GRED_DTYPE_DEFAULT;
    return op->yields == GRED_YIELDS_SUMMARY ? GRED_SUMMARY_STATE : GRED_STATE;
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
    return gred_invalid(error, role->is_output ? "%s has no separate %s output" : "%s takes no %s",
                        gred_operators[op].info.name, role->name);
}

bool gred_jobs_alike(const gred_job *a, const gred_job *b)
{
    bool alike = a->op == b->op && a->reserved == b->reserved && a->axis_count == b->axis_count &&
                 memcmp(a->axes, b->axes, sizeof a->axes) == 0;

    for (size_t i = 0; i < GRED_COUNT(roles); i++)
        alike &= !*gred_role_member(&roles[i], a) == !*gred_role_member(&roles[i], b);
    return alike && gred_options_equal(a, b);
}
