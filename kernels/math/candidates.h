/*
 * topk keeps the k greatest pairs (key, rank) of a row. They are those of extrema.h, but always of
 * 64 bits, and made one at a time. No two of a row are equal, so any way of selecting gives the
 * same ones in the same order. With the option `smallest` the keys are upside down.
 *
 * `number` is GRED_F32, GRED_F64 or GRED_I64: what elements are read as. `bits` are those of one.
 */
#ifndef GRED_MATH_CANDIDATES_H
#define GRED_MATH_CANDIDATES_H

#include <stdbool.h>

#include "gpureduce/types.h"
#include "lib/locate.h"

typedef struct gred_candidate candidate;

#define HIGHEST_KEY 0x7fffffffffffffffLL
#define LOWEST_KEY (-HIGHEST_KEY - 1)
#define OMITTED_KEY (-HIGHEST_KEY)
#define LAST_NAN_KEY (OMITTED_KEY + 1) /* of a NaN that comes after the smallest values */

/* Every element beats this one. It stays in the places for which a mask leaves no element. */
GRED_INLINE candidate no_candidate(void)
{
    candidate none = {LOWEST_KEY, LOWEST_KEY};

    return none;
}

GRED_INLINE bool is_no_candidate(candidate c)
{
    return c.rank == LOWEST_KEY;
}

GRED_INLINE bool beats(candidate a, candidate b)
{
    return (a.key > b.key) | ((a.key == b.key) & (a.rank > b.rank));
}

GRED_INLINE uint64_t sign_bit_of(int number)
{
    return number == GRED_F32 ? 1ULL << 31 : 1ULL << 63;
}

GRED_INLINE int64_t infinity_bits_of(int number)
{
    return number == GRED_F32 ? 0x7f800000 : 0x7ff0000000000000LL;
}

GRED_INLINE candidate candidate_of(const struct gred_params *p, int number, uint64_t bits,
                                   int64_t index)
{
    int negative = (bits & sign_bit_of(number)) != 0;
    int64_t size = (int64_t)(bits & (sign_bit_of(number) - 1));
    bool nan = number != GRED_I64 && size > infinity_bits_of(number);
    bool last = (nan & (p->nan_last != 0)) | (!nan & (p->tie_last != 0));
    candidate c = {negative != p->smallest ? -size : size, 2 * (last ? index : ~index) + negative};

    if (number == GRED_I64)
        c.key = (int64_t)(p->smallest ? ~bits : bits);
    if (nan)
        c.key = p->omit_nan ? OMITTED_KEY : p->smallest ? LAST_NAN_KEY : HIGHEST_KEY;
    return c;
}

/* A row of a table, by its score. In a search, NaN comes last whichever way the scores go. */
GRED_INLINE candidate match_of(const struct gred_params *p, int number, uint64_t bits, int64_t row)
{
    candidate c = candidate_of(p, number, bits, row);

    if (number != GRED_I64 && c.key == HIGHEST_KEY)
        c.key = LAST_NAN_KEY;
    return c;
}

GRED_INLINE bool is_omitted(int number, candidate c)
{
    return number != GRED_I64 && c.key == OMITTED_KEY;
}

/* The bits of the element again, except that a NaN has lost its payload. */
GRED_INLINE uint64_t bits_of_candidate(const struct gred_params *p, int number, candidate c)
{
    uint64_t sign = sign_bit_of(number), size = c.key < 0 ? 0 - (uint64_t)c.key : (uint64_t)c.key;

    if (is_no_candidate(c))
        return number == GRED_I64 ? 0 : sign - 1;
    if (number == GRED_I64)
        return p->smallest ? ~(uint64_t)c.key : (uint64_t)c.key;
    return (size & (sign - 1)) | (c.rank & 1 ? sign : 0);
}

/* The same for a row operator, which reads an omitted NaN as -infinity. */
GRED_INLINE uint64_t logit_of_candidate(const struct gred_params *p, int number, candidate c)
{
    return is_omitted(number, c) ? sign_bit_of(number) | (uint64_t)infinity_bits_of(number)
                                 : bits_of_candidate(p, number, c);
}

GRED_INLINE int64_t index_in_row(candidate c)
{
    return (c.rank >> 1) ^ (c.rank >> 63);
}

GRED_INLINE int64_t reported_index(const struct gred_params *p, int number, candidate c)
{
    return is_omitted(number, c) || is_no_candidate(c) ? -1 : index_in_row(c) + p->index_offset;
}

/*
 * The bits of a probability depend on the maximum of the element's chunk. That maximum is no less
 * than the element, so it is among the largest too: it is the first of them that has the same
 * chunk.
 */
GRED_INLINE int32_t chunk_of_candidate(const struct gred_work *work, candidate c)
{
    if (is_no_candidate(c))
        return -1;
    return (int32_t)(gred_position_of(work, index_in_row(c)) / GRED_ROW_CHUNK);
}

GRED_INLINE int first_in_chunk(const int32_t *chunks, int winner)
{
    int first = 0;

    while (chunks[first] != chunks[winner])
        first++;
    return first;
}

/*
 * It need not be among the smallest. For those, the state of a row of several chunks is followed by
 * the state of each chunk. This is the number of the state that has the maximum as its first field.
 */
GRED_INLINE int32_t state_with_maximum(const struct gred_params *p, int32_t chunk)
{
    return p->count > GRED_ROW_CHUNK ? 1 + chunk : 0;
}

#endif
