#include "print.h"

#include <stdio.h>

#include "number_text.h"
#include "problem.h"

static void print_element(const gred_tensor *tensor, const int64_t *index, enum notation notation)
{
    const char *element = tensor->data;

    for (int axis = 0; axis < tensor->rank; axis++)
        element += index[axis] * tensor->strides[axis] * (int64_t)gred_dtype_size(tensor->dtype);
    fputs(number_text(tensor->dtype, element, notation).text, stdout);
}

/* Steps to the next element, and returns how many axes came to their end. */
static int advance(const gred_tensor *tensor, int64_t *index)
{
    int axis = tensor->rank - 1;

    for (; axis >= 0 && ++index[axis] == tensor->shape[axis]; axis--)
        index[axis] = 0;
    return tensor->rank - 1 - axis;
}

void print_tensor(const gred_tensor *tensor, const gred_tensor *beside)
{
    int64_t index[GRED_MAX_RANK] = {0};

    for (int64_t left = element_count(tensor); left > 0 && !ferror(stdout); left--) {
        print_element(tensor, index, NOTATION_PLAIN);
        if (beside) {
            putchar(' ');
            print_element(beside, index, NOTATION_PLAIN);
        }

        int ended = advance(tensor, index);

        putchar(beside || ended || tensor->rank < 2 ? '\n' : ' ');
        if (!beside && ended >= 2 && left > 1)
            putchar('\n');
    }
}

static void repeat(char c, int times)
{
    while (times-- > 0)
        putchar(c);
}

void print_tensor_json(const gred_tensor *tensor)
{
    int64_t index[GRED_MAX_RANK] = {0}, left = element_count(tensor);
    int depth = tensor->rank;

    if (left == 0)
        fputs("[]", stdout);
    for (; left > 0 && !ferror(stdout); left--) {
        repeat('[', depth);
        print_element(tensor, index, NOTATION_JSON);
        depth = advance(tensor, index);
        repeat(']', depth);
        if (left > 1)
            fputs(", ", stdout);
    }
}
