/*
 * Shared buffers that the GPU reads and writes in place, sparing a copy through a stream's area.
 *
 * Pinning costs more than one such copy. So it begins only once large tasks have moved more than
 * the buffer's size, and no task waits for it. It goes a segment at a time from the buffer's start,
 * so that other background work need not wait long.
 */
#ifndef GRED_GPU_PINNING_H
#define GRED_GPU_PINNING_H

#include "server/devices/gpu/runtime.h"
#include "server/devices/gpu/staging.h"

/* ---- On the loop thread ---- */

/* Notes the shared bytes that a task is about to move. */
void pinning_consider(struct gpu *gpu, const struct task *task);

/* ---- On a stream's thread, for a buffer that its task holds ---- */

/* Whether runs lie in the pinned part of a buffer, which may be NULL. */
bool pinning_covers(const struct buffer *buffer, struct runs runs);

/* Queues the transfer of such runs to or from `address`, where they lie end to end. */
gred_status pinned_transfer(const struct runtime *runtime, void *stream,
                            const struct buffer *buffer, struct runs runs, uint64_t address,
                            bool uploads, struct gred_error *error);

#endif
