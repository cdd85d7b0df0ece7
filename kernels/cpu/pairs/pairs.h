/*
 * The operators that sum pairs. kernels/math/pairs.h has their order of additions.
 *
 *   blocks.c       reads one block of several lines, and adds up the sums of the blocks
 *   rows.c         runs vecdot, squared-distance and cosine
 *   columns.c      does that where neighbouring rows lie side by side
 *   contrasts.c    runs kl and compare, which have an order of their own, and need nothing here
 *   search*.c      search; see search.h
 */
#ifndef GRED_CPU_PAIRS_H
#define GRED_CPU_PAIRS_H

#include <math.h>

#include "kernels/cpu/run.h"
#include "kernels/cpu/simd/pairs/kernels.h"
#include "kernels/math/pairs.h"

/*
 * How a pass sums its pairs. Those of 8-bit integers go through the f32 kernels too, in blocks that
 * are too short for any rounding. The blocks are then added in f64.
 */
struct cpu_arithmetic {
    const struct cpu_pair_kernels *kernels;
    int number, word; /* of the kernels: GRED_F32 or GRED_F64, and its size */
    int64_t block;
    bool is_exact;
};

struct cpu_arithmetic cpu_arithmetic_of(const struct cpu_variant *variant,
                                        const struct gred_pass *pass);

/* ---- Lines ---- */

/* Lines of an operand, with all strides in bytes. */
struct cpu_strided {
    const char *data;
    int64_t pitch, step; /* from line to line, and along a line */
    int dtype, size;
};

/*
 * Some quads of such lines. Line i of them is number first + i / 4 + i % 4 * spacing. Lines that
 * are too few to fill the quads have the spacing 0, and so are each read four times.
 */
struct cpu_quads {
    int64_t first, count, spacing;
};

/* Moves on through `lines` lines, from quads that are all 0. Returns false after the last. */
bool cpu_next_quads(struct cpu_quads *quads, int64_t lines, int64_t most);

/* Whether the kernels can read lines of `length` elements where they lie. */
static inline bool cpu_lie_ready(const struct cpu_arithmetic *arithmetic,
                                 const struct cpu_strided *lines, int64_t length)
{
    return arithmetic->kernels->dtypes >> lines->dtype & 1 &&
           (lines->step == lines->size || length <= 1) &&
           (lines->dtype == arithmetic->number || length >= CPU_MOST_LANES);
}

/* The quads from their element `at` on, where they lie. */
static inline struct cpu_lines cpu_lines_at(const struct cpu_strided *lines, struct cpu_quads quads,
                                            int64_t at)
{
    return (struct cpu_lines){lines->data + quads.first * lines->pitch + at * lines->step,
                              lines->pitch, quads.spacing * lines->pitch, lines->dtype};
}

/* Copies `length` elements of each of them as words, without gaps. With `number` 0, as bytes. */
struct cpu_lines cpu_copy_lines(const struct cpu_run *run, int number, char *to,
                                const struct cpu_strided *lines, struct cpu_quads quads, int64_t at,
                                int64_t length);

/* ---- The sums of blocks ---- */

/* Adds up arrays of words, one array for each block, in the fixed order. */
struct cpu_totals {
    const struct cpu_arithmetic *arithmetic;
    int64_t count, blocks;
    char *bottom, *next; /* the latter is where the next block's array goes */
    int64_t pitch;
};

/* Takes the scratch memory for so many blocks. */
struct cpu_totals cpu_begin_totals(struct cpu_run *run, const struct cpu_arithmetic *arithmetic,
                                   int64_t count, int64_t blocks);
void cpu_add_block(struct cpu_totals *totals);

/* Returns the totals, which for exact pairs are f64. */
char *cpu_end_totals(struct cpu_totals *totals);

/* ---- columns.c ---- */

/* Sums `length` pairs of each row of the band, from the position `first` on, to a field each. */
struct cpu_panel cpu_sum_columns(struct cpu_run *run, const struct cpu_arithmetic *arithmetic,
                                 int64_t first, int64_t length);

/* Whether a pass has pairs to leave out, or NaN to replace. */
static inline bool cpu_leaves_out(const struct gred_work *work)
{
    return work->dtype[GRED_WHERE] || work->params.omit_nan || work->params.replace_nan;
}

#endif
