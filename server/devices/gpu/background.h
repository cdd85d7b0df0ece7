/*
 * One thread for the runtime calls that belong to no stream, and for the disk cache. Any of those
 * may wait for the whole device, which neither the loop nor libuv's shared pool may do.
 *
 * Errands run in the order sent. Between errand_send() and `done`, the errand's data is the
 * errand thread's.
 */
#ifndef GRED_GPU_ERRANDS_H
#define GRED_GPU_ERRANDS_H

#include <uv.h>

#include "lib/list.h"

struct errand;
typedef void errand_step(struct errand *errand);

struct errand {
    struct gred_list link;
    errand_step *work; /* on the errand thread */
    errand_step *done; /* then on the loop thread */
};

struct errands {
    uv_thread_t thread;
    uv_mutex_t mutex; /* guards the four members below it */
    struct gred_list to_do, finished;
    uint64_t busy_since_ns; /* 0 between errands */
    bool closing;
    uv_cond_t sent;
    uv_async_t wake_loop;
};

bool errands_start(struct errands *errands, uv_loop_t *loop);
void errand_send(struct errands *errands, struct errand *errand, errand_step *work,
                 errand_step *done);

/* For how long the current errand has been running; 0 if there is none. */
uint64_t errands_busy_ns(struct errands *errands);

/* Ends the thread, which must have nothing left to do. Free the memory after the loop has ended. */
void errands_stop(struct errands *errands);

#endif
