/* Counts what kernels ask of device memory, for GPUSIM_TRAFFIC. It needs the device's lock. */
#ifndef GPUSIM_TRAFFIC_H
#define GPUSIM_TRAFFIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gpusim_access {
    uintptr_t call_chain; /* stands for the instruction */
    uint64_t address;
    unsigned size, thread;
    unsigned repetition; /* how often the thread has come by here before; set by the count */
    bool stores;
};

/* Takes all that a wave did between two stops, each lane's accesses together and in order. */
void gpusim_traffic_count(struct gpusim_access *accesses, size_t count);

/* Logs what has been counted, a line for each allocation and direction, and starts again. */
void gpusim_traffic_report(void);

#endif
