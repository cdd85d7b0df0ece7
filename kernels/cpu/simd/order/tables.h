/* The SIMD kernels for quantiles and histograms. They may read CPU_SLACK bytes past any array. */
#ifndef GRED_CPU_ORDER_KERNELS_H
#define GRED_CPU_ORDER_KERNELS_H

#include "kernels/cpu/simd/kernels.h"
#include "kernels/math/bins.h"

/* Keys are words, as kernels/math/order_keys.h makes them. A single one travels as an int64_t. */
struct cpu_key_range {
    int64_t low, high; /* both included */
};

struct cpu_survey {
    struct cpu_key_range range;
    int64_t tops; /* how many have TOP_KEY */
};

/* How many keys lie below a range, up to its low end, and up to its high end. */
struct cpu_sifted {
    int64_t below, up_to_low, up_to_high;
};

struct cpu_key_kernels {
    int64_t top_key;

    void (*load)(void *keys, int dtype, const void *from, int64_t stride, int64_t count,
                 bool zeroes_nans);
    /* Gives TOP_KEY to what a mask of the tile's shape leaves out, and counts that for each row. */
    void (*leave_out)(const struct cpu_tile *keys, const uint8_t *mask, int64_t *absent);
    void (*interpolate)(double *results, int dtype, const void *lower, const void *upper,
                        const double *fractions, int64_t count);

    /* Sorts each row of an outer tile, whose lines are whole vectors, and counts its tops. */
    void (*sort_columns)(const struct cpu_tile *keys, int64_t *tops);

    struct cpu_survey (*survey)(const void *keys, int64_t count);
    /* Finds the keys at ascending ranks. It overwrites `keys`, and as many in `spare`. */
    void (*select)(void *keys, void *spare, int64_t count, struct cpu_key_range range,
                   const int64_t *ranks, int64_t *found, int wanted);

    /* Copies the keys, with those above the pivot last. Returns the number of the others. */
    int64_t (*split)(void *to, const void *keys, int64_t count, int64_t pivot);
    /* Copies the keys that lie strictly inside the range, and returns their number. */
    int64_t (*sift)(void *to, const void *keys, int64_t count, struct cpu_key_range range,
                    struct cpu_sifted *counts);
    /* Raises bins[(key - low) >> shift] for each key. */
    void (*tally)(uint32_t *bins, const void *keys, int64_t count, int64_t low, int shift);
};

/* The cells of a guide, for each bin. */
#define CPU_GUIDE_CELLS 2

struct cpu_edges {
    struct bin_scale scale;
    const double *values;
    bool are_equal;

    /*
     * Otherwise a value is looked for among `span` edges, from the one that the guide gives for its
     * cell. Cells are equal in width, or else in the logarithm. Without a guide, all are searched.
     */
    int32_t *guide;
    struct bin_scale cells;
    bool is_logarithmic;
    int32_t span;
};

struct cpu_bin_kernels {
    /* Gets the scale and the values, and room for a guide or NULL. It sets the rest. */
    void (*prepare)(struct cpu_edges *);
    /* Writes the bin of each value. `mask` may be NULL. It may write a vector too many. */
    void (*find)(int32_t *bins, const struct cpu_edges *, const double *values, const uint8_t *mask,
                 int64_t count);
};

struct cpu_order_tables {
    const char *name;
    const struct cpu_key_kernels *narrow, *wide;
    const struct cpu_bin_kernels *bins;
};

const struct cpu_order_tables *cpu_order_tables_of(const struct cpu_variant *variant);

#endif
