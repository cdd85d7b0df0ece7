/* The table of all kernels for the instruction set VARIANT and words of WORD_BITS. */
#include "kernels/cpu/simd/filling.h"
#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/threshold.h"
#include "kernels/cpu/simd/transpose.h"

#if WORD_BITS == 32
#define TABLE CPU_TABLE(cpu_words32, VARIANT)
#define FOLDS GRED_NARROW_FOLDS
#else
#define TABLE CPU_TABLE(cpu_words64, VARIANT)
#define FOLDS GRED_FOLDS
#endif

#define DECLARE_FOLD(name, ...) extern const struct cpu_fold_kernels CPU_FOLD_TABLE(name);
#define DECLARE_ROW(name, ...) extern const struct cpu_row_kernels CPU_ROW_TABLE(name);
FOLDS(DECLARE_FOLD)
GRED_ROW_OPERATORS(DECLARE_ROW)
extern const struct cpu_pair_kernels CPU_WIDTH_TABLE(cpu_pairs);

#define FOLD_ENTRY(name, ...) [GRED_FOLD_##name] = &CPU_FOLD_TABLE(name),
#define ROW_ENTRY(name, ...) [GRED_ROW_##name] = &CPU_ROW_TABLE(name),

const struct cpu_word_kernels TABLE = {
    .lanes = LANES,
    .folds = {FOLDS(FOLD_ENTRY)},
    .rows = {GRED_ROW_OPERATORS(ROW_ENTRY)},
    .replace_nan = replace_nan,
    .fill = fill,
    .are_finite = are_finite,
    .transpose_to_long = transpose_to_long,
    .transpose_to_short = transpose_to_short,
    .find_passing = find_passing,
    .pairs = &CPU_WIDTH_TABLE(cpu_pairs),
};
