/*
 * The loop that sums one block of four lines. A vector's lanes are neighbouring chains, so that the
 * lines are read as they lie.
 */
#ifndef GRED_CPU_PAIR_CHAINS_H
#define GRED_CPU_PAIR_CHAINS_H

#include "gpureduce/types.h"
#include "kernels/cpu/simd/pairs/kernels.h"
#include "kernels/cpu/simd/reading.h"
#include "lib/util.h"

#define WORD_TYPE (WORD_BITS == 32 ? GRED_F32 : GRED_F64)

/* The vectors that hold all the chains of a line. */
#define WIDTH (GRED_CHAINS / LANES)

/* The fields whose four lines can each have a vector in a register. */
#if (defined(X86) && VECTOR_BYTES == 64) || defined(__aarch64__)
#define MOST_FIELDS 6
#else
#define MOST_FIELDS 3
#endif

/* ---- Reading. `dtype` is a constant wherever these are inlined. ---- */

#if WORD_BITS == 32 && (defined(X86) || defined(__aarch64__))
#define NARROW_TYPES(T) T(GRED_F16) T(GRED_BF16) T(GRED_I8) T(GRED_U8)
#else
#define NARROW_TYPES(T)
#endif

GRED_INLINE int64_t bytes_of(int dtype)
{
    return dtype == WORD_TYPE ? WORD_BITS / 8 : dtype == GRED_F16 || dtype == GRED_BF16 ? 2 : 1;
}

