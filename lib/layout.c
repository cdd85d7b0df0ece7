/*
 * oneDNN's layout tags. A tag lists the axes from the outermost in memory to the innermost, with
 * a capital for a blocked axis, and then the inner blocks: "aBcd16b". 'x' stands for all the axes
 * that are not named. Older tags name axes by their use: "nChw16c", "OIhw16i16o".
 */
#include <stdio.h>

#include "lib/util.h"
#include "lib/view.h"

#define MAX_TAG 48
#define MAX_BLOCK 4096

/* Each lists its axes in logical order. A tag that uses all the letters of one, and no others,
 * is in that alphabet; the a-to-h alphabet comes first, as it has the say on shared letters. */
static const char *const named_alphabets[] = {
    "nc",    "ncw",  "nchw",  "ncdhw",  "oi", "oiw", "oihw",
    "oidhw", "goiw", "goihw", "goidhw", "tn", "tnc", "ldnc",
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

static char lower(char c)
{
    return is_capital(c) ? (char)(c - 'A' + 'a') : c;
}

/* Rewrites the `length` leading letters of `tag` as an order of axes, outermost first. */
static bool read_order(const char *tag, size_t length, const char *alphabet, int rank, int *order,
                       unsigned *capitals)
{
    unsigned named = 0;
    int count = 0, wildcard = -1;

    *capitals = 0;
    for (size_t i = 0; i < length; i++) {
        const char *letter = strchr(alphabet, lower(tag[i]));
        int axis = letter ? (int)(letter - alphabet) : rank;

        if (tag[i] == 'x' && wildcard < 0) {
            wildcard = count;
            continue;
        }
        if (axis >= rank || named >> axis & 1)
            return false;
        named |= 1u << axis;
        *capitals |= (unsigned)is_capital(tag[i]) << axis;
        order[count++] = axis;
    }
    for (int axis = rank - 1; axis >= 0 && wildcard >= 0; axis--) {
        if (named >> axis & 1)
            continue;
        memmove(order + wildcard + 1, order + wildcard, (size_t)(count++ - wildcard) * sizeof(int));
        order[wildcard] = axis;
    }
    return count == rank;
}

static const char *find_alphabet(const char *tag, size_t length, int rank, int *order,
                                 unsigned *capitals)
{
    if (read_order(tag, length, "abcdefgh", rank, order, capitals))
        return "abcdefgh";
    for (size_t i = 0; i < GRED_COUNT(named_alphabets); i++) {
        const char *alphabet = named_alphabets[i];

        if (length == (size_t)rank && strlen(alphabet) == length &&
            read_order(tag, length, alphabet, rank, order, capitals))
            return alphabet;
    }
    return NULL;
}

/* Reads "32a16b". Returns what is wrong with it, or NULL. */
static const char *read_blocks(struct gred_view *view, const char *text, const char *alphabet,
                               unsigned capitals)
{
    unsigned blocked = 0;

    while (*text) {
        int64_t size = 0;

        while (is_digit(*text) && size <= MAX_BLOCK)
            size = size * 10 + (*text++ - '0');
        if (size < 1 || size > MAX_BLOCK)
            return "a block must have 1 to 4096 elements";

        const char *letter = *text ? strchr(alphabet, *text++) : NULL;

        if (!letter || !(capitals >> (letter - alphabet) & 1))
            return "each block must name an axis that is written as a capital";
        if (view->block_count == GRED_MAX_BLOCKS)
            return "the limit is 4 blocks";
        memmove(view->blocks + 1, view->blocks, view->block_count++ * sizeof view->blocks[0]);
        view->blocks[0] = (struct gred_block){.axis = (int)(letter - alphabet), .size = size};
        blocked |= 1u << (letter - alphabet);
    }
    return blocked == capitals ? NULL : "an axis that is written as a capital has no block";
}

static const char *lay_out(struct gred_view *view, const int *order)
{
    int64_t stride = view->item;

    for (int b = 0; b < view->block_count; b++) {
        view->blocks[b].stride = stride;
        stride *= view->blocks[b].size;
    }
    for (int i = view->rank - 1; i >= 0; i--) {
        int axis = order[i];

        view->strides[axis] = stride;
        if (__builtin_mul_overflow(
                stride, gred_ceil_div(view->shape[axis], gred_view_block(view, axis)), &stride) ||
            stride / view->item > GRED_MAX_ELEMENTS)
            return "with its padding the tensor is past the limit of 2^40 elements";
    }
    view->high = stride;
    return NULL;
}

gred_status gred_layout_apply(struct gred_view *view, const char *tag, const char *role,
                              struct gred_error *error)
{
    size_t length = strnlen(tag, MAX_TAG + 1), letters = 0;
    int order[GRED_MAX_RANK] = {0};
    unsigned capitals;

    /* Checked first, so that the messages below repeat nothing but letters and digits. */
    for (size_t i = 0; i < length; i++)
        if (length > MAX_TAG || !(is_digit(tag[i]) || (lower(tag[i]) >= 'a' && tag[i] <= 'z')))
            return gred_invalid(error, "the layout of %s is not a tag such as nChw16c", role);
    while (letters < length && !is_digit(tag[letters]))
        letters++;

    const char *alphabet = find_alphabet(tag, letters, view->rank, order, &capitals);

    if (!alphabet)
        return gred_invalid(error, "the layout '%s' does not name each of the %d axes of %s once",
                            tag, view->rank, role);

    const char *fault = read_blocks(view, tag + letters, alphabet, capitals);

    if (fault || (fault = lay_out(view, order)))
        return gred_invalid(error, "the layout '%s' of %s: %s", tag, role, fault);
    return GRED_OK;
}
