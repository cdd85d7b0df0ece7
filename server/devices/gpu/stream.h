/*
 * A GPU stream and the thread that feeds it. The thread claims slices, stages their host operands
 * through its pinned area unless they are pinned themselves, launches, and waits. Packing,
 * transfers and kernels overlap because there are several streams.
 *
 * Whatever small slices are queued when a stream comes free go together, in one launch for each
 * kernel. Nothing waits in order to fill a batch. A job's passes go in one batch too, for as long
 * as each is one slice, so the host does not wait between them.
 */
#ifndef GRED_GPU_STREAM_H
#define GRED_GPU_STREAM_H

#include <stdatomic.h>

#include "server/devices/gpu/kernel_cache.h"
#include "server/devices/gpu/staging.h"

/* The table counts against gpu-memory-bytes. If it grew, a setting that works could be refused. */
#define STREAM_TABLE_BYTES (356 * GRED_KIB)
enum { STREAM_BATCH = STREAM_TABLE_BYTES / sizeof(struct gpu_entry) };

#define STREAM_METRICS 3

/* Memory of one size on both sides of the bus. */
struct staging_pair {
    char *host; /* pinned */
    uint64_t device;
};

struct stream {
    const struct runtime *runtime;
    struct queue *queue;

    /* The slices of a search all use the same shortlists, so only one stream at a time runs any. */
    uv_mutex_t *shortlists;
    bool holds_shortlists;

    void *handle;
    uv_thread_t thread;
    bool running;
    int64_t area_bytes;
    struct staging_pair area, table;
    atomic_uint_fast64_t launches; /* written by the stream's thread, read by the loop's */

    /* The batch. Inputs fill the area from its start, and outputs from its end. */
    struct batch batch;
    int64_t reserved_bytes;
    bool has_large_slice;
    int64_t sharing_queries[STREAM_METRICS]; /* of the searches that share a read */
    struct claim claims[STREAM_BATCH];
    struct gred_error refusal; /* of a launch; the claims of its tasks point here */
    int entry_count;           /* in the table */
    int64_t input_end, output_begin;
    char *copy_to; /* where a copy that is downloaded into the area belongs */
    int output_count;
    struct staged_output {
        const struct claim *claim;
        struct piece piece;
        char *origin;
        int64_t at;
    } outputs[2 * STREAM_BATCH];
};

/* The device memory that a stream holds. */
int64_t stream_bytes(int64_t area_bytes);

/* Both wait for the device. Close a stream even if opening it failed, after closing its queue. */
gred_status stream_open(struct stream *stream, const struct runtime *runtime, struct queue *queue,
                        uv_mutex_t *shortlists, int64_t area_bytes, struct gred_error *error);
void stream_close(struct stream *stream);

/* A runtime call whose last argument is the stream. */
#define STREAM_CALL(stream, error, ...) \
    RUNTIME_CALL((stream)->runtime, error, __VA_ARGS__, (stream)->handle)

/* Sets room aside for a slice that joins the batch, if there is enough. */
bool stream_reserve(struct stream *stream, const struct claim *claim);

/* In launches.c: the room that a job's slice takes in the area, and the work of a batch of jobs. */
int64_t staged_bytes(const struct claim *claim);
gred_status enqueue_jobs(struct stream *stream, struct gred_error *error);

/* The kernel for the claimed slice of a job. In admission.c, which holds it for the task. */
const struct kernel *kernel_for_claim(const struct claim *claim);

/* True once for each pass of a job. Calls for one job must not overlap. */
bool claim_is_first_launched(const struct claim *claim);

/* ---- shared_reads.c ---- */

/* A batch's can_share(). */
bool shared_read_can_take(struct batch *batch, const struct claim *claim);

/*
 * Completes the entries of a launch of searches, and returns its blocks. It may wait for another
 * stream. Call shared_read_end() once the launch has finished.
 */
uint32_t shared_read_prepare(struct stream *stream, const struct claim *claims,
                             struct gpu_entry *entries, int count);
void shared_read_end(struct stream *stream);

#endif
