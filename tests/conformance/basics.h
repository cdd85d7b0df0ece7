/* What every file of the suite uses: seeded random numbers, and memory that is there or fatal. */
#ifndef CONFORMANCE_BASICS_H
#define CONFORMANCE_BASICS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline void *needed(void *memory)
{
    if (!memory) {
        fputs("conformance: out of memory\n", stderr);
        exit(EX_OSERR);
    }
    return memory;
}

/* Aligned to a cache line, so that a case is misaligned in the same way in every run. */
static inline void *allocate(int64_t bytes)
{
    return needed(aligned_alloc(64, (size_t)(bytes / 64 + 1) * 64));
}

/*
 * SplitMix64. C leaves the order of arguments, operands and initialisers open, so no expression
 * may draw twice: the cases, and with them the golden hashes, would depend on the compiler.
 */
struct random {
    uint64_t state;
};

static inline uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint64_t random_bits(struct random *random)
{
    return mix(random->state += 0x9e3779b97f4a7c15);
}

static inline int64_t random_below(struct random *random, int64_t limit)
{
    return (int64_t)(random_bits(random) % (uint64_t)limit);
}

/* Both ends are included. */
static inline int64_t random_between(struct random *random, int64_t low, int64_t high)
{
    return low + random_below(random, high - low + 1);
}

static inline bool one_in(struct random *random, int64_t odds)
{
    return random_below(random, odds) == 0;
}

/* In [0, 1). */
static inline double random_uniform(struct random *random)
{
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

/* Bell-shaped with a spread near 1: the sum of three uniform numbers, which needs no libm. */
static inline double random_bell(struct random *random)
{
    uint64_t bits = random_bits(random), third = 0x1fffff;
    uint64_t sum = (bits & third) + (bits >> 21 & third) + (bits >> 42 & third);

    return ((double)sum - 1.5 * (double)third) / (0.5 * (double)third);
}

#define PICK(random, array) ((array)[random_below(random, COUNT(array))])

static inline void random_order(struct random *random, int count, int *order)
{
    for (int i = 0; i < count; i++) {
        int other = (int)random_below(random, i + 1);

        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

#endif
