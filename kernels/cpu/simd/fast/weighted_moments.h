/* The fast paths of the fold weighted_moments; ../shortcuts.h says what each is. */
#ifndef GRED_CPU_FAST_WEIGHTED_MOMENTS_H
#define GRED_CPU_FAST_WEIGHTED_MOMENTS_H

#include "kernels/cpu/simd/fold_tree.h"
#include "kernels/cpu/simd/walking.h"

#define SOURCES FLOAT_SOURCES

#endif
