/* A trial is one job with its tensors, and whatever its author knows about the outcome. */
#ifndef CONFORMANCE_TRIAL_H
#define CONFORMANCE_TRIAL_H

#include "tensor.h"

/* After the basic operators come the answers (stats, topk, logprob and entropy), and then the order
 * statistics, the operators of pairs, search, and the contrasts kl and compare. All of them have
 * groups of their own. */
#define BASIC_OPERATORS GRED_LOG_SUM
#define LAST_ANSWER GRED_ENTROPY
#define LAST_OPERATOR GRED_COMPARE
#define ANSWER_OPERATORS (LAST_ANSWER - BASIC_OPERATORS)

enum trait {
    NORMALIZES = 1 << 0,  /* an output for each element */
    BACKWARD = 1 << 1,    /* takes dy */
    SELECTS = 1 << 2,     /* one element wins, by the tie rules */
    GIVES_INDEX = 1 << 3, /* and its index is the result */
    TEMPERED = 1 << 4,    /* takes temperature and masked */
    CORRECTED = 1 << 5,   /* takes correction */
    MULTIPLIES = 1 << 6,
    COUNTS = 1 << 7,      /* looks only at whether an element is zero */
    ACCUMULATES = 1 << 8, /* works in the type that `accumulate` names */
    SUMMARIZES = 1 << 9,
    RANKS = 1 << 10,    /* k elements win */
    TARGETED = 1 << 11, /* takes targets, in the role DY */
    ORDERS = 1 << 12,   /* gives quantiles */
    TALLIES = 1 << 13,
    PAIRS = 1 << 14,                          /* takes y, which a trial has in the shape of x */
    QUERIED = 1 << 15,                        /* takes queries, in the role Y */
    CONTRASTS = 1 << 16,                      /* with PAIRS: it has a reference of its own */
    LAST_AXIS = NORMALIZES | RANKS | TEMPERED /* by default */
};

struct operator_info {
    const char *name;
    unsigned traits;
};

extern const struct operator_info operators[LAST_OPERATOR + 1];

static inline bool has_trait(gred_op op, unsigned traits)
{
    return operators[op].traits & traits;
}

/* LEVELS are the q of quantiles, or the edges of a histogram. */
enum role { X, DY, OUT, INDICES, WHERE, WEIGHTS, OFFSETS, LABELS, TEMPERATURES, LEVELS, Y, ROLES };

extern const char *const role_names[ROLES];

struct trial {
    gred_job job;     /* without its tensors */
    unsigned reduced; /* a bit for each axis, however the job names them */
    struct tensor tensors[ROLES];
    enum role written;          /* OUT, or the input that the job overwrites */
    const struct trial *source; /* when x holds states: the job on the data that they stand for */

    bool resident;     /* its tensors lie on the device, where there is a choice */
    bool refused;      /* the contract wants GRED_ERR_INVALID */
    const char *cause; /* words that its message must then have, or NULL */

    /* Results known beforehand, row after row. The list repeats if it is short. */
    const double *answers;
    int64_t answer_count;
    double answer_tolerance; /* relative */
    bool answers_suffice;    /* too large for the reference */

    double worst_share; /* set by the check: the largest error, as a share of its bound */
};

#define ANSWERS(trial, ...)                            \
    ((trial)->answers = (const double[]){__VA_ARGS__}, \
     (trial)->answer_count = COUNT(((const double[]){__VA_ARGS__})))

/* A job with default options over `reduced`. It takes over `x`, and has no output yet. */
struct trial trial_of(gred_op op, struct tensor x, unsigned reduced);

static inline bool trial_has(const struct trial *trial, enum role role)
{
    return trial->tensors[role].dtype != 0;
}

static inline bool trial_is_grouped(const struct trial *trial)
{
    return trial_has(trial, OFFSETS) || trial_has(trial, LABELS);
}

/* Without offsets or labels, a row is one group. */
int64_t trial_groups(const struct trial *trial);

/* The shape of an operand with a value for each row, and that of the output. */
struct shape trial_row_shape(const struct trial *trial, bool keepdims);
struct shape trial_result_shape(const struct trial *trial, bool keepdims);

/* The axes of an output along which one row's results lie, with a bit for each. */
unsigned trial_podium(const struct trial *trial, const struct tensor *output);

/* The shape that a mask broadcasts to: that of x, or of all the scores of a search. */
struct shape trial_element_shape(const struct trial *trial);

/* A view of the mask or the weights in that shape. It shares their memory. */
struct tensor trial_broadcast(const struct trial *trial, enum role role);

/* For pairs and searches. The arithmetic is f32 or f64, or i64 if it is exact. */
gred_metric trial_metric(const struct trial *trial);
gred_dtype trial_arithmetic(const struct trial *trial);
gred_dtype trial_pair_output(const struct trial *trial); /* the usual one */

/* Gives an output its memory, which holds NaN if the type has one. */
void trial_set_output(struct trial *trial, enum role role, struct tensor tensor);

/* The same for a row-major result without the reduced axes. */
void trial_dense_output(struct trial *trial, gred_dtype dtype);

static inline const struct tensor *trial_output(const struct trial *trial)
{
    return &trial->tensors[trial->written];
}

/* The job, on copies of the tensors' memory. It points into `views`. */
gred_job trial_job(const struct trial *trial, unsigned char *const memory[ROLES],
                   gred_tensor views[ROLES]);

/* Calls `visit` with each option that is not at its default. */
void trial_options(const struct trial *trial,
                   void (*visit)(void *context, const char *name, double value), void *context);

void trial_print(const struct trial *trial, FILE *stream);
void trial_free(struct trial *trial);

#endif
