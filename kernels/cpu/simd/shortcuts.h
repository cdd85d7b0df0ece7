/*
 * Includes the fast paths of the fold FOLD. A fold needs nothing in this folder. One that is used
 * much may have a file fast/NAME.h, which the build passes as FAST_PATHS, and which defines any of
 * these:
 *
 *   SOURCES       the narrower floats that it reads in place, each with a copy of the kernel
 *   NEUTRAL       an element that enters as the identity, to fill up a block for the paths below
 *   IDEMPOTENT    1 if an element may enter twice, so that the last loads of a row can overlap
 *
 * It may also name functions that get the same bits as enter and merge would, but sooner. Each
 * returns false where it does not apply, and the general code then runs.
 *
 *   FAST_EIGHT    folds eight vectors lane by lane; x[i] has the index `index + i * step`
 *   FAST_CHOSEN   the same for only the chosen lanes of each
 *   FAST_BLOCK    folds the lanes of each of LANES vectors, those of x[i] into lane i
 *   FAST_CHOSEN_BLOCK  the same for the lanes that bits[i] has; x[i] begins at lane i of `index`
 *   FAST_RUN      folds MOST_BLOCKS_TO_A_PUSH blocks of LANES rows, row i into lane i
 *   FAST_ROWS     folds each of LANES rows of words into a vector v[i], whose lanes remain to merge
 *   FAST_SEARCH   finds where in each row the eight vectors begin that decide its fold
 *   FAST_TILE     folds a whole outer tile
 */
#ifndef GRED_CPU_SHORTCUTS_H
#define GRED_CPU_SHORTCUTS_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#ifdef FAST_PATHS
#include FAST_PATHS
#endif

#ifndef SOURCES
#define SOURCES 0
#endif

#ifndef IDEMPOTENT
#define IDEMPOTENT 0
#endif

/* Only a fold that can keep up with memory is worth more unrolled code. */
#ifdef NEUTRAL
enum { IS_MEMORY_BOUND = true };
#else
enum { IS_MEMORY_BOUND = FIELDS == 1 || SOURCES != 0 };
#endif

/* Completes the states that a tile's kernel has written. */
GRED_INLINE void clear_carries(struct cpu_panel states, int64_t lanes)
{
    if ((int)FIELDS < ALL_FIELDS)
        memset(states.data + FIELDS * states.pitch, 0, (size_t)lanes * sizeof(scalar));
}

#endif
