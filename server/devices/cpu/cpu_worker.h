/*
 * A thread that runs slices on the CPU.
 *
 * Most slices are cut to take a fraction of a millisecond. One that takes longer pauses several
 * times a millisecond, and the worker then runs the short slices of anyone whose turn it is. Those
 * may pause in their turn, so a worker has a few levels, each with its own scratch memory.
 * Slices that share a read run, and pause, as one.
 */
#ifndef GRED_CPU_WORKER_H
#define GRED_CPU_WORKER_H

#include "server/devices/cpu/cpu_device.h"

#define WORKER_LEVELS 3
#define WORKER_SCRATCH_BYTES ((int64_t)WORKER_LEVELS * CPU_SCRATCH_BYTES)

struct cpu_worker {
    struct cpu_device *cpu;
    uv_thread_t thread;
    char *scratch;
};

/* The thread's function, given its cpu_worker. It returns when the device's queue is closed. */
void cpu_work(void *argument);

/* For any thread. `pause` may be NULL. */
void cpu_run_claim(const struct cpu_device *cpu, const struct claim *claim, void *scratch,
                   struct cpu_pause *pause);

#endif
