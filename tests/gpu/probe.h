/* The measurements of gpu-check that are not the benchmark's. Each returns 0 or an exit code. */
#ifndef GRED_TESTS_PROBE_H
#define GRED_TESTS_PROBE_H

#include "client/cli/bench/bench.h"
#include "client/cli/util/failure.h"
#include "server/devices/gpu/runtime.h"

/* Opens this process's own context on the first GPU. */
int probe_open_runtime(struct runtime *runtime, const char *name);

/* The same on the daemon's GPU. */
int probe_open_daemons_gpu(struct runtime *runtime, gred_client *client);

/* Turns what a vendor's call returned into an exit code. */
int probe_vendor_code(const struct runtime *runtime, int code, const char *call);
#define VENDOR_CALL(runtime, call, ...) \
    probe_vendor_code(runtime, (runtime)->call(__VA_ARGS__), #call)

/* Sums the f32 values of one buffer, on the GPU or not at all, into a shared one. */
int probe_sum(gred_client *client, gred_buffer *x, int64_t count, gred_buffer *total);

/* Fails unless two trials that have run, on the GPU and on the CPU, have the same bits. */
int probe_compare_outputs(const struct bench_trial *gpu, const struct bench_trial *cpu);

/* Prints the bytes per second of a sum of host data, and those of a pinned copy. */
int probe_transfer(gred_client *client, int64_t bytes);

/* Fills an exportable buffer through its handle, and has the daemon sum it. */
int probe_export(gred_client *client, int64_t bytes);

/*
 * Prints the seconds of each row of side_rows.c without and with its mask or weights. Fails unless
 * the results have the CPU's bits.
 */
int probe_sides(gred_client *client, int64_t bytes);

/* The same for some jobs without and with groups. */
int probe_groups(gred_client *client, int64_t bytes);

/* One member of a crowd; see crowd.py. */
int probe_jobs(gred_client *client, int64_t milliseconds);

#endif
