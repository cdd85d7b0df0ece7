/*
 * The kernels of one fold. The build compiles this file once for each FOLD in lib/work.h, each
 * instruction set VARIANT and each WORD_BITS.
 */
#include "kernels/cpu/simd/shortcuts.h"

#if !(FOLD_TRAITS & (GRED_MERGES_ONLY | GRED_WEIGHS))

#include "kernels/cpu/simd/fold_inner.h"
#include "kernels/cpu/simd/fold_outer.h"
#include "kernels/cpu/simd/fold_single_row.h"

/* The copies tell the compiler that stores cannot change the options or the tile. */
GRED_INLINE void fold_tile(params options, enum cpu_source source, const struct cpu_tile *given,
                           struct cpu_panel out, char *scratch, sweep_kernel *run_sweep)
{
    if (!given->is_inner) {
#ifdef FAST_TILE
        if (FAST_TILE(options, source, given, out))
            return;
#endif
        fold_outer(options, source, *given, out, scratch, run_sweep);
        return;
    }

    const struct gred_params p = *options;
    struct cpu_tile tile = *given;

    if (tile.lanes == 1 && !(FOLD_TRAITS & GRED_ANY_ORDER))
        fold_single_row(&p, source, &tile, out);
    else
        fold_inner(&p, source, &tile, out);
}

/* Inlined, the loop of a sweep would have to keep its pointers on the stack. */
#define FOLD_KERNEL(name, source)                                                                \
    static __attribute__((noinline)) void name##_sweep(params p, struct cpu_tile *tile,          \
                                                       const struct sweep *sweep)                \
    {                                                                                            \
        if (sweep->count == 8)                                                                   \
            sweep_lines(p, source, tile, sweep, true);                                           \
        else                                                                                     \
            sweep_lines(p, source, tile, sweep, false);                                          \
    }                                                                                            \
    static void name##_parts(params p, const struct cpu_tile *tile, const int64_t *offsets,      \
                             struct cpu_panel out, void *scratch)                                \
    {                                                                                            \
        fold_parts(p, source, tile, offsets, out, scratch);                                      \
    }                                                                                            \
    static void name(params p, const struct cpu_tile *tile, struct cpu_panel out, char *scratch) \
    {                                                                                            \
        fold_tile(p, source, tile, out, scratch, name##_sweep);                                  \
        clear_carries(out, tile->lanes);                                                         \
    }
FOLD_KERNEL(fold_words, CPU_WORDS)
FOLD_KERNEL(fold_f16, CPU_F16)
FOLD_KERNEL(fold_bf16, CPU_BF16)
FOLD_KERNEL(fold_f32, CPU_F32)

#endif

#if !(FOLD_TRAITS & GRED_MERGES_ONLY)

#include "kernels/cpu/simd/chosen_inner.h"
#include "kernels/cpu/simd/chosen_outer.h"

static void fold_chosen_kernel(params p, const struct cpu_tile *tile,
                               const struct cpu_choice *choice, struct cpu_panel out, char *scratch)
{
    (tile->is_inner ? fold_chosen_inner : fold_chosen_outer)(p, tile, choice, out, scratch);
    clear_carries(out, cpu_rows_of(tile, choice));
}

#endif

#if FOLD_TRAITS & GRED_SUMS_SECOND_TERM

static void second_terms_kernel(params options, const struct cpu_chunk *given, void *out)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    const scalar *maxima = chunk.maxima;
    int64_t length = line_length(&chunk.x);

    for (int64_t line = 0; line < line_count(&chunk.x); line++) {
        const scalar *x = word_in(&chunk.x, line, 0), *terms = word_in(&chunk.terms, line, 0);

        for (int64_t at = 0; at < length; at += LANES) {
            real element = at + LANES <= length ? load(x + at) : load_first(x + at, length - at);
            real maximum = chunk.x.is_inner ? splat(maxima[line]) : load(maxima + at);

            store((scalar *)out + line * chunk.terms.pitch + at,
                  MEMBER(FOLD, second_term)(&p, element, maximum, load(terms + at)));
        }
    }
}

#endif

#if FOLD_TRAITS & GRED_TRACKS_INDEX
#include "kernels/cpu/simd/ranking.h"
#endif

#if FOLD_TRAITS & GRED_CONTRASTS
#include "kernels/cpu/simd/contrasting.h"
#endif

/* ---- States ---- */

static void clear_kernel(struct cpu_panel states, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES)
        put_state(states, lane, fold_identity(), ALL_FIELDS);
}

static void merge_kernel(params p, struct cpu_panel into, struct cpu_panel later, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        state s =
            fold_merge(p, get_state(into, lane, ALL_FIELDS), get_state(later, lane, ALL_FIELDS));

        put_state(into, lane, s, ALL_FIELDS);
    }
}

static void canonicalize_nans_kernel(struct cpu_panel states, int64_t lanes)
{
    for (int f = 0; f < REALS; f++)
        replace_nan(states.data + f * states.pitch, lanes, NAN);
}

static void finish_kernel(params options, struct cpu_panel states, struct cpu_panel out,
                          int64_t lanes)
{
    const struct gred_params p = *options;

    for (int64_t lane = 0; lane < lanes; lane += LANES) {
#if FOLD_TRAITS & GRED_YIELDS_RECORD
        put_state(out, lane, fold_finish(&p, get_state(states, lane, ALL_FIELDS)), RECORD_WORDS);
#else
        result r = fold_finish(&p, get_state(states, lane, ALL_FIELDS));

        put_state(out, lane, state_of_2(r.value, real_of(r.index)), 2);
#endif
    }
}

#define IF_READ(source, kernel) (SOURCES & 1 << CPU_##source ? (kernel) : NULL)
#define IF_ONE_FIELD(kernel) (FIELDS == 1 ? (kernel) : NULL)

const struct cpu_fold_kernels CPU_FOLD_TABLE(FOLD) = {
#if !(FOLD_TRAITS & (GRED_MERGES_ONLY | GRED_WEIGHS))
    .fold = {[CPU_WORDS] = fold_words,
             [CPU_F16] = IF_READ(F16, fold_f16),
             [CPU_BF16] = IF_READ(BF16, fold_bf16),
             [CPU_F32] = IF_READ(F32, fold_f32)},
    .fold_parts = {[CPU_WORDS] = IF_ONE_FIELD(fold_words_parts),
                   [CPU_F16] = IF_ONE_FIELD(IF_READ(F16, fold_f16_parts)),
                   [CPU_BF16] = IF_ONE_FIELD(IF_READ(BF16, fold_bf16_parts)),
                   [CPU_F32] = IF_ONE_FIELD(IF_READ(F32, fold_f32_parts))},
#endif
#if !(FOLD_TRAITS & GRED_MERGES_ONLY)
    .fold_chosen = fold_chosen_kernel,
    .chosen_sources = SOURCES,
#endif
#if FOLD_TRAITS & GRED_SUMS_SECOND_TERM
    .second_terms = second_terms_kernel,
#endif
#if FOLD_TRAITS & GRED_TRACKS_INDEX
    .rank = rank_kernel,
#endif
#if FOLD_TRAITS & GRED_CONTRASTS
    .follow_chains = follow_chains_kernel,
    .merge_neighbours = merge_neighbours_kernel,
#endif
    .clear = clear_kernel,
    .merge = merge_kernel,
    .canonicalize_nans = canonicalize_nans_kernel,
    .finish = finish_kernel,
};
