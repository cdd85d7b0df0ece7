/* The parts of the benchmark. */
#ifndef GRED_BENCH_H
#define GRED_BENCH_H

#include <stdbool.h>
#include <stdio.h>

#include "gpureduce.h"

/* One line of shapes.tsv. */
struct row {
    char name[64], op_name[32], dtype_name[16], axes_text[32];
    gred_op op;
    gred_dtype dtype;
    int rank;
    int64_t shape[GRED_MAX_RANK];
    int axis_count;
    int32_t axes[GRED_MAX_RANK];
};

/* Reads the next row; false at the end. Exits on a line that makes no sense. */
bool row_read(FILE *file, struct row *row);

/* Grows or shrinks the shape until the input has one to two times `bytes`. */
void row_resize(struct row *row, int64_t bytes);

/* The least time of `repeats` runs, in seconds, after one that warms up. */
double best_time(void (*run)(void *), void *context, int repeats);

/* In bytes per second; a copy counts what it reads and what it writes. */
struct rates {
    double read, copy;
};

/* Between two areas of `bytes`, on `threads` threads. */
struct rates host_rates(char *from, char *to, int64_t bytes, int threads, int repeats);

/* Of a copy within the first GPU of `runtime_name`, which stands for the read rate too. */
struct rates gpu_rates(const char *runtime_name, int64_t bytes, int repeats);

#endif