GRED_INLINE word load_bytes(bool is_signed, const char *from)
{
#if defined(X86) && LANES == 16
    __m128i bytes = _mm_loadu_si128((const __m128i *)from);

    return (word)(is_signed ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
#elif defined(X86) && WORD_BITS == 32
    __m128i bytes = _mm_loadl_epi64((const __m128i *)from);

    return (word)(is_signed ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
#else
#define INTEGER_OF_LANE(lane, x) (is_signed ? (int8_t)from[lane] : (uint8_t)from[lane])
    return (word){EACH_LANE(INTEGER_OF_LANE, 0)};
#endif
}

GRED_INLINE real load_as_words(int dtype, const char *from)
{
    if (bytes_of(dtype) == 1)
        return to_real(load_bytes(dtype == GRED_I8, from));
    return load_vector(dtype == WORD_TYPE  ? CPU_WORDS
                       : dtype == GRED_F16 ? CPU_F16
                                           : CPU_BF16,
                       from);
}

/* The same where the line has `left` more elements, and zeros for any lanes past them. */
GRED_INLINE real load_up_to(int dtype, const char *from, int64_t left)
{
    if (left >= LANES)
        return load_as_words(dtype, from);
    if (left <= 0)
        return splat(0);
    if (dtype == WORD_TYPE)
        return load_first((const scalar *)(const void *)from, left);

    real last = load_as_words(dtype, from - (LANES - left) * bytes_of(dtype));

    return pick(first_lanes(left), slide_down(last, LANES - left), splat(0));
}

/* ---- Chains ---- */

/* What a loop is compiled for. All of it is constant. */
struct shape {
    int x_type, y_type;
    int metric;
    int queries; /* or 0, if each line of x has its own line of y */
};

/* Prefetching, which moves on by `step` bytes in each part with each step of the chains. */
struct fetcher {
    uintptr_t next;
    int64_t part, step;
};

struct quad {
    const char *x, *y;
    int64_t x_part, y_part; /* the latter is from query to query, if there are any */
    int64_t length;
};

GRED_INLINE int fields_of(struct shape shape)
{
    bool is_cosine = shape.metric == GRED_METRIC_COSINE;

    return shape.queries ? shape.queries + is_cosine : is_cosine ? 3 : 1;
}

/* How many of a line's vectors are summed in one sweep over it. */
GRED_INLINE int width_of(struct shape shape)
{
    int room = MOST_FIELDS / fields_of(shape);

    return (int)gred_min(WIDTH, room >= 4 ? 4 : room >= 2 ? 2 : 1);
}

GRED_INLINE real chain_step(int metric, real x, real y, real chain)
{
    return metric == GRED_METRIC_L2 ? fused(x - y, x - y, chain) : fused(x, y, chain);
}

/* One step of the chains in one vector of each line. `chains` has four vectors for each field. */
GRED_INLINE void take_step(struct shape shape, const struct quad *quad, int64_t at, int64_t left,
                           real chains[][CPU_PARTS])
{
    real queries[MOST_FIELDS];

    UNROLL
    for (int q = 0; q < shape.queries; q++)
        queries[q] = load(quad->y + q * quad->y_part + at * bytes_of(WORD_TYPE));
    UNROLL
    for (int line = 0; line < CPU_PARTS; line++) {
        real x = load_up_to(shape.x_type,
                            quad->x + line * quad->x_part + at * bytes_of(shape.x_type), left);

#ifdef X86
        __asm__("" : "+v"(x)); /* or else it is loaded again for each query */
#endif
        UNROLL
        for (int q = 0; q < shape.queries; q++)
            chains[q][line] = chain_step(shape.metric, x, queries[q], chains[q][line]);
        if (!shape.queries) {
            real y = load_up_to(shape.y_type,
                                quad->y + line * quad->y_part + at * bytes_of(shape.y_type), left);

            chains[0][line] = chain_step(shape.metric, x, y, chains[0][line]);
            if (shape.metric == GRED_METRIC_COSINE)
                chains[2][line] = fused(y, y, chains[2][line]);
        }
        if (shape.metric == GRED_METRIC_COSINE) {
            real *squares = &chains[shape.queries ? shape.queries : 1][line];

            *squares = fused(x, x, *squares);
        }
    }
}

/*
 * Chains are added in two stages, since shuffles are cheap within 16 bytes. The first leaves each
 * 16 bytes with a partial sum for each of BLOCK_LANES lines. The second adds those of the same
 * lines.
 */
#define PARTIALS_OF_QUAD (CPU_PARTS / BLOCK_LANES * WIDTH)
#define PARTIALS_OF_VECTOR (GRED_CHAINS / BLOCK_LANES)
#define QUADS_AT_ONCE (CPU_LINES_AT_ONCE / CPU_PARTS)

typedef real partials[QUADS_AT_ONCE * PARTIALS_OF_QUAD];

GRED_INLINE real add_neighbours(real a, real b, int near)
{
    return evens(a, b, near) + odds(a, b, near);
}

GRED_INLINE void add_near(const real lines[CPU_PARTS], real *to)
{
    real first = add_neighbours(lines[0], lines[1], 1),
         second = add_neighbours(lines[2], lines[3], 1);

    to[0] = BLOCK_LANES == 4 ? add_neighbours(first, second, 1) : first;
    if (BLOCK_LANES == 2)
        to[WIDTH] = second;
}

GRED_INLINE real add_far(const real *from)
{
    real sums[PARTIALS_OF_VECTOR];

    UNROLL
    for (int i = 0; i < PARTIALS_OF_VECTOR; i++)
        sums[i] = from[i];
    UNROLL
    for (int level = 1; level <= __builtin_ctz(PARTIALS_OF_VECTOR); level++) {
        UNROLL
        for (int i = 0; i < PARTIALS_OF_VECTOR >> level; i++)
            sums[i] = add_neighbours(sums[2 * i], sums[2 * i + 1], 0);
    }
    return sums[0] + splat(0);
}

/* Sweeps the vectors from `first` on that fit the registers. The partial sums go to `place`. */
GRED_INLINE void sweep_quad(struct shape shape, const struct quad *quad, int first,
                            struct fetcher *fetcher, partials *to, int place)
{
    int fields = fields_of(shape), width = width_of(shape);
    real chains[MOST_FIELDS][CPU_PARTS];
    int64_t at = first * LANES, end = at + (quad->length & -GRED_CHAINS);

    UNROLL
    for (int i = 0; i < fields * width; i++) {
        UNROLL
        for (int line = 0; line < CPU_PARTS; line++)
            chains[i][line] = splat(0);
    }
    NO_UNROLL
    for (; at < end; at += GRED_CHAINS) {
        if (fetcher->step) {
            UNROLL
            for (int part = 0; part < CPU_PARTS; part++)
                __builtin_prefetch(
                    (const void *)(fetcher->next + (uintptr_t)(part * fetcher->part)));
            fetcher->next += (uintptr_t)fetcher->step;
        }
        UNROLL
        for (int v = 0; v < width; v++)
            take_step(shape, quad, at + v * LANES, LANES, chains + v * fields);
    }
    UNROLL
    for (int v = 0; v < width; v++) {
        if (at + v * LANES < quad->length)
            take_step(shape, quad, at + v * LANES, quad->length - at - v * LANES,
                      chains + v * fields);
        UNROLL
        for (int f = 0; f < fields; f++)
            add_near(chains[v * fields + f], to[f] + place + first + v);
    }
}

/* `y` is the first of the queries, or else lines like those of x. */
GRED_INLINE void sum_block(struct shape shape, const struct cpu_block *given, struct cpu_lines y,
                           struct fetcher *shared, struct cpu_panel sums)
{
    const struct cpu_block block = *given;
    struct quad quad = {block.x.data, y.data, block.x.part, y.part, block.length};
    struct fetcher fetcher = *shared;
    partials partial[MOST_FIELDS];

    fetcher.step /= WIDTH / width_of(shape);
    if (block.quads < QUADS_AT_ONCE)
        memset(partial, 0, (size_t)fields_of(shape) * sizeof *partial);
    for (int64_t done = 0; done < block.quads; done += QUADS_AT_ONCE) {
        NO_UNROLL
        for (int i = 0; i < gred_min(QUADS_AT_ONCE, block.quads - done); i++) {
            NO_UNROLL
            for (int first = 0; first < WIDTH; first += width_of(shape))
                sweep_quad(shape, &quad, first, &fetcher, partial, i * PARTIALS_OF_QUAD);
            quad.x += block.x.pitch;
            quad.y += y.pitch;
        }
        for (int f = 0; f < fields_of(shape); f++)
            for (int v = 0; v < CPU_LINES_AT_ONCE / LANES; v++)
                store((scalar *)(void *)(sums.data + f * sums.pitch) + done * CPU_PARTS + v * LANES,
                      add_far(partial[f] + v * PARTIALS_OF_VECTOR));
    }
    shared->next = fetcher.next;
}

#endif
