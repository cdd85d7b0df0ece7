/*
 * The bounds of vecdot, squared-distance and cosine on the inputs most likely to break them. Each
 * case prints its worst error.
 */
#include <inttypes.h>
#include <math.h>

#include "generate.h"

enum input { ROUNDS_DOWN, TENTHS, BELL_SHAPED, CANCELLING, NEAR_EQUAL, INPUTS };

static const char *const input_names[INPUTS] = {"every addition rounds down", "0.1 throughout",
                                                "bell-shaped", "cancelling", "nearly equal"};

/* Whether a term meets the first one alone: in its chain, or at a level of either tree. */
static bool meets_first(int64_t index)
{
    return (index < 1024 && index % 16 == 0) || (index & (index - 1)) == 0;
}

static void set_pair(struct random *random, struct trial *trial, enum input input, int64_t number)
{
    int64_t index = number % trial->tensors[X].shape.extents[1];
    double unit = trial->tensors[X].dtype == GRED_F64 ? 0x1p-53 : 0x1p-24;
    double x = random_bell(random), y = random_bell(random);

    if (input == ROUNDS_DOWN) {
        /* A cosine loses its small squares of x, and keeps a product that has none. */
        x = index == 0 ? 1 : meets_first(index) ? 0.999 * sqrt(unit) : 0;
        y = trial->job.op == GRED_VECDOT ? x : trial->job.op == GRED_COSINE && index == 0;
    } else if (input == TENTHS) {
        x = 0.1;
        y = 0.7;
    } else if (input == CANCELLING) {
        x += index / 16 % 64 < 32 ? 1e6 : -1e6;
        y = 1 + y / 8;
    } else if (input == NEAR_EQUAL) {
        x += 10000;
        y = x + y / 100;
    }
    tensor_set(&trial->tensors[X], number, x);
    tensor_set(&trial->tensors[Y], number, y);
}

static double share_of_bound(struct suite *suite, gred_op op, enum input input, struct tensor x)
{
    struct trial trial = pair_trial(op, x, x, 1);
    int64_t unpromised = suite->unpromised;

    tensor_allocate(&trial.tensors[X], 0xff);
    tensor_allocate(&trial.tensors[Y], 0xff);
    for (int64_t i = 0, count = shape_count(&x.shape, ALL_AXES); i < count; i++)
        set_pair(&suite->random, &trial, input, i);
    add_pair_outputs(&trial, GRED_F64);
    suite_run(suite, &trial);
    if (suite->unpromised != unpromised)
        suite_fail(suite, &trial, "the reference sets no bound on it");
    trial_free(&trial);
    return trial.worst_share;
}

static void run(struct suite *suite, int number)
{
    static const struct batch {
        int64_t rows, length;
        const char *tag;
    } batches[SIZES][6] = {
        [SMALL] = {{2, 1025, "ab"}},
        [NORMAL] = {{200, 2, "ab"}, {16, 384, "ba"}, {1, 8193, "ab"}},
        [LARGEST] = {{50000, 2, "ab"},
                     {1000, 384, "ba"},
                     {100, 1025, "ab"},
                     {20, 8193, "ba"},
                     {1, 2097153, "ab"}},
    };
    gred_op op = nth_pair_operator(number);
    gred_dtype dtype = number < 3 ? GRED_F32 : GRED_F64;
    enum input worst_input = 0;
    int64_t worst_length = 0;
    double worst = -1;

    for (enum input input = 0; input < INPUTS; input++) {
        for (const struct batch *batch = batches[suite->size]; batch->rows; batch++) {
            struct tensor x = tensor_tagged(dtype, SHAPE(batch->rows, batch->length), batch->tag);
            double share = share_of_bound(suite, op, input, x);

            if (share > worst) {
                worst = share;
                worst_input = input;
                worst_length = batch->length;
            }
        }
    }
    if (suite->twin)
        printf("    %-21s %s: %8.2g of the bound (%s, N = %" PRId64 ")\n", operators[op].name,
               types[dtype].name, worst, input_names[worst_input], worst_length);
}

const struct group pair_accuracy_group = {"pair-accuracy", {3, 6, 6}, .run = run};
