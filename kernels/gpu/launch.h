/* What a launch tells a kernel. Shared by the host and the GPU source. */
#ifndef GRED_GPU_LAUNCH_H
#define GRED_GPU_LAUNCH_H

#include "lib/work.h"

#define GPU_KERNEL_NAME "gred_kernel"

/* How a kernel finds a position (ADDRESSING) or a row (KEPT). */
#define GPU_FLAT 0    /* one dimension */
#define GPU_NESTED 1  /* two; of reduced ones, the inner has a span that is a power of two */
#define GPU_GENERAL 2 /* gred_locate() */
#define GPU_DIGITS 3  /* only for a mask or weights: two digits of an axis that is flat in x */

/* Where a mask or weights have the stride 0: among a thread's rows, and in the innermost reduced
 * dimension. */
#define GPU_REPEATS_ACROSS_ROWS 1
#define GPU_REPEATS_ALONG_RUNS 2

/* What a kernel may assume of the elements along a row, and so how it moves them. */
#define GPU_STRIDED 0    /* nothing: it moves packets where it finds that it can */
#define GPU_CONTIGUOUS 1 /* they are neighbours in memory */
#define GPU_PACKED 2     /* and so are the rows; see packed_rows.hpp */

/* A select kernel has room for this many winners for each thread that shares a row. */
#define GPU_LIST_PER_THREAD 4

/* The threads in a block of a pass that goes along one list, or one run of bytes. */
#define GPU_LINE_BLOCK 256

/* The phases of a COPY pass. */
#define GPU_COPY_BYTES 0
#define GPU_COPY_ZEROS 1

/* One slice of one job. Slices of any jobs that use the same kernel can share a launch. */
struct gpu_entry {
    uint32_t first_block; /* of the launch */
    uint32_t row_blocks, chunks;
    uint32_t chunks_vary_fastest; /* so that neighbouring blocks read neighbouring memory */
    int64_t first_row, end_row, first_chunk;
    uint64_t address[GRED_SLOTS]; /* of row 0, position 0 */
    struct gred_work work;
};

/* The kernel's argument. A single slice travels in it, which spares the host an upload. */
struct gpu_launch {
    uint64_t table; /* the address of `count` entries, or 0 */
    uint64_t count;
    struct gpu_entry single;
};

#endif
