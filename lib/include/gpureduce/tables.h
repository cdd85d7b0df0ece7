/*
 * The tables of operators, operands and options, for programs that build jobs from text or bind
 * the library to another language. Programs include <gpureduce.h>, which includes this.
 *
 * The rows are constant and belong to the library. Later releases may add rows, and members at
 * the end of each struct.
 */
#ifndef GPUREDUCE_TABLES_H
#define GPUREDUCE_TABLES_H

#include "gpureduce/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Operands ---- */

/* What a tensor is to its job. The numbers are those of gpureduce.proto. */
typedef enum gred_role {
    GRED_ROLE_X = 0,
    GRED_ROLE_DY = 1,
    GRED_ROLE_OUT = 2,
    GRED_ROLE_INDICES = 3,
    GRED_ROLE_TARGETS = 4,
    GRED_ROLE_WHERE = 5,
    GRED_ROLE_WEIGHTS = 6,
    GRED_ROLE_OFFSETS = 7,
    GRED_ROLE_LABELS = 8,
    GRED_ROLE_TEMPERATURES = 9,
    GRED_ROLE_Q = 10,
    GRED_ROLE_EDGES = 11,
    GRED_ROLE_Y = 12,
    GRED_ROLE_QUERIES = 13
} gred_role;

/* No release has more roles than this. */
#define GRED_MAX_ROLES 16

/* What an operand has one value for. A row is the elements of x that are reduced together. */
typedef enum gred_operand_reach {
    GRED_EACH_ELEMENT,
    GRED_EACH_ROW,
    GRED_EACH_RESULT, /* as the operator's last stage says */
    GRED_LIST,        /* it is a list, whose length and entries have rules of their own */
    GRED_EACH_QUERY   /* it has a row, as long as those of x, for each query of a search */
} gred_operand_reach;

typedef struct gred_role_info {
    gred_role role;
    const char *name;  /* of its member of gred_job, such as "out" */
    const char *label; /* for messages, such as "the output" */
    size_t member;     /* the offset of that member */
    gred_operand_reach reach;
    int32_t is_output;
    int32_t is_optional;
    int32_t holds_indices; /* its type is i64 or i32 */
    int32_t broadcasts;    /* it may lack leading axes of x, and have the extent 1 on others */

    /* Bool or f64 if it must have that type; f32 for any float; i64 for any integer; otherwise 0.
     */
    gred_dtype usual_dtype;
} gred_role_info;

/* Roles are numbered from 0 without gaps; NULL past the last. */
const gred_role_info *gred_role_describe(gred_role role);

/* ---- Options ---- */

/* No release has more options than this. */
#define GRED_MAX_OPTIONS 64

/* The type of an option's member of gred_job. */
typedef enum gred_option_type {
    GRED_OPTION_REAL,    /* double */
    GRED_OPTION_INT64,   /* int64_t */
    GRED_OPTION_INT32,   /* int32_t */
    GRED_OPTION_FLAG,    /* int32_t; anything but 0 is true */
    GRED_OPTION_WORD,    /* an enum, whose values `words` names in order */
    GRED_OPTION_DTYPE,   /* gred_dtype */
    GRED_OPTION_SHAPE,   /* int64_t[GRED_MAX_RANK] */
    GRED_OPTION_DURATION /* uint64_t microseconds */
} gred_option_type;

typedef struct gred_option_info {
    const char *name; /* as the command line spells it, such as "nan-index" */
    size_t member;    /* its offset in gred_job */
    gred_option_type type;
    uint32_t field; /* its number in the protocol's message Options; 0 if it is a field of Job */
    uint32_t group; /* a bit of gred_op_info.option_groups, or 0 if every operator takes it */

    double initial;           /* the default of a number; that of any other type is 0 */
    double least, most;       /* the range of a number, ends included */
    const char *range;        /* the same in words; NULL if any value will do */
    const char *const *words; /* ends with NULL */

    const char *value_name; /* stands for the value in `help`; NULL if `words` do */
    const char *help;       /* NULL for an option that only programs need */
} gred_option_info;

/* Options are numbered from 0 without gaps, though not alike in every release; NULL past the last.
 */
const gred_option_info *gred_option_describe(int number);

/* Whether the option is not at its default in this job. */
int gred_option_is_set(const gred_option_info *option, const gred_job *job);

/* ---- Operators ---- */

/* What an operator does last with each row. */
typedef enum gred_stage {
    GRED_FINISH, /* turns the row's state into one result */
    GRED_SELECT, /* picks k results, which take the place of the last reduced axis */
    GRED_APPLY,  /* maps each element with the row's state, so the output has the shape of x */
    GRED_ORDER,  /* finds quantiles, which lie along a new last axis if `q` is a list */
    GRED_TALLY,  /* counts the elements in bins, which lie along a new last axis */
    GRED_MATCH   /* scores it against each query, and keeps the best k rows for each */
} gred_stage;

typedef struct gred_op_info {
    const char *name;
    const char *summary; /* one sentence */
    const char *inputs;  /* their names in a usage line, such as "Y DY"; NULL if there is only x */
    gred_stage last_stage;
    uint32_t option_groups;
    int32_t last_axis;      /* by default it reduces the last axis, rather than all */
    int32_t yields_indices; /* `out` holds indices */
} gred_op_info;

/* NULL for an unknown number. */
const gred_op_info *gred_op_describe(gred_op op);

/*
 * An operator's operands, from 0: x, its other inputs, `out`, its other outputs, and then NULL.
 * Optional ones are among them.
 */
const gred_role_info *gred_op_operand(gred_op op, int number);

/*
 * A bit for each axis of x that a job reduces. It is 0 if x or the axes are not valid. With a y,
 * the axes are those of the shape that both broadcast to.
 */
uint32_t gred_job_reduced_axes(const gred_job *job);

#ifdef __cplusplus
}
#endif

#endif
