/*
 * What a kernel is told: the shape of one pass over the data, and the options of its job.
 *
 * The planner writes these structs and the kernels of every device read them. This file is also
 * part of the GPU source, so it holds only plain types with the same layout on host and device.
 */
#ifndef GRED_WORK_H
#define GRED_WORK_H

#include <stdint.h>

/* Raised by any change to any result's bits. tests/conformance pins it with golden hashes. */
#define GRED_NUMERICS_VERSION 1

/* The softmax family takes each chunk of this many elements against the chunk's own maximum. */
#define GRED_ROW_CHUNK 4096

/* Pairs are summed in blocks of this many, each in so many chains; see kernels/math/pairs.h. */
#define GRED_PAIR_BLOCK 1024
#define GRED_CHAINS 16

/* A contrast has the same blocks, with this many chains; see kernels/math/contrast.h. */
#define GRED_CONTRAST_CHAINS 32

#define GRED_MAX_DIMS 18

/*
 * A fold is a small state, the way an element enters it, the way two states merge, and a last step
 * that gives the result; see kernels/math/state.h. Drivers know a fold only by its row below.
 *
 * A state is `fields` words of 32 or 64 bits, of which the first `reals` are floating-point numbers
 * and the others integers. `element` and `result` estimate the nanoseconds that one AVX2 core
 * spends on each, beyond what a plain sum takes. They only size the CPU's slices.
 *
 * The traits are macros so that kernels can test them with #if.
 */
#define GRED_READS_INTEGERS 0x001     /* elements enter as i64 */
#define GRED_YIELDS_INTEGERS 0x002    /* the result is an i64 */
#define GRED_ANY_ORDER 0x004          /* merging is exact, so every order gives the same bits */
#define GRED_COMMUTES 0x008           /* merge(a, b) has the bits of merge(b, a) */
#define GRED_IGNORES_MINUS_ZERO 0x010 /* an element of -0 enters as the identity */
#define GRED_TRACKS_INDEX 0x020       /* it uses each element's index; only with GRED_ANY_ORDER */
#define GRED_MERGES_ONLY 0x040        /* no element enters: a row operator or pairs make states */
#define GRED_SUMS_SECOND_TERM 0x080   /* its last field is the sum of NAME_second_term() */
#define GRED_GATHERS_TARGET 0x100     /* its last field is the element that GRED_PER_ROW names */
#define GRED_IS_SUMMARY 0x200         /* it is several folds at once, with kernels of its own */
#define GRED_WEIGHS 0x400             /* elements enter with a weight, by NAME_weigh() */
#define GRED_CARRIES 0x800            /* its last field stays 0 up to 2^23 elements */
#define GRED_CONTRASTS                                                        \
    0x1000 /* it makes its states from pairs, as kernels/math/contrast.h says \
            */
#define GRED_YIELDS_RECORD 0x2000 /* it has a large state, and its result is a gred_comparison */

#define GRED_ADDS (GRED_COMMUTES | GRED_IGNORES_MINUS_ZERO)
#define GRED_A_CONTRAST (GRED_MERGES_ONLY | GRED_CONTRASTS)
#define GRED_ON_INTEGERS (GRED_READS_INTEGERS | GRED_YIELDS_INTEGERS | GRED_ANY_ORDER)

/* kernels/CMakeLists.txt reads the tables in this file too, and needs each row on one line. */
/* clang-format off */
/*    name          fields reals element result traits */
#define GRED_NARROW_FOLDS(F)                                                                   \
    F(sum,          1,     1,    0,      0,     GRED_ADDS)                                     \
    F(counted_sum,  3,     1,    0,      0,     GRED_CARRIES)                                  \
    F(weighted_sum, 2,     2,    0,      0,     GRED_WEIGHS | GRED_COMMUTES)                   \
    F(extremum,     2,     0,    0,      0,     GRED_ANY_ORDER | GRED_TRACKS_INDEX)            \
    F(row_max,      1,     1,    0,      0,     GRED_ANY_ORDER)                                \
    F(split_sum,    2,     2,    0,      0,     GRED_COMMUTES)                                 \
    F(exp_sum,      3,     3,    0.2,    2,     GRED_MERGES_ONLY)                              \
    F(entropy_sum,  4,     4,    0.3,    2,     GRED_MERGES_ONLY | GRED_SUMS_SECOND_TERM)      \
    F(cosine,       3,     3,    0,      4,     GRED_MERGES_ONLY)                              \
    F(target_sum,   4,     4,    0.2,    14,    GRED_MERGES_ONLY | GRED_GATHERS_TARGET)
