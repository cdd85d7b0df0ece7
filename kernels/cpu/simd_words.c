/* Every fold and row operator, for the instruction set VARIANT and words of WORD_BITS. */
#include "kernels/cpu/lanes.h"

#include "kernels/cpu/kernels.h"
#include "kernels/math/folds.h"
#include "kernels/math/row_operators.h"
#include "lib/util.h"

/* Enough for CPU_TILE_POSITIONS in groups of two. */
#define STACK_DEPTH 12

#define CACHE_LINE_WORDS (512 / WORD_BITS)

GRED_INLINE void prefetch(struct cpu_ahead ahead, int64_t line, int64_t at)
{
    __builtin_prefetch(
        (const void *)(ahead.first + (uintptr_t)(line * ahead.pitch + at * ahead.item)), 0, 2);
}

GRED_INLINE state get_state(struct cpu_panel panel, int64_t lane, int fields)
{
    state s = state_of(splat(0));

    UNROLL
    for (int f = 0; f < fields; f++)
        s.field[f] = load(panel.data + f * panel.pitch + lane * sizeof(scalar));
    return s;
}

GRED_INLINE void put_state(struct cpu_panel panel, int64_t lane, state s, int fields)
{
    UNROLL
    for (int f = 0; f < fields; f++)
        store(panel.data + f * panel.pitch + lane * sizeof(scalar), s.field[f]);
}

static void replace_nan(void *words, int64_t count, double value)
{
    for (int64_t at = 0; at < count; at += LANES) {
        real x = load((scalar *)words + at);

        store((scalar *)words + at, pick(is_nan(x), splat((scalar)value), x));
    }
}

GRED_INLINE int64_t line_count(const struct cpu_tile *tile)
{
    return tile->along ? tile->lanes : tile->count;
}

GRED_INLINE int64_t line_length(const struct cpu_tile *tile)
{
    return tile->along ? tile->count : tile->lanes;
}

GRED_INLINE scalar *word_in(const struct cpu_tile *tile, int64_t line, int64_t at)
{
    return (scalar *)tile->data + line * tile->pitch + at;
}

GRED_INLINE real load_from(const struct cpu_tile *tile, int64_t line, int64_t at, int64_t count)
{
    const scalar *from = word_in(tile, line, at);

    return count == LANES ? load(from) : load_first(from, count);
}

/* For the vector at `at` of `line`, the entries of an array that has one for each row. */
GRED_INLINE real per_lane(const struct cpu_chunk *chunk, const void *array, int64_t line,
                          int64_t at)
{
    const scalar *words = array;

    return chunk->x.along ? splat(words[line]) : load(words + at);
}

/* clang-format off */
#define FOLD sum
#include "kernels/cpu/fold_kernels.inc"
#define FOLD counted_sum
#include "kernels/cpu/fold_kernels.inc"
#define FOLD extremum
#include "kernels/cpu/fold_kernels.inc"
#define FOLD peak
#include "kernels/cpu/fold_kernels.inc"
#define FOLD split_sum
#include "kernels/cpu/fold_kernels.inc"
#define FOLD exp_sum
#include "kernels/cpu/fold_kernels.inc"

#if WORD_BITS == 64
#define FOLD moments
#include "kernels/cpu/fold_kernels.inc"
#define FOLD wide_moments
#include "kernels/cpu/fold_kernels.inc"
#define FOLD abs_sum
#include "kernels/cpu/fold_kernels.inc"
#define FOLD square_sum
#include "kernels/cpu/fold_kernels.inc"
#define FOLD power_sum
#include "kernels/cpu/fold_kernels.inc"
#define FOLD product
#include "kernels/cpu/fold_kernels.inc"
#define FOLD nonzero
#include "kernels/cpu/fold_kernels.inc"
#define FOLD int_sum
#include "kernels/cpu/fold_kernels.inc"
#define FOLD int_product
#include "kernels/cpu/fold_kernels.inc"
#define FOLD int_extremum
#include "kernels/cpu/fold_kernels.inc"
#endif

#define ROW softmax
#include "kernels/cpu/row_kernels.inc"
#define ROW log_softmax
#include "kernels/cpu/row_kernels.inc"
#define ROW softmax_backward
#include "kernels/cpu/row_kernels.inc"
#define ROW log_softmax_backward
#include "kernels/cpu/row_kernels.inc"
/* clang-format on */

#define FOLD_ENTRY(name, ...)                                                          \
    [GRED_FOLD_##name] = {name##_fold_kernel, name##_merge_kernel, name##_tidy_kernel, \
                          name##_finish_kernel},
#define ROW_ENTRY(name, ...)                                                             \
    [GRED_ROW_##name] = {name##_terms_kernel, name##_seal_kernel, name##_factors_kernel, \
                         name##_output_kernel},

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
};
