/* Every fold and row operator, for the instruction set VARIANT and words of WORD_BITS. */
#include "kernels/cpu/simd/lanes.h"

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/reading.h"
#include "kernels/cpu/simd/transpose.h"
#include "kernels/cpu/simd/walking.h"
#include "kernels/math/folds.h"
#include "kernels/math/row_operators.h"
#include "lib/util.h"

static void replace_nan(void *words, int64_t count, double value)
{
    for (int64_t at = 0; at < count; at += LANES) {
        real x = load((scalar *)words + at);

        store((scalar *)words + at, pick(is_nan(x), splat((scalar)value), x));
    }
}

/* ---- For row_kernels.inc ---- */

GRED_INLINE int64_t line_count(const struct cpu_tile *tile)
{
    return tile->is_inner ? tile->lanes : tile->count;
}

GRED_INLINE int64_t line_length(const struct cpu_tile *tile)
{
    return tile->is_inner ? tile->count : tile->lanes;
}

GRED_INLINE scalar *word_in(const struct cpu_tile *tile, int64_t line, int64_t at)
{
    return (scalar *)tile->data + line * tile->pitch + at;
}

GRED_INLINE real load_from(const struct cpu_tile *tile, int64_t line, int64_t at, int64_t count)
{
    return load_part(CPU_WORDS, (const char *)word_in(tile, line, at), count);
}

/* Whether TERM_SHORTCUT applies to a chunk. */
GRED_INLINE bool is_ordinary(params p, const struct cpu_chunk *chunk, bool needs_max)
{
    mask unusual = splat_word(0);

    for (int64_t lane = 0; needs_max && lane < chunk->x.lanes; lane += LANES)
        unusual |= (magnitude(load((const scalar *)chunk->maxima + lane)) == infinity()) &
                   first_lanes(chunk->x.lanes - lane);
    return p->temperature == 1 && !any_lane(unusual);
}

/* One row's factors in every lane, and those of LANES rows from `first` on. */
GRED_INLINE factors factors_of_row(struct cpu_panel panel, int64_t row)
{
    return factors_of(splat(((const scalar *)(void *)panel.data)[row]),
                      splat(((const scalar *)(void *)(panel.data + panel.pitch))[row]));
}

GRED_INLINE factors factors_of_rows(struct cpu_panel panel, int64_t first)
{
    state both = get_state(panel, first, 2);

    return factors_of(both.field[0], both.field[1]);
}

/*
 * A fold needs only its name here. The most used ones are also given
 *   SOURCES                the narrower floats that they read, each with a copy of their kernel
 *   any SHORTCUT, SEARCH   a quicker way to the same bits, from shortcuts.h
 *   IDEMPOTENT             1 if an element may as well enter twice
 * MERGES_ONLY marks one that no element ever enters. A row operator needs its name, and may have
 * a TERM_SHORTCUT.
 */
#define IF_NARROW(sources) (WORD_BITS == 32 ? (sources) : 0)

/* clang-format off */
#define FOLD sum
#define SOURCES IF_NARROW(FLOAT_SOURCES)
#include "kernels/cpu/simd/fold_kernels.inc"

#include "kernels/cpu/simd/shortcuts.h"

#define FOLD counted_sum
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD extremum
#define SOURCES IF_NARROW(FLOAT_SOURCES)
#define SHORTCUT extremum_of_eight
#define TILE_SHORTCUT extremes_of_lines
#define SEARCH search_extremes
#define IDEMPOTENT 1
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD row_max
#define SHORTCUT row_max_of_eight
#define ROWS_SHORTCUT row_max_of_rows
#define IDEMPOTENT 1
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD split_sum
#define BLOCK_SHORTCUT split_sum_of_block
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD entropy_sum
#define MERGES_ONLY
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD target_sum
#define MERGES_ONLY
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD exp_sum
#define MERGES_ONLY
#include "kernels/cpu/simd/fold_kernels.inc"

#if WORD_BITS == 64
#define FOLD moments
#define SHORTCUT moments_of_eight
#define BLOCK_SHORTCUT moments_of_block
#define SOURCES FLOAT_SOURCES
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD wide_moments
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD abs_sum
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD square_sum
#define SHORTCUT square_sum_of_eight
#ifdef HAS_SQUARES_OF_HALVES
#define RUN_SHORTCUT squares_of_halves
#endif
#define SOURCES FLOAT_SOURCES
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD power_sum
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD product
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD nonzero
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD int_sum
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD int_product
#include "kernels/cpu/simd/fold_kernels.inc"
#define FOLD int_extremum
#include "kernels/cpu/simd/fold_kernels.inc"
#endif

#include "kernels/cpu/simd/single_chunk.h"

#define ROW softmax
#define TERM_SHORTCUT exp_below_max
#include "kernels/cpu/simd/row_kernels.inc"
#define ROW log_softmax
#define TERM_SHORTCUT exp_below_max
#include "kernels/cpu/simd/row_kernels.inc"
#define ROW softmax_backward
#include "kernels/cpu/simd/row_kernels.inc"
#define ROW log_softmax_backward
#include "kernels/cpu/simd/row_kernels.inc"
/* clang-format on */

#define FOLD_ENTRY(name, ...) [GRED_FOLD_##name] = &name##_kernels,
#define ROW_ENTRY(name, ...) [GRED_ROW_##name] = &name##_kernels,

#if WORD_BITS == 32
#define TABLE CPU_TABLE(cpu_words32, VARIANT)
#define FOLDS GRED_NARROW_FOLDS
#else
#define TABLE CPU_TABLE(cpu_words64, VARIANT)
#define FOLDS GRED_FOLDS
#endif

const struct cpu_word_kernels TABLE = {
    .lanes = LANES,
    .folds = {FOLDS(FOLD_ENTRY)},
    .rows = {GRED_ROW_OPERATORS(ROW_ENTRY)},
    .replace_nan = replace_nan,
    .transpose_to_long = transpose_to_long,
    .transpose_to_short = transpose_to_short,
};