/* The folds above exist with words of both widths, and the rest with 64-bit words only. */
#define GRED_WIDE_FOLDS(F)                                                                     \
    F(moments,      4,     4,    0.1,    2,     0)                                             \
    F(wide_moments, 5,     5,    1.3,    4,     0)                                             \
    F(weighted_moments, 4, 4,    1,      2,     GRED_WEIGHS)                                   \
    F(abs_sum,      1,     1,    0,      0,     GRED_ADDS)                                     \
    F(square_sum,   1,     1,    0,      0,     GRED_ADDS)                                     \
    F(power_sum,    2,     2,    7,      12,    0)                                             \
    F(product,      2,     2,    0.2,    2,     0)                                             \
    F(nonzero,      1,     0,    0,      0,     GRED_ANY_ORDER | GRED_YIELDS_INTEGERS)         \
    F(int_sum,      1,     0,    0,      0,     GRED_ON_INTEGERS)                              \
    F(int_product,  1,     0,    0,      0,     GRED_ON_INTEGERS)                              \
    F(int_extremum, 2,     0,    0,      0,     GRED_ON_INTEGERS | GRED_TRACKS_INDEX)          \
    F(divergence,   5,     5,    2,      10,    GRED_A_CONTRAST)                               \
    F(comparison,   15,    9,    1.5,    25,    GRED_A_CONTRAST | GRED_YIELDS_RECORD)          \
    F(summary,      12,    5,    0.3,    25,    GRED_IS_SUMMARY)                               \
    F(wide_summary, 12,    5,    2,      25,    GRED_IS_SUMMARY)
#define GRED_FOLDS(F) GRED_NARROW_FOLDS(F) GRED_WIDE_FOLDS(F)

/*
 * A row operator combines the elements of its `inputs` into terms. The fold `terms` reduces those
 * of each chunk, and the fold `chunks` merges the chunks of a row; see kernels/math/row_operator.h.
 */
#define GRED_EXP_TERMS 0x1      /* each term is exp((x - the chunk's maximum) / temperature) */
#define GRED_HAS_OUTPUT 0x2     /* it can then give each element a result of its own */
#define GRED_REUSES_TERMS 0x4   /* that result is made from the term alone */
#define GRED_TERMS_IGNORE_X 0x8 /* the terms need only the second input */

#define GRED_EXP_OUTPUT (GRED_EXP_TERMS | GRED_HAS_OUTPUT)

/*    name                  terms      chunks   inputs traits */
#define GRED_ROW_OPERATORS(R)                                                                  \
    R(softmax,              sum,       exp_sum, 1,     GRED_EXP_OUTPUT | GRED_REUSES_TERMS)    \
    R(log_softmax,          split_sum, exp_sum, 1,     GRED_EXP_OUTPUT)                        \
    R(softmax_backward,     sum,       sum,     2,     GRED_HAS_OUTPUT)                        \
    R(log_softmax_backward, sum,       sum,     2,     GRED_HAS_OUTPUT | GRED_TERMS_IGNORE_X)
/* clang-format on */

#define GRED_FOLD_NUMBER(name, ...) GRED_FOLD_##name,
enum gred_fold { GRED_FOLDS(GRED_FOLD_NUMBER) GRED_FOLD_COUNT };

#define GRED_ROW_NUMBER(name, ...) GRED_ROW_##name,
enum gred_row_operator { GRED_ROW_NONE, GRED_ROW_OPERATORS(GRED_ROW_NUMBER) GRED_ROW_COUNT };

/* The same tables for the host, in work.c. The GPU source may not declare a host's variables. */
#ifndef __cplusplus
struct gred_fold_info {
    const char *name;
    int fields;
    double element_ns, result_ns;
    unsigned traits;
    int wide_only;
};

struct gred_row_info {
    const char *name;
    enum gred_fold term_fold, chunk_fold;
    int inputs;
    unsigned traits;
};

extern const struct gred_fold_info gred_folds[GRED_FOLD_COUNT];
extern const struct gred_row_info gred_row_operators[GRED_ROW_COUNT];

static inline int gred_is_summary(enum gred_fold fold)
{
    return (gred_folds[fold].traits & GRED_IS_SUMMARY) != 0;
}

static inline int gred_is_contrast(enum gred_fold fold)
{
    return (gred_folds[fold].traits & GRED_CONTRASTS) != 0;
}
#endif

