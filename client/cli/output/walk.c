#include "client/cli/output/walk.h"

struct walk walk_of(const struct result *result)
{
    const gred_tensor *tensor = result->values    ? result->values
                                : result->indices ? result->indices
                                                  : result->edges;

    return (struct walk){result, tensor, .count = element_count(tensor)};
}

bool walk_goes_on(const struct walk *walk, FILE *stream)
{
    return walk->number < walk->count && !ferror(stream);
}

const gred_comparison *walk_comparison(const gred_tensor *tensor, const struct walk *walk)
{
    return tensor->dtype == GRED_COMPARISON ? (const gred_comparison *)tensor->data + walk->number
                                            : NULL;
}

struct number_text walk_text(const gred_tensor *tensor, const struct walk *walk,
                             enum notation notation)
{
    size_t offset = (size_t)walk->number * gred_dtype_size(tensor->dtype);

    return number_text(tensor->dtype, (const char *)tensor->data + offset, notation);
}

int walk_advance(struct walk *walk)
{
    const struct result *result = walk->result;
    int last = walk->tensor->rank - 1, axis = last;

    if (++walk->number % ELEMENTS_PER_RELEASE == 0) {
        region_release(result->region);
        if (result->input_names)
            names_release(&result->input_names[ROWS]);
    }
    for (; axis >= 0 && ++walk->index[axis] == walk->tensor->shape[axis]; axis--)
        walk->index[axis] = 0;
    return last - axis;
}
