/* The fast paths of the fold sum; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_SUM_H
#define GRED_CPU_FAST_SUM_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES (WORD_BITS == 32 ? FLOAT_SOURCES : 0)

#endif
