/*
 * A search in windows, each of which is a range of the queries on a range of the table's rows.
 *
 * A score does not depend on the other rows or queries, and the order of the results is total. So
 * the best k of the windows' best k are those of one piece, and the library merges them itself.
 */
#ifndef GRED_SEARCH_WINDOWS_H
#define GRED_SEARCH_WINDOWS_H

#include "client/library/flights.h"

/* Numbers along the two axes that can be cut. */
enum { GRED_OF_QUERIES, GRED_OF_ROWS, GRED_SEARCH_AXES };

struct gred_search_tiling {
    const gred_job *job;
    const struct gred_problem *problem;
    bool copied[GRED_SLOTS];
    int64_t shape[GRED_SEARCH_AXES], steps[GRED_SEARCH_AXES];
};

/* As gred_tiling_make(). The tiling points to the job and the problem. */
void gred_search_tiling_make(struct gred_search_tiling *tiling, const gred_job *job,
                             const struct gred_problem *problem, const bool copied[GRED_SLOTS],
                             int64_t window_bytes);

static inline bool gred_search_is_cut(const struct gred_search_tiling *tiling)
{
    return memcmp(tiling->steps, tiling->shape, sizeof tiling->steps) != 0;
}

static inline uint64_t gred_search_scores(const struct gred_search_tiling *tiling)
{
    return (uint64_t)(tiling->shape[GRED_OF_QUERIES] * tiling->shape[GRED_OF_ROWS]);
}

/* Runs all the windows. If it fails, abandon the flights. */
gred_status gred_search_in_windows(struct gred_flights *flights,
                                   const struct gred_search_tiling *tiling);

#endif
