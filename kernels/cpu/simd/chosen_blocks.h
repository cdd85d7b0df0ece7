/*
 * The lowest levels of the tree of an inner tile that has a choice. A block is LANES vectors of
 * elements, each from anywhere in the tile. Its fold is a vector with a state for each of them.
 */
#ifndef GRED_CPU_CHOSEN_BLOCKS_H
#define GRED_CPU_CHOSEN_BLOCKS_H

#include "kernels/cpu/simd/chosen_leaves.h"
#include "kernels/cpu/simd/vector_list.h"

/* GCC would compile a large function again for each caller's constants. */
#ifdef __clang__
#define ONE_COPY __attribute__((noinline))
#else
#define ONE_COPY __attribute__((noinline, noclone))
#endif

/*
 * Blocks that follow each other in one of two ways. Either each has its own LANES places, or all
 * have the same ones, and each lies a vector further on.
 */
struct blocks {
    enum cpu_source source;
    bool have_own_places;
    const char *x;
    const int64_t *places; /* in elements from `x` */
    const integer *bits;   /* for each vector, a bit for each lane that is chosen */

    const scalar *weights;
    const int64_t *weight_places;
    bool weights_stay; /* every block has the weights of the first */
    bool are_alike;    /* all the vectors of a block have the same bits and weights */

    /* The vector at a place has the index `index + place * weight`, unless there are `indices`. */
    int64_t index, weight;
    const integer *indices; /* of the vectors of the first block */
    const int32_t *members; /* see cpu_choice */
    int64_t member_step;    /* 1 if they lie at the places, or 0 if the vectors share them */
};

GRED_INLINE void load_block(enum cpu_source source, const char *from, const int64_t *places,
                            real x[LANES])
{
#define LOAD_BLOCK(its_source)      \
    UNROLL                          \
    for (int i = 0; i < LANES; i++) \
    x[i] = load_vector(its_source, from + places[i] * size_of(its_source))

    if (IS_SOURCE(source, CPU_F16)) {
        LOAD_BLOCK(CPU_F16);
    } else if (IS_SOURCE(source, CPU_BF16)) {
        LOAD_BLOCK(CPU_BF16);
    } else if (IS_SOURCE(source, CPU_F32)) {
        LOAD_BLOCK(CPU_F32);
    } else {
        LOAD_BLOCK(CPU_WORDS);
    }
}

/* The index of the first element of each vector of the first block. */
GRED_INLINE uword first_indices(const struct blocks *blocks)
{
    uword own = blocks->indices
                    ? (uword)bits_of(load(blocks->indices))
                    : (uword) __builtin_convertvector(*(const loose_i64s *)blocks->places, word) *
                          (unsigned_integer)blocks->weight;

    return own + (unsigned_integer)blocks->index;
}

GRED_INLINE word indices_in_vector(const struct blocks *blocks, uword firsts, int i)
{
    if (!TRACKS_INDEX || !blocks->members)
        return (word)((uword)lane_numbers() * (unsigned_integer)blocks->weight + firsts[i]);

    const int32_t *own = blocks->members + blocks->places[i] * blocks->member_step;

    return (word)((uword)load_i32s(own) + firsts[i]);
}

/* Where `are_alike` is the constant true, the compiler works out what the vectors share once. */
GRED_INLINE state enter_block(params p, const struct blocks *blocks, bool are_alike)
{
    uword firsts = TRACKS_INDEX ? first_indices(blocks) : (uword)splat_word(0);
    state stack[LANES];
    real x[LANES];

    load_block(blocks->source, blocks->x, blocks->places, x);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        int own = are_alike ? 0 : i;
        real weight = WEIGHS ? load(blocks->weights + blocks->weight_places[own]) : splat(0);
        word index = indices_in_vector(blocks, firsts, i);

        push_lanes(p, stack, i,
                   enter_chosen(p, x[i], weight, lanes_of_bits(blocks->bits[own]), index));
    }
    return stack[__builtin_ctz(LANES)];
}

GRED_INLINE state fold_first_block(params p, const struct blocks *blocks)
{
    word bits = bits_of(load(blocks->bits));

    if (!any_lane(bits != 0))
        return fold_identity();
#ifdef FAST_CHOSEN_BLOCK
    if (!TRACKS_INDEX || !blocks->members) {
        real x[LANES];
        state s;

        load_block(blocks->source, blocks->x, blocks->places, x);
        if (FAST_CHOSEN_BLOCK(p, x, blocks->bits,
                              TRACKS_INDEX ? first_indices(blocks) : (uword)splat_word(0),
                              (unsigned_integer)blocks->weight, &s))
            return s;
    }
#endif
    if (WEIGHS && blocks->are_alike && !p->omit_nan)
        return enter_block(p, blocks, true);
    return enter_block(p, blocks, false);
}

