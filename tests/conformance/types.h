/* The element types, and conversions written from their definitions. */
#ifndef CONFORMANCE_TYPES_H
#define CONFORMANCE_TYPES_H

#include "basics.h"
#include "gpureduce/types.h"

#define LAST_OUTPUT_TYPE GRED_BOOL
#define LAST_INPUT_TYPE GRED_F8E5M2

struct type {
    const char *name;
    int bytes;
    int exponent_bits, fraction_bits; /* 0 for an integer */
    int64_t lowest, highest;          /* of an integer */
};

extern const struct type types[GRED_COMPARISON_STATE + 1];

static inline bool is_integer(gred_dtype dtype)
{
    return types[dtype].exponent_bits == 0;
}

static inline bool is_state(gred_dtype dtype)
{
    return dtype == GRED_STATE || dtype == GRED_SUMMARY_STATE || dtype == GRED_COMPARISON_STATE;
}

/* These types are only read, by a few operators. Nothing here encodes them. */
static inline bool is_limited(gred_dtype dtype)
{
    return dtype >= GRED_U64 && dtype <= GRED_F4E2M1;
}

/* The exponent of a float type's least normal number. */
int least_exponent(gred_dtype dtype);

uint64_t load_bits(gred_dtype dtype, const void *from);
void store_bits(gred_dtype dtype, void *to, uint64_t bits);

/* Exact for every type. */
long double decode(gred_dtype dtype, uint64_t bits);

/* Each rounds once, as an output does. They use no long double, so generators may call them. */
uint64_t encode_real(gred_dtype dtype, double value, gred_round round);
uint64_t encode_integer(gred_dtype dtype, int64_t value);

/* The bits of the greatest finite value. */
uint64_t greatest_bits(gred_dtype dtype);

#endif
