/* cmocka, with the headers that it wants first, and seeded random numbers. */
#ifndef GRED_UNIT_H
#define GRED_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* From `low` to `high`, both included. Unseeded, lrand48() gives the same sequence on each run. */
static inline int64_t random_in(int64_t low, int64_t high)
{
    if (high < low)
        abort();
    return low + (lrand48() >> 4) % (high - low + 1);
}

static inline void assert_mentions(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("'%s' does not mention '%s'", text, words);
}

#endif
