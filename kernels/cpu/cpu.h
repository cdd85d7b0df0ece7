/* Runs plans on the host. The caller brings the threads and all the memory. */
#ifndef GRED_CPU_H
#define GRED_CPU_H

#include "kernels/cpu/simd/kernels.h"
#include "lib/plan.h"

/* The scratch memory that one thread needs, aligned to 64. Most jobs touch little of it. */
#define CPU_SCRATCH_BYTES (16 << 20)

/* An element of a job that goes at about the speed of memory. It has the weight 1. */
#define CPU_PLAIN_NS 0.4

struct cpu_partitioner {
    struct gred_partitioner base;
    int threads;
    int64_t slice_elements; /* the most that a slice should take, if each has the weight 1 */
};

struct cpu_partitioner cpu_partitioner(int threads, int64_t slice_elements);

/*
 * A slice calls this now and then between its tiles. The caller may run other slices meanwhile,
 * with other scratch memory. If it returns false the job has failed, and the slice may end early.
 */
struct cpu_pause {
    bool (*goes_on)(struct cpu_pause *pause);
    int64_t work; /* since the latest call: elements times their weight */
};

/*
 * `memory` has the address of element 0 of each of the job's tensors, and of its workspace. `pause`
 * may be NULL.
 */
void cpu_run_slice(const struct cpu_variant *variant, const struct gred_pass *pass,
                   struct gred_slice slice, char *const memory[GRED_MEMORIES], void *scratch,
                   struct cpu_pause *pause);

/* One job's slice of a shareable pass. */
struct cpu_share {
    const struct gred_pass *pass;
    struct gred_slice slice;
    char *const *memory;
};

/* Whether the slices that share a chunk of this pass may have so many rows in all. */
bool cpu_can_share(const struct gred_pass *pass, int64_t rows);

/*
 * Runs slices whose passes read alike, and which have the same chunk of the same input. That chunk
 * is read once. If a pause says not to go on, all of them are abandoned.
 */
void cpu_run_shared(const struct cpu_variant *variant, const struct cpu_share *shares, int count,
                    void *scratch, struct cpu_pause *pause);

#endif
