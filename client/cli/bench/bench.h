/*
 * The benchmark. `gpureduce bench` prints its table; tests/bench adds peers and sweeps to it.
 *
 *   rows.c       the shapes
 *   operands.c   masks, weights, lists and second inputs, for the rows that have them
 *   trial.c      buffers, seeded data, and the time of one row
 *   check.c      a row's result against plain arithmetic in f64
 *   pairs.c      the same for the rows with two inputs
 *   floor.c      how fast the memory is
 *   table.c      runs the rows and reports
 */
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include <gpureduce.h>
#include <stdbool.h>

#define BENCH_MAX_PEERS 8

/* The inputs repeat after this many elements: a prime, so that rows differ from each other. */
#define BENCH_PERIOD 262139

/* ---- Rows ---- */

/* A row-major problem in f16, bf16 or f32. */
struct bench_row {
    const char *name;
    gred_op op;
    gred_dtype dtype;
    int64_t shape[GRED_MAX_RANK]; /* ends at the first 0 */
    const char *axes;             /* a digit for each reduced one */
};

extern const struct bench_row bench_rows[];
extern const int bench_row_count;

/* A row with further operands. It has no peers, and runs only if it is named. */
struct bench_extra_row {
    struct bench_row row;
    const char *where, *weights; /* a digit for each axis along which they vary, or NULL */
    bool has_temperatures;
    int groups;     /* that labels name */
    int segment;    /* the length of the groups that offsets make */
    int levels;     /* quantiles or bins */
    const char *y;  /* as for `where`; it has the type of x */
    int queries, k; /* of a search; the queries are f32 */
    gred_metric metric;
};

extern const struct bench_extra_row bench_extra_rows[];
extern const int bench_extra_row_count;

/* The input, without memory. */
gred_tensor bench_input(const struct bench_row *row);
int64_t bench_input_bytes(const struct bench_row *row);
bool bench_reduces(const struct bench_row *row, int axis);

/* The number of elements that go into one result. */
int64_t bench_row_length(const struct bench_row *row);

/* Grows or shrinks the shape until the input has one to two times `bytes`. */
void bench_row_resize(struct bench_row *row, int64_t bytes);

/* ---- The table ---- */

/* In bytes per second; a copy counts what it reads and what it writes. */
struct bench_rates {
    double read, copy;
};

struct bench;

struct bench_peer {
    const char *name;
    /* The best of `repeats` runs in seconds; NaN if the peer has no such operator. */
    double (*time)(const struct bench_peer *, const struct bench *, const struct bench_row *,
                   int repeats);
    void *context;
};

struct bench {
    gred_client *client;
    gred_device device; /* AUTO is the GPU if the daemon has one */
    int repeats;        /* the best of so many runs counts; 0 for the usual number */
    int64_t bytes;      /* of each input, roughly; 0 for the shapes as listed */
    char *const *names; /* of the rows to run; all if there are none */
    int name_count, peer_count;
    const struct bench_peer *peers;
    struct bench_rates gpu_rates; /* which a client cannot measure; without them, no floor */
    bool json, with_extra_rows;
    bool by_medians; /* rather than by the best times */

    /* Set by bench_open(). */
    int threads;
    gred_dtype filled_with, dy_filled_with;
    char machine[128];
    int64_t capacity, out_capacity;
    gred_buffer *x, *dy, *out, *operands;
};

/* Runs, checks and prints the rows. Returns 0 or an exit code, as failure.h says. */
int bench_table(struct bench *bench);

/* Copies the wanted rows, resized, into room for all that `bench` allows. */
int bench_choose_rows(const struct bench *bench, struct bench_row *rows, int *count);

/* ---- Trials ---- */

/* Settles the device, and allocates buffers for inputs of up to `capacity` bytes. */
int bench_open(struct bench *bench, int64_t capacity);
void bench_close(struct bench *bench);

/* A row, ready to run. It points into itself. */
struct bench_trial {
    const struct bench *bench;
    const struct bench_row *row;
    gred_tensor x, dy, out; /* dy is also y */
    gred_job job;
    uint64_t workspace_bytes;
    gred_tensor where, weights, temperatures, list, queries, indices;
    uint64_t operand_bytes;
};

/* Gives the trial's job the operands that `extra` describes. */
int bench_add_operands(struct bench *bench, const struct bench_extra_row *extra,
                       struct bench_trial *trial);

/* Entry `number` of the mask, weights, temperatures, list or queries of a trial. */
double bench_operand_value(const struct bench_trial *trial, const gred_tensor *operand,
                           int64_t number);

int bench_prepare(struct bench *bench, const struct bench_row *row, struct bench_trial *trial);

/* The same with the operands of `extra`, which may be NULL, whatever the row's name is. */
int bench_prepare_extra(struct bench *bench, const struct bench_row *row,
                        const struct bench_extra_row *extra, struct bench_trial *trial);

int bench_run(const struct bench_trial *trial);

/* Lowers *seconds to the best of `repeats` round trips, after one that warms up. */
int bench_time(struct bench_trial *trial, int repeats, double *seconds);

/* The same for anything else that returns 0 or an exit code. */
int bench_best_time(int (*run)(void *), void *context, int repeats, double *seconds);

/* Also sorts the values. */
double bench_median(double *values, size_t count);

/* The bits of element `index` of x or, if `gradient`, of dy. */
uint32_t bench_input_bits(gred_dtype dtype, bool gradient, int64_t index);

/* Fails unless a sample of the results of a trial that has run is right. */
int bench_check(const struct bench_trial *trial);

/* ---- For the checks ---- */

struct bench_expectation {
    double value, magnitude; /* the latter is of what went into it */
};

/* Of an element in f16, bf16, f32 or i64. */
double bench_decode(gred_dtype dtype, uint64_t bits);

/* Element `index` of the output or the indices. */
int bench_read(const struct bench_trial *trial, const gred_tensor *output, int64_t index,
               double *found);

/* The error that f32 arithmetic may make. */
double bench_tolerance(struct bench_expectation expected);

/* Fails unless element `index` of the output is near enough. */
int bench_compare(const struct bench_trial *trial, int64_t index,
                  struct bench_expectation expected);

/* The element of x that `number` names among the reduced axes, or among the others. */
int64_t bench_offset_of(const struct bench_trial *trial, bool reduced, int64_t number);

/* The element of an operand that broadcasts which goes with element `index` of x. */
int64_t bench_offset_beside(const struct bench_trial *trial, const gred_tensor *operand,
                            int64_t index);

/* These check one result of a job with a y, and all those of one query. */
int bench_check_pair(const struct bench_trial *trial, int64_t row);
int bench_check_query(const struct bench_trial *trial, int64_t query);

/* ---- The memory floor ---- */

/* Raises *rates to what the daemon's number of threads reach on the open shared buffers. */
int bench_host_rates(const struct bench *bench, struct bench_rates *rates);

/* The bytes that a trial must move. A softmax row over 1 MiB counts as read twice. */
struct bench_traffic {
    double read, read_again, written;
};

struct bench_traffic bench_traffic(const struct bench_trial *trial);
double bench_floor_seconds(struct bench_traffic traffic, struct bench_rates rates);

#endif
