/* The CPU as a device: a worker thread for each core, running the SIMD kernels. */
#ifndef GRED_CPU_DEVICE_H
#define GRED_CPU_DEVICE_H

#include <stdatomic.h>

#include "kernels/cpu/cpu.h"
#include "server/devices/device.h"

struct cpu_device {
    struct device base;
    uv_loop_t *loop;
    const struct cpu_variant *variant;
    struct cpu_partitioner partitioner;
    void *loop_scratch;                 /* for the tiny jobs that the loop thread runs itself */
    atomic_uint_fast64_t last_small_ns; /* when a small job last came; read by the workers */
    int worker_count;
    struct cpu_worker *workers;
};

static inline struct cpu_device *cpu_of(struct device *device)
{
    return GRED_OWNER(device, struct cpu_device, base);
}

/* The workers send `tasks_finished` as queue.h says. Call cpu_device_stop() even if this fails. */
gred_status cpu_device_start(struct cpu_device *cpu, const struct settings *settings,
                             uv_async_t *tasks_finished, struct gred_error *error);
void cpu_device_stop(struct cpu_device *cpu);

#endif
