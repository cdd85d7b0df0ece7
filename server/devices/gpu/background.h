/*
 * One thread for the runtime calls that belong to no stream, and for the disk cache. Any of those
 * may wait for the whole device, which neither the loop nor libuv's shared pool may do.
 *
 * Work runs in the order submitted. Between background_submit() and `done`, its data is the
 * background thread's.
 */
#ifndef GRED_GPU_BACKGROUND_H
#define GRED_GPU_BACKGROUND_H

#include <uv.h>

#include "lib/list.h"

struct background_work;
typedef void background_step(struct background_work *work);

struct background_work {
    struct gred_list link;
    background_step *run;  /* on the background thread */
    background_step *done; /* then on the loop thread */
};

struct background_thread {
    uv_thread_t thread;
    uv_mutex_t mutex; /* guards the four members below it */
    struct gred_list to_do, finished;
    uint64_t busy_since_ns; /* 0 while it is idle */
    bool closing;
    uv_cond_t sent;
    uv_async_t wake_loop;
};

bool background_start(struct background_thread *background, uv_loop_t *loop);
void background_submit(struct background_thread *background, struct background_work *work,
                       background_step *run, background_step *done);

/* For how long the current work has been running; 0 if there is none. */
uint64_t background_busy_ns(struct background_thread *background);

/* Ends the thread, which must have nothing left to do. Free the memory after the loop has ended. */
void background_stop(struct background_thread *background);

#endif