/* Which of the operators that share a fold is meant. */
enum gred_step {
    GRED_STEP_PLAIN,
    GRED_STEP_MEAN,
    GRED_STEP_LOG,
    GRED_STEP_ROOT,
    GRED_STEP_MIN,
    GRED_STEP_ABS,
    GRED_STEP_SKIP_ZEROS,
    GRED_STEP_ANY,
    GRED_STEP_ALL
};

struct gred_params {
    double alpha, beta;
    double p, eps, correction, temperature;
    double rtol, atol;
    double least_normal, epsilon; /* of the type whose steps compare counts; 0 for integers */
    double nan_value;             /* what a NaN is read as, if replace_nan is set */
    int64_t count;                /* elements per result */
    int64_t index_offset;
    int64_t empty_extremum; /* the integer minimum or maximum of nothing */
    int32_t step;           /* enum gred_step */
    int32_t scaled;         /* alpha or beta is not at its default */
    int32_t replace_nan, omit_nan;
    int32_t tie_last, nan_last;
    int32_t eps_max, no_root;
    int32_t truncate, masked_zero;
    int32_t smallest, outliers;
    int32_t method; /* a gred_method */
    int32_t metric; /* a gred_metric */
};

/* What topk keeps of an element. The greatest pairs win; see kernels/math/candidates.h. */
struct gred_candidate {
    int64_t key, rank;
};

/* The operands of a pass. Inputs come before outputs, and a pass may lack any of them. */
enum gred_slot {
    GRED_X,            /* the input: elements, or the states or candidates of an earlier pass */
    GRED_Y,            /* a second input: a gradient, weights, the y of pairs, or queries */
    GRED_WHERE,        /* a byte for each element, which is 0 if that is not data */
    GRED_PER_ROW,      /* a value for each row: a target, or the state of the whole row */
    GRED_TEMPERATURES, /* a temperature for each row */

    /* These three are lists, which have no strides in the dimensions. */
    GRED_OFFSETS, /* where each group begins, and where the last one ends */
    GRED_LABELS,  /* each position's group; or once they are sorted, the positions by group */
    GRED_LEVELS,  /* the q of quantiles, or the edges of bins */

    GRED_OUT,     /* results, states or candidates */
    GRED_INDICES, /* the index of each result */
    GRED_SLOTS
};

enum { GRED_LISTS = GRED_OUT - GRED_OFFSETS };

struct gred_list_shape {
    int64_t length, stride; /* the stride is in bytes */
};

/*
 * One digit of a flat index, least significant first. Rows are numbered by the kept dimensions,
 * and positions within a row by the reduced ones.
 *
 * An axis takes `span` flat numbers, of which the first `valid` are data and the rest filler.
 * Giving each reduced axis a span that is a power of two turns "fold the axes one at a time" into
 * a single pairwise tree over positions. A blocked axis has several digits: all but its first
 * have a span of 0.
 */
struct gred_dim {
    int64_t span, valid;
    int64_t weight; /* of one step along the axis, in the logical index that argmax reports */
    int64_t extent; /* of this digit */
    int64_t stride[GRED_SLOTS]; /* in bytes */
};

struct gred_work {
    struct gred_params params;
    int64_t rows, positions;
    int64_t chunk;                   /* positions folded to one state: a power of two */
    int64_t chunk_stride;            /* bytes between the states that neighbouring chunks write */
    int32_t dtype[GRED_SLOTS];       /* 0 where the operand is absent */
    int32_t size[GRED_SLOTS];        /* bytes per element; states in a workspace are packed */
    int32_t kept_rank, reduced_rank; /* each at least 1 */
    int32_t k, k_axis_rank;          /* where a row has k results: the axis that holds them */
    struct gred_list_shape lists[GRED_LISTS]; /* from GRED_OFFSETS on */

    /* With groups there is one reduced dimension. These strides are those of the two outputs. */
    int64_t groups, group_stride, index_group_stride;

    /* In a pass that a device has planned itself, these mean what that device says. */
    int64_t phase, own[8];

    struct gred_dim dims[GRED_MAX_DIMS]; /* the kept ones, the reduced ones, then the k axis' */
};

/*
 * In a search, the rows are the queries and the positions are the rows of the table. Each of them
 * is one dimension, and so is k. A fourth one follows, along which pairs are summed.
 */
enum { GRED_QUERY_DIM, GRED_TABLE_DIM, GRED_RANK_DIM, GRED_DEPTH_DIM };

#define gred_list_in(work, slot) (&(work)->lists[(slot)-GRED_OFFSETS])

#endif
