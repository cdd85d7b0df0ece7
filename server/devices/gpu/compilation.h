/* One run of the compiler child, watched from the loop thread. */
#ifndef GRED_GPU_COMPILATION_H
#define GRED_GPU_COMPILATION_H

#include <stdbool.h>
#include <uv.h>

#include "server/devices/gpu/disk_cache.h"

struct compilation {
    uv_process_t process;
    uv_timer_t timer;
    int open_handles;
    int code_fd, log_fd;
    bool timed_out;
    void (*done)(struct compilation *);

    struct code code; /* the caller's to free */
    struct gred_error error;
};

/* Calls `done` later, exactly once, with `code` or `error` set. It may then be freed. */
void compilation_start(struct compilation *compilation, uv_loop_t *loop,
                       const struct compiler *compiler, const char *defines, int64_t seconds,
                       void (*done)(struct compilation *));

void compilation_kill(struct compilation *compilation);

#endif
