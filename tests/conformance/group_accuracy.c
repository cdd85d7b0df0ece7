/*
 * Each bound of docs/accuracy.md on the inputs most likely to break it. The output is f64, which
 * shows the accumulator before any rounding, and each case prints its worst error.
 */
#include <inttypes.h>
#include <math.h>

#include "generate.h"

enum input {
    END,
    ROUNDS_DOWN,
    TENTHS,
    UNIFORM,
    CANCELLING,
    NEAR_OVERFLOW,
    NEAR_UNDERFLOW,
    FAR_MEAN,
    FIRST_OUTLIER,
    LAST_BIT,
    WHOLE_RANGE,
    RISING,
    FAR_LOGITS,
    CLEAR_WINNER,
    INPUTS
};

static const char *const input_names[INPUTS] = {
    [ROUNDS_DOWN] = "every addition rounds down",
    [TENTHS] = "0.1 throughout",
    [UNIFORM] = "uniform",
    [CANCELLING] = "cancelling",
    [NEAR_OVERFLOW] = "near overflow",
    [NEAR_UNDERFLOW] = "near underflow",
    [FAR_MEAN] = "mean 10,000 times the spread",
    [FIRST_OUTLIER] = "outlier first",
    [LAST_BIT] = "one bit apart",
    [WHOLE_RANGE] = "the whole range of exp",
    [RISING] = "rising",
    [FAR_LOGITS] = "logits near 10,000",
    [CLEAR_WINNER] = "a clear winner",
};

struct place {
    int64_t index, length;
    double draw; /* one for the whole row, in [0, 1) */
    bool wide;
};

static double value_at(struct random *random, enum input input, const struct place *place)
{
    double unit = place->wide ? 0x1p-53 : 0x1p-24, range = place->wide ? 700 : 87;
    double uniform = random_uniform(random);
    int64_t index = place->index;

    switch (input) {
    case ROUNDS_DOWN: /* At each level of the tree 1 meets half of its last bit. */
        return index == 0 ? 1 : index & (index - 1) ? 0 : unit;
    case TENTHS:
        return 0.1;
    case CANCELLING:
        return (index % 2 ? -1e6 : 1e6) + uniform;
    case NEAR_OVERFLOW:
        return (2 * uniform - 1) * (place->wide ? 1e308 : 3e38) / (double)place->length;
    case NEAR_UNDERFLOW:
        return uniform * (place->wide ? 1e-290 : 1e-38);
    case FAR_MEAN:
        return 10000 + random_bell(random);
    case FIRST_OUTLIER: /* The variance is taken about the first value. */
        return index == 0 ? 1e6 * (1 + place->draw) : uniform;
    case LAST_BIT:
        return index % 3 ? 1 : 1 + 2 * unit;
    case WHOLE_RANGE: /* x - m is not exact, as the maximum has bits that x lacks. */
        return index == 0 ? place->draw : -uniform * range;
    case RISING: /* Every chunk is rescaled. */
        return ((double)index + uniform) / (double)place->length * 30;
    case FAR_LOGITS:
        return 10000 + 8 * uniform;
    case CLEAR_WINNER:
        return index == place->length / 2 ? (range - 12) * place->draw + 10 : uniform;
    default:
        return uniform;
    }
}

static const enum input sums[] = {ROUNDS_DOWN, TENTHS, UNIFORM, CANCELLING, NEAR_OVERFLOW, END};
static const enum input norms[] = {NEAR_OVERFLOW, NEAR_UNDERFLOW, ROUNDS_DOWN,
                                   TENTHS,        UNIFORM,        END};
static const enum input variances[] = {FIRST_OUTLIER, FAR_MEAN, LAST_BIT, CANCELLING, END};
static const enum input spreads[] = {NEAR_OVERFLOW, NEAR_UNDERFLOW, FIRST_OUTLIER, FAR_MEAN, END};
static const enum input logits[] = {CLEAR_WINNER, WHOLE_RANGE, RISING, FAR_LOGITS, UNIFORM, END};

