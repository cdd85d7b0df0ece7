/*
 * Random layouts, data and options. The golden hashes need them to be the same on every host, so
 * they use nothing but integers and IEEE double arithmetic.
 */
#ifndef CONFORMANCE_GENERATE_H
#define CONFORMANCE_GENERATE_H

#include "suite.h"

/* ---- In generate_layout.c ---- */

/* From 1 to about `most`. */
int64_t random_extent(struct random *random, int64_t most);

/* Permuted, reversed and with gaps; with `broadcasts`, some strides may be 0. */
struct tensor random_strides(struct random *random, gred_dtype dtype, struct shape shape,
                             bool broadcasts);

/*
 * Dense, strided or tagged. Blocks are `block_base` times a power of two, so that those of a job's
 * tensors divide one another. With a base of 0 it is never tagged.
 */
struct tensor random_layout(struct random *random, gred_dtype dtype, struct shape shape,
                            int block_base, bool broadcasts);

int random_block_base(struct random *random);

/* ---- In generate_data.c ---- */

enum flavour {
    BELL,
    TIES,      /* a few small whole numbers, and zeros of both signs */
    NEAR_ONE,  /* of either sign, so that a long product stays in range */
    SCATTERED, /* magnitudes from 2^-12 to 2^12 */
    OFF_CENTRE,
    NEGATIVE,
    LOGITS,
    CONSTANT,
    ANY_BITS,
    FLAVOURS
};

/* Gives an input its memory and its values. Gaps and padding hold NaN or large numbers. */
void fill(struct random *random, struct tensor *tensor, enum flavour flavour);

/* The same for a tensor that has its memory. */
void refill(struct random *random, struct tensor *tensor, enum flavour flavour);

/* A NaN, an infinity, a zero or an extreme value. */
uint64_t random_special_bits(struct random *random, gred_dtype dtype);

/* Leaves some rows alone, gives some a few special values, and fills some with nothing else. */
void sprinkle(struct suite *suite, struct tensor *tensor, unsigned reduced);

/* Gives the targets their memory and their values, some of which are out of range. */
void fill_targets(struct random *random, struct trial *trial);

/* Fills the trial's inputs with something that suits its operator, at times with special values. */
void fill_inputs(struct suite *suite, struct trial *trial);

/* ---- In generate_choice.c ---- */

/* The operands that choose a job's elements. */
enum extra {
    WITH_MASK = 1 << 0,
    WITH_WEIGHTS = 1 << 1,
    WITH_OFFSETS = 1 << 2,
    WITH_LABELS = 1 << 3,
    WITH_TEMPERATURES = 1 << 4,
    IN_GROUPS = WITH_OFFSETS | WITH_LABELS,

    TIDY = 1 << 5 /* they are dense, and of their usual types */
};

/* The extras that a job can take. */
unsigned possible_extras(const gred_job *job);

/* Any of `extras`, each with a chance of one in `odds`; but not both kinds of group. */
unsigned random_extras(struct random *random, unsigned extras, int odds);

/*
 * Gives those of the extras that it can take, and its levels if it needs any, to a trial whose x is
 * filled. It needs its outputs only afterwards. Elements that are left out may get special values.
 */
void add_extras(struct suite *suite, struct trial *trial, unsigned extras);

void add_mask(struct random *random, struct trial *trial, bool tidy);

/* If so, an element may be left out in one place and chosen in another. */
bool repeats_elements(const struct tensor *x);

/* Puts special values where the trial's mask, weights or groups leave an element out. */
void spoil_what_is_left_out(struct suite *suite, struct trial *trial);

/* ---- In generate_lists.c ---- */

void add_offsets(struct suite *suite, struct trial *trial, bool tidy);
void add_labels(struct suite *suite, struct trial *trial, bool tidy);

/* Adds the q or the edges. It may also give x an order or a spread that makes selection hard. */
void add_levels(struct suite *suite, struct trial *trial, bool tidy);

