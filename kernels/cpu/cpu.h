/* Runs plans on the host. No threads and no allocation here: a caller brings both. */
#ifndef GRED_CPU_H
#define GRED_CPU_H

#include "kernels/cpu/kernels.h"
#include "lib/plan.h"

/* The scratch memory that one thread needs, aligned to 64. Most jobs touch little of it. */
#define CPU_SCRATCH_BYTES (16 << 20)

struct cpu_cutter {
    struct gred_cutter base;
    int threads;
    int64_t slice_elements; /* the most that a slice should take */
};

struct cpu_cutter cpu_cutter(int threads, int64_t slice_elements);

/* `memory` has the address of element 0 of each of the job's tensors, and of its workspace. */
void cpu_run_slice(const struct cpu_variant *variant, const struct gred_pass *pass,
                   struct gred_slice slice, char *const memory[GRED_MEMORIES], void *scratch);

#endif
