/* Whether views share bytes. Exact, so that interleaved views of one buffer are allowed. */
#ifndef GRED_OVERLAP_H
#define GRED_OVERLAP_H

#include "lib/view.h"

/* The question is NP-hard, so the search has a budget; only contrived strides use it up. */
enum gred_overlap { GRED_DISJOINT, GRED_OVERLAPS, GRED_TOO_TANGLED };

/* `distance` is the address of b's element 0 less that of a's. */
enum gred_overlap gred_views_overlap(const struct gred_view *a, const struct gred_view *b,
                                     int64_t distance);

enum gred_overlap gred_view_overlaps_itself(const struct gred_view *view);

/* Whether each element of `a` would lie exactly on its counterpart in `b`. */
bool gred_views_coincide(const struct gred_view *a, const struct gred_view *b);

#endif
