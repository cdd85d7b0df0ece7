/* Rows like the benchmark's whose input has a side: a mask, or weights. */
#ifndef GRED_TESTS_SIDE_ROWS_H
#define GRED_TESTS_SIDE_ROWS_H

#include "client/cli/bench/bench.h"

struct side_row {
    struct bench_row row;
    gred_dtype side;       /* bool for a mask, f32 for weights, and 0 for neither */
    const char *side_axes; /* a digit for each axis along which it is not broadcast */
};

extern const struct side_row side_rows[];
extern const int side_row_count;

/* Describes the row's side in `tensor`, without memory, and gives it to the job. */
void side_row_attach(const struct side_row *row, gred_tensor *tensor, gred_job *job);

#endif