/* ---- In generate_trial.c ---- */

/* What a random trial must have. The rest is left to chance. */
struct wish {
    gred_op op;
    int turn;        /* see random_options() */
    unsigned extras; /* see add_extras() */
    bool boxed;      /* x is part of a larger tensor */
    bool batched;    /* one axis is reduced, often of a length at which kernels change course */
    bool smallest;
};

struct trial random_trial(struct suite *suite, struct wish wish);

/* Goes round the operators that take all of `extras`, apart from topk and the order statistics. */
struct wish nth_wish(int number, unsigned extras);

/* ---- In generate_pairs.c ---- */

struct type_pair {
    gred_dtype x, y;
};

/* Even numbers go round the usual pairs of types, and odd ones round all of them. */
struct type_pair nth_type_pair(const struct suite *suite, int number);

static inline gred_op nth_pair_operator(int number)
{
    return GRED_VECDOT + number % 3;
}

/* The operator whose results are the scores of a search. */
static inline gred_op operator_of(gred_metric metric)
{
    return metric == GRED_METRIC_DOT  ? GRED_VECDOT
           : metric == GRED_METRIC_L2 ? GRED_SQUARED_DISTANCE
                                      : GRED_COSINE;
}

/* From 0 to about `most`, and often next to a length at which the sums of pairs change course. */
int64_t random_depth(struct random *random, int64_t most);

/* These take over their inputs, and have no outputs yet. */
struct trial pair_trial(gred_op op, struct tensor x, struct tensor y, int axis);
struct trial random_pair_trial(struct suite *suite, gred_op op, struct type_pair pair);
struct trial search_trial(gred_metric metric, struct tensor table, struct tensor queries, int k);

/* Gives both inputs their memory and values, which are at times special or extreme. */
void fill_pairs(struct suite *suite, struct trial *trial);

/* The same with ordinary values, which hide no difference in the order of additions. */
void fill_plain_pairs(struct random *random, struct trial *trial);

/* Makes y, which is filled, a copy of x in its own type, apart from a few changed last bits. */
void make_alike(struct random *random, struct trial *trial);

/* A search with such values, in row-major inputs. */
struct trial plain_search(struct suite *suite, gred_metric metric, struct type_pair pair,
                          struct shape table, int64_t queries, int k);

void add_pair_mask(struct suite *suite, struct trial *trial, bool tidy);

/* A row-major output, of the usual type if `dtype` is 0. A search gets indices too. */
void add_pair_outputs(struct trial *trial, gred_dtype dtype);

/* ---- In generate_job.c ---- */

/* Sets options that the operator takes. `turn` leads through the rarer ones in order. */
void random_options(struct random *random, gred_job *job, int turn);

/* Goes round the softmax family, or round the reductions. */
gred_op nth_operator(int number, bool normalizes);

/* Goes round the answers. */
static inline gred_op nth_answer(int number)
{
    return BASIC_OPERATORS + 1 + number % ANSWER_OPERATORS;
}

/* Sets k for topk. It is at most the length of a row, unless that is empty. */
void random_k(struct random *random, struct trial *trial);

gred_dtype random_input_type(struct random *random);
gred_dtype random_output_type(struct random *random, const struct trial *trial);

/* Sets alpha and beta at times, and with beta fills the output, which has its memory. */
void random_scaling(struct random *random, struct trial *trial);

/* A trial of an operator on `x` with row-major others and default options, filled and ready. */
struct trial plain_trial(struct random *random, gred_op op, struct tensor x, unsigned reduced,
                         enum flavour flavour);

/* Gives a trial its data and its other tensors, all with one layout tag, and then finishes it. */
void finish_in_layout(struct suite *suite, struct trial *trial, const char *tag);

/* The same with extras. */
void finish_with_extras(struct suite *suite, struct trial *trial, const char *tag, unsigned extras);

/* The type that a caller would usually ask for. */
gred_dtype usual_output_type(gred_op op, gred_dtype input);

#endif
