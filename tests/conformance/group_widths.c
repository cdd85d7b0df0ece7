/*
 * Softmax of three rows at every width, with the input and the output each off by 0 to 7 elements.
 * The huge size goes round again for each of the rest of the family.
 */
#include "generate.h"

#define WIDEST 4100

static void run(struct suite *suite, int number)
{
    static const int few[] = {1, 2, 3, 5, 31, 33, 255, 1021, 4095, 4096, 4097, WIDEST};
    int64_t width = suite->size == SMALL ? few[number] : 1 + number % WIDEST;
    gred_op op = nth_operator(number / WIDEST, true);
    struct trial trial = trial_of(op, tensor_dense(GRED_F32, SHAPE(3, width)), 2);
    struct tensor out = trial.tensors[X];

    if (has_trait(op, BACKWARD)) {
        trial.tensors[DY] = out;
        fill(&suite->random, &trial.tensors[DY], BELL);
    }
    trial.tensors[X].skew = number % 8;
    out.skew = (number + number / 8) % 8;
    fill(&suite->random, &trial.tensors[X], BELL);
    trial_set_output(&trial, OUT, out);
    suite_finish(suite, &trial);
}

const struct group widths_group = {"widths", {12, WIDEST, 4 * WIDEST}, .run = run};