static const struct bound {
    const char *name;
    gred_op op;
    const enum input *inputs;
    double p, temperature;
} bounds[] = {
    {"sum", GRED_SUM, sums, 2, 1},
    {"mean", GRED_MEAN, sums, 2, 1},
    {"norm, p = 1", GRED_NORM, norms, 1, 1},
    {"norm, p = 2", GRED_NORM, norms, 2, 1},
    {"norm, p = 1.001", GRED_NORM, norms, 1.001, 1},
    {"norm, p = 100", GRED_NORM, norms, 100, 1},
    {"var", GRED_VAR, variances, 2, 1},
    {"std", GRED_STD, spreads, 2, 1},
    {"softmax", GRED_SOFTMAX, logits, 2, 1},
    {"softmax, T = 0.76", GRED_SOFTMAX, logits, 2, 0.76},
    {"log-softmax", GRED_LOG_SOFTMAX, logits, 2, 1},
    {"log-softmax, T = 0.76", GRED_LOG_SOFTMAX, logits, 2, 0.76},
    {"logsumexp", GRED_LOGSUMEXP, logits, 2, 1},
};

static const enum input summaries[] = {FIRST_OUTLIER, FAR_MEAN,       LAST_BIT, CANCELLING,
                                       NEAR_OVERFLOW, NEAR_UNDERFLOW, TENTHS,   END};

static const struct bound answer_bounds[] = {
    {"stats", GRED_STATS, summaries, 2, 1},
    {"entropy", GRED_ENTROPY, logits, 2, 1},
    {"entropy, T = 0.76", GRED_ENTROPY, logits, 2, 0.76},
};

static double share_of_bound(struct suite *suite, const struct bound *bound, enum input input,
                             struct tensor x)
{
    struct place place = {.length = x.shape.extents[1], .wide = x.dtype == GRED_F64};
    struct trial trial = trial_of(bound->op, x, 2);

    tensor_allocate(&trial.tensors[X], 0xff);
    for (int64_t row = 0; row < x.shape.extents[0]; row++) {
        place.draw = random_uniform(&suite->random);
        for (place.index = 0; place.index < place.length; place.index++)
            tensor_set(&trial.tensors[X], row * place.length + place.index,
                       value_at(&suite->random, input, &place));
    }
    trial.job.p = bound->p;
    trial.job.temperature = bound->temperature;
    trial_dense_output(&trial, bound->op == GRED_STATS ? GRED_SUMMARY : GRED_F64);
    suite_finish(suite, &trial);
    return trial.worst_share;
}

static void run_bound(struct suite *suite, const struct bound *bound, gred_dtype dtype)
{
    static const struct batch {
        int64_t rows, length;
        const char *tag;
    } batches[SIZES][5] = {
        [SMALL] = {{2, 1025, "ab"}},
        [NORMAL] = {{500, 2, "ab"}, {16, 129, "ba"}, {1, 8193, "ab"}},
        [LARGEST] = {{50000, 2, "ab"}, {1000, 129, "ba"}, {20, 8193, "ba"}, {1, 2097153, "ab"}},
    };
    enum input worst_input = END;
    int64_t worst_length = 0;
    double worst = -1;

    for (const enum input *input = bound->inputs; *input; input++) {
        for (const struct batch *batch = batches[suite->size]; batch->rows; batch++) {
            struct tensor x = tensor_tagged(dtype, SHAPE(batch->rows, batch->length), batch->tag);
            double share = share_of_bound(suite, bound, *input, x);

            if (share > worst) {
                worst = share;
                worst_input = *input;
                worst_length = batch->length;
            }
        }
    }
    if (suite->twin)
        printf("    %-21s %s: %8.2g of the bound (%s, N = %" PRId64 ")\n", bound->name,
               types[dtype].name, worst, input_names[worst_input], worst_length);
}

static void run(struct suite *suite, int number)
{
    run_bound(suite, &bounds[number % COUNT(bounds)], number < COUNT(bounds) ? GRED_F32 : GRED_F64);
}

static void run_answer(struct suite *suite, int number)
{
    run_bound(suite, &answer_bounds[number / 2], number % 2 ? GRED_F64 : GRED_F32);
}

const struct group answer_accuracy_group = {
    "answer-accuracy", {3, 2 * COUNT(answer_bounds), 2 * COUNT(answer_bounds)}, .run = run_answer};

const struct group accuracy_group = {
    "accuracy", {COUNT(bounds), 2 * COUNT(bounds), 2 * COUNT(bounds)}, .run = run};
