/* The bins of a histogram as text: their edges, and on a terminal their bars. */
#ifndef CLI_BINS_H
#define CLI_BINS_H

#include <stdbool.h>
#include <stdio.h>

#include "client/cli/util/number_text.h"
#include "client/cli/util/text.h"

struct bin {
    struct number_text from, to;
};

/*
 * The edges are rounded to so many digits, unless that is 0. The three bins past the last edge are
 * the outliers: from -inf, to inf, and NaN.
 */
struct bin bin_at(const gred_tensor *edges, int64_t number, int digits);

struct bars {
    size_t columns;  /* of the terminal */
    int digits;      /* that are enough to tell the edges apart */
    bool in_unicode; /* the user's locale has block characters */
    int64_t tallest; /* the caller finds it */
};

bool bars_may_use_unicode(void);

struct bars bars_for(const gred_tensor *edges, size_t columns);

/* Draws on a line of which `used` columns are taken. Only a count of 0 has no bar at all. */
void bars_draw(const struct bars *bars, int64_t count, size_t used, FILE *stream);

/* A character for each bin, between two rules. Only a count of 0 is blank. */
struct phrase bars_in_a_line(const int64_t *counts, int bins, bool in_unicode);

#endif
