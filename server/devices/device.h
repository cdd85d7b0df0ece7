/* What the daemon needs of a device. The loop thread calls all of it, and none of it waits. */
#ifndef GRED_DEVICE_H
#define GRED_DEVICE_H

#include "server/schedule/queue.h"

enum { DEVICE_CPU, DEVICE_GPU, DEVICE_COUNT };

struct device {
    int number; /* DEVICE_CPU or DEVICE_GPU */
    int workers;
    struct queue queue;

    /* Plans a job. `staged` has a bit for each slot whose tensor is in host memory. */
    const struct gred_partitioner *(*partitioner)(struct device *device,
                                                  const struct gred_problem *problem,
                                                  unsigned staged);

    /* Whether the kernels of a plan are loaded; if not, they are sent for. May be NULL. */
    bool (*has_kernels)(struct device *device, const struct gred_plan *plan);

    /* Gets what the task needs to run, its workspace first of all, and pushes it onto the queue;
     * or else calls task_finish(). Either may happen later. */
    void (*admit)(struct device *device, struct task *task);

    /* Stops admitting a task, if it is waiting for something slow. May be NULL. */
    bool (*withdraw)(struct device *device, struct task *task);

    /* Takes back whatever admit() got. */
    void (*retire)(struct device *device, struct task *task);

    /* For how long the oldest thing that it is doing has been going on; 0 if it is idle. */
    uint64_t (*busy_ns)(struct device *device);

    /* Frees a resident buffer: the workspace of an allocating task, which the buffer took over. */
    struct allocator allocator;
};

static inline gred_device device_kind(const struct device *device)
{
    return device->number == DEVICE_GPU ? GRED_DEVICE_GPU : GRED_DEVICE_CPU;
}

#endif
