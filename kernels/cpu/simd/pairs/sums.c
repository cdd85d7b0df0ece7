/* The kernels of pairs, for the instruction set VARIANT and words of WORD_BITS. */
#include "kernels/cpu/simd/pairs/chains.h"
#include "kernels/math/elementary.h"

/* Prefetching is spread over this many sweeps at most, which leaves the others without it. */
#define FETCHING_SWEEPS 8

typedef void block_kernel(const struct cpu_block *, struct cpu_lines y, struct fetcher *,
                          struct cpu_panel sums);

/* ---- A loop for each shape ---- */

#define LOOP(name, x_type, y_type, metric, queries)                                              \
    static void name(const struct cpu_block *block, struct cpu_lines y, struct fetcher *fetcher, \
                     struct cpu_panel sums)                                                      \
    {                                                                                            \
        sum_block((struct shape){x_type, y_type, GRED_METRIC_##metric, queries}, block, y,       \
                  fetcher, sums);                                                                \
    }
#define LOOPS(name, x_type, y_type, queries)       \
    LOOP(name##_dot, x_type, y_type, DOT, queries) \
    LOOP(name##_l2, x_type, y_type, L2, queries)
#define LOOPS_WITH_COSINE(name, x_type, y_type, queries) \
    LOOPS(name, x_type, y_type, queries)                 \
    LOOP(name##_cosine, x_type, y_type, COSINE, queries)
#define BY_METRIC(name, cosine)       \
    {                                 \
        name##_dot, cosine, name##_l2 \
    }

/* Loops take one query, or two, or else `several` or the most that fit the registers. */
#define SEVERAL (MOST_FIELDS > 4 ? 4 : MOST_FIELDS)

#define LOOPS_OF_TYPE(type)                                    \
    LOOPS_WITH_COSINE(type##_beside_words, type, WORD_TYPE, 0) \
    LOOPS_WITH_COSINE(type##_by_1, type, WORD_TYPE, 1)         \
    LOOPS(type##_by_2, type, WORD_TYPE, 2)                     \
    LOOPS(type##_by_several, type, WORD_TYPE, SEVERAL)
#define LOOPS_OF_NARROW_TYPE(type) \
    LOOPS_OF_TYPE(type) LOOPS_WITH_COSINE(type##_beside_same, type, type, 0)

#if WORD_BITS == 32
#define WORDS(T) T(GRED_F32)
#else
#define WORDS(T) T(GRED_F64)
#endif

WORDS(LOOPS_OF_TYPE)
NARROW_TYPES(LOOPS_OF_NARROW_TYPE)
#if MOST_FIELDS > SEVERAL
LOOPS(words_by_most, WORD_TYPE, WORD_TYPE, MOST_FIELDS)
#define WORDS_BY_MOST BY_METRIC(words_by_most, NULL)
#else
#define WORDS_BY_MOST \
    {                 \
        NULL          \
    }
#endif

#define ENTRY(type, same, most)                                                          \
    [type] = {BY_METRIC(type##_beside_words, type##_beside_words_cosine),                \
              BY_METRIC(type##same, type##same##_cosine),                                \
              {BY_METRIC(type##_by_1, type##_by_1_cosine), BY_METRIC(type##_by_2, NULL), \
               BY_METRIC(type##_by_several, NULL), most}},
#define WORDS_ENTRY(type) ENTRY(type, _beside_words, WORDS_BY_MOST)
#define NARROW_ENTRY(type) ENTRY(type, _beside_same, {NULL})

static const int widths[] = {1, 2, SEVERAL, MOST_FIELDS};

/* By the type of x, and last by the metric. */
static const struct loops {
    block_kernel *beside_words[3], *beside_same[3], *by_queries[GRED_COUNT(widths)][3];
} loops[] = {WORDS(WORDS_ENTRY) NARROW_TYPES(NARROW_ENTRY)};

static void side_by_side(const struct cpu_block *block, const struct cpu_lines *y,
                         struct cpu_panel sums)
{
    const struct loops *own = &loops[block->x.dtype];

    (y->dtype == WORD_TYPE ? own->beside_words : own->beside_same)[block->metric](
        block, *y, &(struct fetcher){0}, sums);
}

static void crosswise(const struct cpu_block *block, const struct cpu_queries *queries,
                      struct cpu_ahead ahead, struct cpu_panel sums)
{
    const struct loops *own = &loops[block->x.dtype];
    bool is_cosine = block->metric == GRED_METRIC_COSINE;
    int metric = is_cosine ? GRED_METRIC_DOT : block->metric, plain = queries->count - is_cosine;
    int widest = own->by_queries[3][metric] ? 3 : 2;
    int64_t sweeps = gred_min(gred_ceil_div(plain, widths[widest]) + is_cosine, FETCHING_SWEEPS);
    int64_t steps = sweeps * block->quads * (block->length / GRED_CHAINS);
    struct fetcher fetcher = {ahead.first, ahead.part,
                              steps ? gred_ceil_div(ahead.bytes, steps) : 0};
    struct cpu_lines y = {.data = queries->data, .part = queries->pitch};

    for (int done = 0, size = widest; done < plain; done += widths[size]) {
        while (widths[size] > plain - done)
            size--;
        own->by_queries[size][metric](block, y, &fetcher, sums);
        y.data += widths[size] * y.part;
        sums.data += widths[size] * sums.pitch;
        if (--sweeps == 0)
            fetcher.step = 0;
    }
    if (is_cosine)
        own->by_queries[0][GRED_METRIC_COSINE](block, y, &fetcher, sums);
}

/* ---- Rows in lanes ---- */

GRED_INLINE void lengthen_vector(int metric, const void *const *x, const void *const *y, int steps,
                                 int64_t lane, int64_t left, struct cpu_panel chain)
{
    int fields = metric == GRED_METRIC_COSINE ? 3 : 1;
    real sums[3];

    for (int f = 0; f < fields; f++)
        sums[f] = load(chain.data + f * chain.pitch + lane * bytes_of(WORD_TYPE));
    for (int step = 0; step < steps; step++) {
        real a = load_up_to(WORD_TYPE, (const char *)x[step] + lane * bytes_of(WORD_TYPE), left);
        real b = load_up_to(WORD_TYPE, (const char *)y[step] + lane * bytes_of(WORD_TYPE), left);

        sums[0] = chain_step(metric, a, b, sums[0]);
        if (metric == GRED_METRIC_COSINE) {
            sums[1] = fused(a, a, sums[1]);
            sums[2] = fused(b, b, sums[2]);
        }
    }
    for (int f = 0; f < fields; f++)
        store(chain.data + f * chain.pitch + lane * bytes_of(WORD_TYPE), sums[f]);
}

GRED_INLINE void lengthen_by(int metric, const void *const *x, const void *const *y, int steps,
                             int64_t lanes, struct cpu_panel chain)
{
    int64_t lane = 0;

    for (; lane + LANES <= lanes; lane += LANES)
        lengthen_vector(metric, x, y, steps, lane, LANES, chain);
    if (lane < lanes)
        lengthen_vector(metric, x, y, steps, lane, lanes - lane, chain);
}

static void lengthen(int metric, const void *const *x, const void *const *y, int steps,
                     int64_t lanes, struct cpu_panel chain)
{
    if (metric == GRED_METRIC_DOT)
        lengthen_by(GRED_METRIC_DOT, x, y, steps, lanes, chain);
    else if (metric == GRED_METRIC_L2)
        lengthen_by(GRED_METRIC_L2, x, y, steps, lanes, chain);
    else
        lengthen_by(GRED_METRIC_COSINE, x, y, steps, lanes, chain);
}

/* ---- Arrays of words ---- */

static void add(void *to, const void *from, int64_t count)
{
    for (int64_t at = 0; at < count; at += LANES)
        store((scalar *)to + at,
              load((scalar *)to + at) + load((const scalar *)from + at) + splat(0));
}

static void add_to_f64(double *restrict to, const void *restrict from, int64_t count)
{
    for (int64_t at = 0; at < count; at++)
        to[at] += ((const scalar *)from)[at];
}

static void leave_out(const struct gred_params *p, void *x, void *y, const char *chosen,
                      int64_t count)
{
    mask omits = splat_word(p->omit_nan) != 0, replaces = splat_word(p->replace_nan) != 0;

    for (int64_t at = 0; at < count; at += LANES) {
        real a = load((scalar *)x + at), b = load((scalar *)y + at);
        mask out = omits & (is_nan(a) | is_nan(b));

        if (chosen)
            out |= ~load_mask(chosen + at);
        store((scalar *)x + at, pick(out | (replaces & is_nan(a)), splat(0), a));
        store((scalar *)y + at, pick(out | (replaces & is_nan(b)), splat(0), b));
    }
}

static void inverse_roots(void *to, const void *squares, int64_t count)
{
    for (int64_t at = 0; at < count; at += LANES) {
        real square = load((const scalar *)squares + at);

        store((scalar *)to + at, pick(square == splat(0), splat(0), splat(1) / root(square)));
    }
}

static int sift(uint16_t *places, const void *words, int64_t count, const struct cpu_hurdle *hurdle)
{
    real factor = splat((scalar)hurdle->factor), bound = splat((scalar)hurdle->bound);
    const scalar *factors = hurdle->factors;
    int found = 0;

    for (int64_t first = 0; first < count; first += 64) {
        int64_t length = gred_min(count - first, 64);
        uint64_t below = 0;

        for (int64_t at = first; at < first + length; at += LANES) {
            real value = load((const scalar *)words + at) * (factors ? load(factors + at) : factor);

            below |= (uint64_t)lane_bits(value < bound) << (at - first);
        }
        for (uint64_t left = ~below & UINT64_MAX >> (64 - length); left; left &= left - 1)
            places[found++] = (uint16_t)(first + __builtin_ctzll(left));
    }
    return found;
}

#define BIT_OF(type) | 1u << (type)

const struct cpu_pair_kernels CPU_WIDTH_TABLE(cpu_pairs) = {
    .dtypes = 1u << WORD_TYPE NARROW_TYPES(BIT_OF),
    .side_by_side = side_by_side,
    .crosswise = crosswise,
    .lengthen = lengthen,
    .add = add,
    .add_to_f64 = add_to_f64,
    .leave_out = leave_out,
    .inverse_roots = inverse_roots,
    .sift = sift,
};