GRED_INLINE void skip_block(struct blocks *blocks)
{
    int64_t step = blocks->have_own_places ? 0 : LANES;

    blocks->x += step * size_of(blocks->source);
    blocks->places += LANES - step;
    blocks->bits += LANES;
    if (WEIGHS && !blocks->weights_stay) {
        blocks->weights += step;
        blocks->weight_places += LANES - step;
    }
    if (TRACKS_INDEX && blocks->members)
        blocks->members += step;
    else if (TRACKS_INDEX)
        blocks->index += step * blocks->weight;
}

/* Folds `count` blocks, and skips them. Each prefetches `fetched` elements. */
static ONE_COPY void fold_blocks(params options, struct blocks *given, int64_t count,
                                 struct cpu_panel out, struct cpu_prefetch *given_ahead,
                                 int64_t fetched)
{
    const struct gred_params p = *options;
    struct blocks blocks = *given;
    struct cpu_prefetch ahead = *given_ahead;

    NO_UNROLL
    for (int64_t block = 0; block < count; block++) {
        prefetch_next(&ahead, fetched, LANES * LANES);
        put_state(out, block * LANES, fold_first_block(&p, &blocks), FIELDS);
        skip_block(&blocks);
    }
    *given = blocks;
    *given_ahead = ahead;
}

/* ---- Blocks at the end of their lines ---- */

/* The places of vectors that lie one after another. */
#define PLACE_OF_VECTOR(i, lanes) ((int64_t)(i) * (lanes))
static const int64_t dense_places[LANES] = {EACH_LANE(PLACE_OF_VECTOR, LANES)};

GRED_INLINE void copy_block(const struct blocks *blocks, enum cpu_source source, const char *from,
                            const int64_t *places, int64_t left, real *to)
{
    NO_UNROLL
    for (int i = 0; i < LANES; i++)
        to[i] = load_part(source, from + places[i] * size_of(source),
                          gred_min(blocks->have_own_places ? left - places[i] : left, LANES));
}

/* Folds and skips a block whose lines end `left` elements after `x`, and reads nothing beyond. */
static void fold_last_block(params p, struct blocks *blocks, int64_t left, struct cpu_panel out,
                            struct cpu_prefetch *ahead, int64_t fetched)
{
    struct blocks copy = *blocks;
    real x[LANES], weights[LANES], indices;
    int32_t members[LANES][LANES];

    if (IS_SOURCE(blocks->source, CPU_F16))
        copy_block(blocks, CPU_F16, blocks->x, blocks->places, left, x);
    else if (IS_SOURCE(blocks->source, CPU_BF16))
        copy_block(blocks, CPU_BF16, blocks->x, blocks->places, left, x);
    else if (IS_SOURCE(blocks->source, CPU_F32))
        copy_block(blocks, CPU_F32, blocks->x, blocks->places, left, x);
    else
        copy_block(blocks, CPU_WORDS, blocks->x, blocks->places, left, x);
    copy.source = CPU_WORDS;
    copy.x = (const char *)x;
    copy.places = dense_places;
    if (WEIGHS && !blocks->weights_stay) {
        copy_block(blocks, CPU_WORDS, (const char *)blocks->weights, blocks->weight_places, left,
                   weights);
        copy.weights = (const scalar *)weights;
        copy.weight_places = dense_places;
    }
    if (TRACKS_INDEX) {
        indices = real_of((word)first_indices(blocks));
        copy.indices = (const integer *)&indices;
        copy.index = 0;
    }
    if (TRACKS_INDEX && blocks->members && blocks->member_step) {
        for (int i = 0; i < LANES; i++)
            memcpy(members[i], blocks->members + blocks->places[i], sizeof members[i]);
        copy.members = members[0];
    }
    fold_blocks(p, &copy, 1, out, ahead, fetched);
    skip_block(blocks);
}

/* The blocks of a tile, but for their places, their bits and their weights. */
GRED_INLINE struct blocks blocks_of(const struct cpu_tile *tile, const struct cpu_choice *choice)
{
    return (struct blocks){.source = tile->source,
                           .x = tile->data,
                           .index = tile->index,
                           .weight = choice->members ? 0 : tile->weight,
                           .members = choice->members};
}

/* Gives each vector of every block one weight in all its lanes. */
GRED_INLINE void hold_weights(struct blocks *blocks, const char *first, const int64_t *places,
                              real held[LANES])
{
    for (int i = 0; i < LANES; i++)
        held[i] = splat(((const scalar *)(const void *)first)[places ? places[i] : 0]);
    blocks->weights = (const scalar *)held;
    blocks->weight_places = dense_places;
    blocks->weights_stay = true;
}

#endif
