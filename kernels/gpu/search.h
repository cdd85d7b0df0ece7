/*
 * What the planner and the kernel of a search agree on. Shared by the host and the GPU source.
 *
 * A block scores one chunk of the table's rows against up to GPU_MANY_QUERIES queries. For each
 * query, and each chunk of one slice, the workspace has a shortlist:
 *
 *   GRED_OUT      its k best candidates, in order. A SELECT pass merges these at the end.
 *   GRED_PER_ROW  room for finds that have not been sorted yet, and then for the sums that wait
 *                 for their partners, if a row has several blocks of pairs.
 *
 * All slices of a pass use the same shortlists. They may run in any order, but only one at a time.
 * Candidates hold every kind of score as an f64, which is exact.
 */
#ifndef GRED_GPU_TABLE_SEARCH_H
#define GRED_GPU_TABLE_SEARCH_H

#define GPU_SEARCH_BLOCK 256

/* There are two kernels, with this many seats for queries. */
#define GPU_FEW_QUERIES 16
#define GPU_MANY_QUERIES 64

/* So many neighbouring seats make a bench, whose queries must have the same metric. */
#define GPU_BENCH(seats) ((seats) == GPU_FEW_QUERIES ? 4 : 8)

/* The most rows that a block scores at once, and the most candidates that it can sort. */
#define GPU_SEARCH_TILE 64
#define GPU_SEARCH_SORTED 2048

/* The bytes for one level of waiting sums: x y and x x of each row of a tile. */
#define GPU_WAITING_BYTES (GPU_SEARCH_TILE * 16)

/* The members of work.own. */
enum {
    GPU_SEARCH_FINDS,         /* how many a shortlist has room for */
    GPU_SEARCH_ROOM_BYTES,    /* from one list's part of GRED_PER_ROW to the next */
    GPU_SEARCH_ROUNDS_TO_F32, /* whether scores are ranked as f32 */

    /* These two are set at the launch. */
    GPU_SEARCH_FIRST_SEAT, /* which is not 0 only where several jobs share it */
    GPU_SEARCH_RESUMES     /* whether an earlier slice has written the shortlists */
};

#endif
