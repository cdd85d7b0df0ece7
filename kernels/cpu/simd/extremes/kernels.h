/*
 * Kernels that find the greatest key of each row, in lanes as narrow as the elements themselves. A
 * key is a signed integer of that width. The keys are arranged so that the element wanted has the
 * greatest, whether that is a minimum, a maximum, or one that decides `any` or `all`.
 */
#ifndef GRED_CPU_EXTREME_KERNELS_H
#define GRED_CPU_EXTREME_KERNELS_H

#include "kernels/cpu/simd/kernels.h"

/* The longest vector of any variant. */
#define CPU_VECTOR_BYTES 64

/* The members hold bits of an element, or keys. */
struct cpu_keying {
    int64_t kept;     /* the bits that count */
    int64_t flipped;  /* those that are then inverted */
    int64_t enough;   /* any greater key counts as this one, so a row that reaches it is decided */
    bool is_flag;     /* the result is only whether it has been reached... */
    bool negates;     /* ...or whether it has not */
    int64_t infinity; /* if not 0, the elements are floats, and this has the bits of infinity */
    int64_t nan, key_of_nan;
};

/* What has been found in the rows so far. Both arrays are in scratch memory. */
struct cpu_extremes {
    void *keys;
    int32_t *places; /* the first position that has each key; NULL unless wanted, and if outer */
    int64_t earlier; /* how many positions came before the tile */
};

struct cpu_extreme_kernels {
    /*
     * Takes in a tile of elements. If its lines are shorter than a vector, it must be dense and
     * have two vectors in all, and an inner one must be the first. Returns whether every row is
     * decided.
     */
    bool (*find)(const struct cpu_keying *, const struct cpu_tile *, const struct cpu_extremes *,
                 void *scratch);

    /*
     * Writes the results contiguously, as elements or as bool. It returns false if one is a zero
     * whose sign depends on which zero came first.
     */
    bool (*decode)(const struct cpu_keying *, const void *keys, void *to, int64_t count);
};

#endif
