/* Cuts the segments of a line into vectors, without a branch that depends on their lengths. */
#ifndef GRED_CPU_VECTOR_LIST_H
#define GRED_CPU_VECTOR_LIST_H

#include "kernels/cpu/simd/reading.h"
#include "lib/util.h"

/* Even an empty segment has a vector. Empty vectors also round the count up to whole blocks. */
struct vector_list {
    int64_t count;
    int64_t *places; /* where in the line each vector begins */
    integer *bits;   /* a bit for each of its lanes that is chosen */
    int32_t *starts; /* where in the list each segment begins, and where the last one ends */
};

typedef int32_t loose_i32s __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef int64_t loose_i64s __attribute__((vector_size(LANES * 8), aligned(1), may_alias));

GRED_INLINE word load_i32s(const int32_t *from)
{
    return __builtin_convertvector(*(const loose_i32s *)from, word);
}

/* Each lane gets the sum of itself and all those before it. */
GRED_INLINE word running_sums(word x)
{
#define LANE_BEFORE(lane, step) (lane < step ? lane : LANES + lane - step)
#define ADD_LANES_BEFORE(step) \
    x += __builtin_shufflevector(splat_word(0), x, EACH_LANE(LANE_BEFORE, step))
    ADD_LANES_BEFORE(1);
    ADD_LANES_BEFORE(2);
    ADD_LANES_BEFORE(4);
    ADD_LANES_BEFORE(8);
    return x;
}

/* Writes the places and the bits of LANES vectors. */
GRED_INLINE void put_vectors(const struct vector_list *list, int64_t at, word places, word lengths)
{
    *(loose_i64s *)(list->places + at) = __builtin_convertvector(places, loose_i64s);
    store(list->bits + at, real_of((splat_word(1) << lengths) - 1));
}

/* Lists one vector for each segment, and returns whether that was enough. */
GRED_INLINE bool list_short_segments(const int32_t *starts, int64_t segments,
                                     const struct vector_list *list)
{
    for (int64_t i = 0; i < segments; i += LANES) {
        mask exists = first_lanes(segments - i);
        word firsts = load_i32s(starts + i);
        word lengths = (load_i32s(starts + i + 1) - firsts) & exists;

        if (any_lane(lengths > LANES))
            return false;
        put_vectors(list, i, pick_word(exists, firsts, splat_word(starts[segments])), lengths);
    }
    return true;
}

/* Puts the length of each vector where its bits will be. Returns how many there are. */
GRED_INLINE int64_t measure_vectors(const int32_t *starts, int64_t segments,
                                    const struct vector_list *list)
{
    int64_t most = (starts[segments] - starts[0]) / LANES + segments + LANES;
    integer count = 0;

    for (int64_t at = 0; at < most; at += LANES)
        store(list->bits + at, real_of(splat_word(LANES)));
    for (int64_t i = 0; i < segments; i += LANES) {
        mask exists = first_lanes(segments - i);
        word lengths = (load_i32s(starts + i + 1) - load_i32s(starts + i)) & exists;
        word whole = (lengths + (lengths > 0)) >> __builtin_ctz(LANES), vectors = whole - exists;
        word ends = running_sums(vectors) + count;
        integer lasts[LANES], rests[LANES];

        /* A segment that does not exist gives the length 0 to the vector after the last. */
        store(lasts, real_of(ends + exists));
        store(rests, real_of(lengths - whole * LANES));
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            list->bits[lasts[lane]] = rests[lane];
        *(loose_i32s *)(list->starts + i) = __builtin_convertvector(ends - vectors, loose_i32s);
        count = ends[LANES - 1];
    }
    list->starts[segments] = (int32_t)count;
    return count;
}

/* `starts` may be those of the list. */
static void list_vectors(const int32_t *starts, int64_t segments, struct vector_list *given)
{
    const struct vector_list list = *given;
    integer place = starts[0];
    int64_t count = given->count = segments;

    if (list_short_segments(starts, segments, &list))
        return;
    given->count = count = measure_vectors(starts, segments, &list);
    for (int64_t at = 0; at < count; at += LANES) {
        word lengths = bits_of(load(list.bits + at)) & first_lanes(count - at);
        word ends = running_sums(lengths);

        put_vectors(&list, at, ends - lengths + place, lengths);
        place += ends[LANES - 1];
    }
}

/* Clears the bits of what a mask leaves out of a line of `length`. */
GRED_INLINE void mask_vectors(const char *bytes, int64_t length, struct vector_list list)
{
    for (int64_t i = 0; i < list.count; i++) {
        int64_t place = list.places[i];

        list.bits[i] &= load_mask_bits(bytes + place, gred_min(length - place, LANES));
    }
}

#endif
