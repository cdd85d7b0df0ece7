/* The table of operators, and a job's list of operands, which follows from it. */
#ifndef GRED_OPERATORS_H
#define GRED_OPERATORS_H

#include "lib/options.h"
#include "lib/work.h"

/* The rule for the default output type. */
enum gred_yields {
    GRED_YIELDS_INPUT,
    GRED_YIELDS_TOTAL, /* i64 for integers */
    GRED_YIELDS_REAL,  /* f64 for integers */
    GRED_YIELDS_I64,
    GRED_YIELDS_BOOL,
    GRED_YIELDS_OWN_TYPE,
};

struct gred_operator {
    gred_op_info info;

    /* The role of the tensor that kernels find in each slot; NULL where there is none. */
    const gred_role_info *operands[GRED_SLOTS];

    /* The stages before info.last_stage. */
    enum gred_row_operator row; /* combines the inputs into terms; without it, x is folded */
    bool pairs;                 /* or instead, x and a second input are taken in pairs, */
    gred_metric metric;         /* which this combines, unless the fold is a contrast */
    enum gred_fold fold;
    enum gred_fold integer_fold; /* for integer input */
    enum gred_step step;

    enum gred_yields yields;
    gred_dtype record, record_state; /* its own type of result, and that of its states */
    bool reads_any_type;             /* the limited ones too */
    double omitted; /* the identity that stands in for an omitted NaN; NaN if the fold omits it */

    /* What it becomes for each value of one option, and that option's member of gred_job. */
    const struct gred_operator *variants;
    size_t varies_by;
};

/* Whether its two inputs can change places, and are summed along one axis. */
static inline bool gred_sums_pairs(const struct gred_operator *op)
{
    return op->pairs && !gred_is_contrast(op->fold);
}

/* Every operator's number is below this. */
#define GRED_MAX_OPERATORS 40

/* By number. */
extern const struct gred_operator gred_operators[];

/* NULL for an unknown number. */
const struct gred_operator *gred_operator(gred_op op);

/* Fails for an unknown number. */
gred_status gred_op_check(gred_op op, struct gred_error *error);

/* The operator of a job with valid options. */
const struct gred_operator *gred_operator_of(const gred_job *job);

gred_dtype gred_default_out_dtype(const struct gred_operator *op, gred_dtype input);

/* The type of an operator's partial results; 0 if it has none. */
gred_dtype gred_state_dtype(const struct gred_operator *op);

/* ---- Operands. The operator must be known. ---- */

/* Finds the slot of a role, or fails if the operator takes no such operand. */
gred_status gred_role_slot(gred_op op, const gred_role_info *role, int *slot,
                           struct gred_error *error);

static inline bool gred_slot_is_output(int slot)
{
    return slot >= GRED_OUT;
}

static inline bool gred_slot_is_list(int slot)
{
    return slot >= GRED_OFFSETS && slot < GRED_OUT;
}

static inline const gred_tensor **gred_role_member(const gred_role_info *role, const gred_job *job)
{
    return (const gred_tensor **)(void *)((char *)job + role->member);
}

static inline const gred_role_info *gred_job_role(const gred_job *job, int slot)
{
    return gred_operators[job->op].operands[slot];
}

/* NULL if the job has none in this slot. */
static inline const gred_tensor *gred_job_tensor(const gred_job *job, int slot)
{
    const gred_role_info *role = gred_job_role(job, slot);

    return role ? *gred_role_member(role, job) : NULL;
}

static inline void gred_job_set_tensor(gred_job *job, int slot, const gred_tensor *tensor)
{
    *gred_role_member(gred_job_role(job, slot), job) = tensor;
}

/* Whether two jobs, valid or not, have the same operator, axes, options and roles. */
bool gred_jobs_alike(const gred_job *a, const gred_job *b);

#endif
