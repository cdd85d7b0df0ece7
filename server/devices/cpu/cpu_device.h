/* The CPU as a device: a worker thread for each core, running the SIMD kernels. */
#ifndef GRED_CPU_DEVICE_H
#define GRED_CPU_DEVICE_H

#include <stdatomic.h>

#include "kernels/cpu/cpu.h"
#include "server/devices/device.h"

struct cpu_device {
    struct device base;
    struct server *server;
    const struct cpu_variant *variant;
    struct cpu_partitioner partitioner;
    void *loop_scratch;                 /* for the tiny jobs that the loop thread runs itself */
    atomic_uint_fast64_t last_small_ns; /* when a small job last came; read by the workers */
    int worker_count;
    struct cpu_worker *workers;
};

/* Call cpu_device_stop() whether or not this fails. */
gred_status cpu_device_start(struct cpu_device *cpu, struct server *server,
                             struct gred_error *error);
void cpu_device_stop(struct cpu_device *cpu);

/* Off the loop thread if the mapping is large, since freeing pages takes a while. */
void unmap_soon(uv_loop_t *loop, void *address, int64_t bytes);

#endif
