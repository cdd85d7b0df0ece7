/*
 * libgpureduce: tensor reductions, softmax and search, computed by the gpureduce daemon.
 *
 *     float x[6] = {1, 2, 3, 4, 5, 6}, sums[2];
 *     gred_tensor in = gred_dense(GRED_F32, 2, (int64_t[]){2, 3}, x);
 *     gred_tensor out = gred_dense(GRED_F32, 1, (int64_t[]){2}, sums);
 *     gred_job job = gred_job_along(GRED_SUM, &in, 1, &out);
 *     gred_client *client;
 *     if (gred_connect(NULL, &client) || gred_run(client, &job, NULL))
 *         fprintf(stderr, "%s\n", gred_last_error(client));
 *     gred_disconnect(client);
 *
 * The library starts no threads, keeps no global state, prints nothing and raises no signals.
 * A client and its buffers are used by one thread at a time. After fork() the child connects
 * anew; in it an inherited client refuses every call, and gred_disconnect() frees the child's
 * copy without disturbing the parent.
 *
 * When the daemon goes away, calls in flight fail with GRED_ERR_DISCONNECTED and are never sent
 * again. The next call connects anew. Shared buffers still work then; resident ones are lost.
 *
 * Structs begin with their own size, so that later releases can add members at the end. Make
 * them with the inline functions here, or set `size` yourself.
 */
#ifndef GPUREDUCE_H
#define GPUREDUCE_H

#include "gpureduce/tables.h"
#include "gpureduce/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The release of this library, such as "0.1.0". */
const char *gred_version(void);

/* ---- Connecting ---- */

typedef struct gred_client gred_client;

/*
 * Connects to the daemon at `socket_path`; if that is NULL, at $GPUREDUCE_SOCKET, else at
 * $XDG_RUNTIME_DIR/gpureduce/socket, else at /run/gpureduce/socket.
 *
 * *client is set even on failure, so that gred_last_error() can say why. Always pass it to
 * gred_disconnect().
 */
gred_status gred_connect(const char *socket_path, gred_client **client);

/*
 * Limits how long each later call may wait for the daemon; negative, the default, is for ever.
 * Past the limit a call cancels its request and fails with GRED_ERR_DEADLINE, and the client stays
 * usable. The caller's own memory is never written afterwards, but a shared buffer may be, until
 * the daemon has stopped the request.
 *
 * The calls that deal in tickets cancel nothing: gred_submit() and gred_enqueue() succeed with the
 * job held back, and gred_flush(), gred_ready() and gred_wait() return GRED_ERR_AGAIN. So with a
 * limit of 0, they never block an event loop.
 */
void gred_set_timeout(gred_client *client, int timeout_ms);

/*
 * gred_connect() with that limit, which stays set. After GRED_ERR_DEADLINE the client can be used
 * all the same, and later calls go on connecting.
 */
gred_status gred_connect_within(const char *socket_path, int timeout_ms, gred_client **client);

/* Never waits. Abandons jobs in flight, and frees the client and its buffers. NULL is ignored. */
void gred_disconnect(gred_client *client);

/* A sentence on the latest failure, valid until the next call on the client. NULL is allowed. */
const char *gred_last_error(const gred_client *client);

/* ---- Running jobs ---- */

typedef struct gred_report {
    size_t size;
    gred_device device; /* where the job ran */
    uint32_t slices;    /* in how many pieces */
    uint64_t queued_ns; /* from its arrival to its start */
    uint64_t run_ns;

    /* As in gred_published, of the job's first input that was opened by name; or 0. */
    uint64_t version, series;

    /* The most jobs, with this one, that one read of its input served; 0 unless the caller is an
     * administrator. Searches of one table share their reads. */
    uint64_t sharers;
} gred_report;

/*
 * Runs a job and waits for it. `report` may be NULL; otherwise set its `size`.
 *
 * Large tensors in the caller's own memory go through in windows, with the bits of one piece. So
 * they may be mapped files that are larger than memory, and a failure may leave outputs partly
 * written. Blocked layouts are not cut, and nor is a row of the softmax family.
 */
gred_status gred_run(gred_client *client, const gred_job *job, gred_report *report);

typedef struct gred_windows {
    size_t size;
    uint64_t bytes; /* of the caller's memory in one window; 0 for 16 MiB. Two are in flight. */

    /*
     * May be NULL. Called after each window of a job that takes several, with the elements of `x`
     * that are done; or the pairs, or the scores of a search. The library holds no pointer into
     * mapped pages then, so the caller may drop them. It must not use the client. Anything but 0
     * ends the job with GRED_ERR_CANCELLED.
     */
    int (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
} gred_windows;

/* gred_run(), with a say in the windows. */
gred_status gred_run_in_windows(gred_client *client, const gred_job *job,
                                const gred_windows *windows, gred_report *report);

typedef uint64_t gred_ticket;

/*
 * Sends a job without waiting. The structs may be reused at once. The outputs, and inputs in
 * buffers, must stay untouched until gred_wait() has returned the job's result. Jobs on buffers
 * behave as if they ran in the order of submission, so one may read what an earlier one writes.
 */
gred_status gred_submit(gred_client *client, const gred_job *job, gred_ticket *ticket);

/*
 * Like gred_submit(), but holds the request back, so that many go in one write and the daemon can
 * run them together. They are sent by gred_flush(), by any other call that sends or waits, and
 * whenever 32 KiB of them have gathered.
 */
gred_status gred_enqueue(gred_client *client, const gred_job *job, gred_ticket *ticket);
gred_status gred_flush(gred_client *client);

/*
 * Asks that a job stop at its next slice, and does not wait. The ticket must still be waited for:
 * the result is GRED_ERR_CANCELLED, or whatever the job ended with first.
 */
gred_status gred_cancel(gred_client *client, gred_ticket ticket);

/* Cancels a job and uses up its ticket, without waiting. Only buffers may still be written. */
gred_status gred_abandon(gred_client *client, gred_ticket ticket);

/*
 * Waits for a submitted job, at most `timeout_ms`; if that is negative, within the client's limit.
 * Any status but GRED_ERR_AGAIN uses up the ticket. Tickets may be waited for in any order.
 *
 * A job's deadline holds even if the daemon is silent. The library then gives up on the job a
 * quarter of a second later, or a second if it uses buffers, which may still be written afterwards.
 */
gred_status gred_wait(gred_client *client, gred_ticket ticket, int timeout_ms, gred_report *report);

/*
 * A descriptor that becomes readable when replies arrive; -1 if not connected. Any call may read
 * ahead, so poll it only once gred_ready() has returned GRED_ERR_AGAIN. A call that connects anew
 * replaces it, so ask for it before each poll, or after each submit to an idle client.
 */
int gred_fd(const gred_client *client);

/*
 * What to poll that descriptor for, and for how long (-1 for ever), before the next gred_ready().
 * It is POLLIN, with POLLOUT while requests are held back. A loop needs this if the client has a
 * time limit, or if deadlines are to hold while the daemon is silent.
 */
int gred_poll_events(const gred_client *client, int *timeout_ms);

/* Names a job for which gred_wait() would return at once, or returns GRED_ERR_AGAIN. */
gred_status gred_ready(gred_client *client, gred_ticket *ticket);

/* ---- Asking about a job without running it ---- */

typedef struct gred_explanation {
    size_t size;
    gred_dtype out_dtype;
    int32_t out_rank;
    int64_t out_shape[GRED_MAX_RANK];
    gred_device device;       /* where it would run */
    uint32_t passes;          /* over the data and over partial results */
    uint64_t workspace_bytes; /* that the daemon would hold, and charge to the user, meanwhile */
    const char *plan;         /* lines for people; valid until the next call on the client */
} gred_explanation;

/*
 * Checks and plans a job. Its tensors need no memory, and `out` may be NULL: the output is then
 * row-major, of `out_dtype` (GRED_DTYPE_DEFAULT for the operator's choice), and has the reduced
 * axes as 1 if `keepdims` is set. Set `explanation->size` first.
 */
gred_status gred_explain(gred_client *client, const gred_job *job, gred_dtype out_dtype,
                         int keepdims, gred_explanation *explanation);

/* ---- Buffers. New ones read as zeros. ---- */

/* Memory that this process and the daemon both map, aligned to a page. */
gred_status gred_shared_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer);

/*
 * Makes a shared buffer of the caller's own memory: `fd` is a memfd sealed with F_SEAL_SHRINK, and
 * `data` a shared mapping of all of it. Both stay the caller's and must outlive the buffer. This
 * is how several clients, in threads or forked children, use the same memory.
 */
gred_status gred_shared_register(gred_client *client, int fd, void *data, gred_buffer **buffer);

/* Memory that the daemon owns, on the GPU if it has one. */
gred_status gred_resident_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer);

/*
 * A resident buffer that a process with its own GPU context can map. It must synchronise its own
 * writes before it submits a job on them, and close the handle before the buffer is freed.
 */
gred_status gred_exportable_alloc(gred_client *client, uint64_t bytes, gred_buffer **buffer,
                                  gred_ipc_handle *handle);

/* The address of a shared buffer; NULL for a resident one. */
void *gred_buffer_data(const gred_buffer *buffer);

/* Copy into and out of a buffer, after the jobs submitted so far that use those bytes. */
gred_status gred_buffer_write(gred_buffer *buffer, uint64_t offset, const void *from,
                              uint64_t bytes);
gred_status gred_buffer_read(gred_buffer *buffer, uint64_t offset, void *to, uint64_t bytes);

/* Jobs in flight keep the memory alive in the daemon. NULL is ignored. */
void gred_buffer_free(gred_buffer *buffer);

/* ---- Published tensors: one read-only copy for many processes ---- */

/*
 * Gives a name to a tensor in a resident buffer, once the jobs submitted so far have written it.
 * The whole buffer is read-only from then on. It stays, on this user's quota, until the name is
 * removed, even if the buffer is freed and the client disconnects.
 */
gred_status gred_publish(gred_client *client, const char *name, const gred_tensor *tensor,
                         gred_audience audience);

typedef struct gred_publishing {
    size_t size;
    gred_audience audience;
    int32_t replace;     /* if the name is in use, take the place of its tensor in one step */
    uint64_t version;    /* above the name's present one, and below 2^63; 0 for the next */
    gred_tensor *opened; /* if set, it is filled in as by gred_published_open(), on this version */
} gred_publishing;

/*
 * gred_publish(), which can also replace a tensor. Jobs that the daemon has received finish on the
 * old one, and a failure leaves it in place. `version` may be NULL, or gets the version made.
 */
gred_status gred_publish_with(gred_client *client, const char *name, const gred_tensor *tensor,
                              const gred_publishing *options, uint64_t *version);

/*
 * Fills in a view of "NAME", which is this user's, or of "USER/NAME", with a user's name or
 * number or "tenant:TENANT". Set `tensor->size` first. Free `tensor->buffer` afterwards; it also
 * holds the layout.
 *
 * While the view is left as it is, it follows the name: a job runs on the latest version, also if
 * that has other extents. A job that no longer fits fails with GRED_ERR_LOST, and has not run. So
 * does any other view of the buffer, and gred_buffer_read(), once the tensor has been replaced.
 */
gred_status gred_published_open(gred_client *client, const char *name, gred_tensor *tensor);

/*
 * These two open the latest version of the name that `opened` came from, in a new buffer. The first
 * follows the name. A snapshot stays on its version, and keeps that memory on the owner's quota
 * until it is freed, or lost when the name is removed.
 */
gred_status gred_published_refresh(gred_buffer *opened, gred_tensor *tensor);
gred_status gred_published_snapshot(gred_buffer *opened, gred_tensor *tensor);

/* Jobs already submitted finish. Buffers that were opened by the name are lost. */
gred_status gred_published_remove(gred_client *client, const char *name);

typedef struct gred_published {
    const char *name;
    uint32_t owner; /* a user id; UINT32_MAX for a tenant */
    gred_audience audience;
    uint64_t bytes;            /* that it keeps on its owner's quota */
    const gred_tensor *tensor; /* without memory */
    const char *tenant;        /* the owner's name if it is a tenant, or "" */

    /*
     * The version grows with each replacement. The series is random, and stays until the name is
     * removed or the daemon stops. A daemon that cannot replace tensors gives 0 for both.
     */
    uint64_t version, series;
} gred_published;

/* What a buffer was opened on, for as long as the buffer lasts; NULL unless that was by name. */
const gred_published *gred_published_of(const gred_buffer *buffer);

/* This user's and those for everyone, oldest first. Valid until the next call on the client. */
gred_status gred_published_list(gred_client *client, const gred_published *const **list,
                                size_t *count);

/* ---- The daemon. Its own user and root are its administrators. ---- */

/* Its pointers stay valid until the next call on the client. */
typedef struct gred_daemon_info {
    size_t size;
    const char *version;
    uint64_t instance_id;      /* differs with each start */
    uint32_t numerics_version; /* equal versions give equal bits */
    uint32_t cpu_threads;
    const char *cpu_variant;      /* "avx512", "avx2", "neon" or "baseline" */
    const char *gpu_name;         /* "" without a GPU, as are the next two */
    const char *gpu_runtime;      /* "hip" or "cuda" */
    const char *gpu_architecture; /* such as "gfx90a" or "sm_90" */
    const char *no_gpu_reason;    /* "" with a GPU */
    uint64_t gpu_memory_bytes;
    const gred_figure *limits;
    size_t limit_count;
    const gred_figure *counters;
    size_t counter_count;
    const char *gpu_bus_id;     /* such as "0000:03:00.0"; "" without a GPU */
    const char *events_address; /* for nn_connect(); "" unless `administrator` */
    uint64_t uptime_ns;
    int32_t
        administrator; /* whether the caller is one; others get no counters of all users' jobs */
    int32_t pid;
    const char *gpu_compiler;         /* its library and target, for people; "" without a GPU */
    const char *gpu_earlier_failures; /* what went wrong before this GPU was chosen, or "" */
    int32_t gpu_integrated;           /* it is a part of the host's processor, and no card */
    const char *tenant;               /* the caller's name if it is a tenant, or "" */

    /* Each part of `no_gpu_reason` or `gpu_earlier_failures`. An older daemon sends none. */
    const gred_gpu_failure *gpu_failures;
    size_t gpu_failure_count;
} gred_daemon_info;

/* Set `info->size` first. */
gred_status gred_daemon_status(gred_client *client, gred_daemon_info *info);

/* A connection. Its totals count from when it was made. */
typedef struct gred_client_info {
    uint64_t id;
    uint32_t uid;
    int32_t pid;         /* 0 if it is in a namespace that the daemon cannot see */
    uint64_t unanswered; /* requests */
    uint64_t shared_bytes, resident_bytes;
    uint64_t jobs, failed_jobs;
    uint64_t bytes, queued_ns, run_ns; /* of the jobs that succeeded; bytes read and written */
    uint64_t batched;   /* the sum of their batch sizes; 0 unless the caller is an administrator */
    const char *tenant; /* the name of the tenant's socket that it came through, or "" */
    uint64_t sharers; /* the sum of gred_report.sharers; 0 unless the caller is an administrator */
} gred_client_info;

/* This user's connections, or all for an administrator. Valid until the next call on the client. */
gred_status gred_daemon_clients(gred_client *client, const gred_client_info *const **list,
                                size_t *count);

/* ---- The GPU's kernel cache. Without a GPU these fail with GRED_ERR_NO_DEVICE. ---- */

typedef struct gred_kernel_info {
    const char *description; /* for people; "" if the entry on disk is damaged or foreign */
    uint64_t disk_bytes;     /* 0 if it is only in memory */
    int32_t loaded;
} gred_kernel_info;

/* For administrators. Valid until the next call on the client. */
gred_status gred_cache_list(gred_client *client, const gred_kernel_info *const **list,
                            size_t *count);

/*
 * Compiles and loads the kernels that a job needs, on host data and on resident data, without
 * running it. Its tensors need no memory, and `out` may be NULL for the default output.
 */
gred_status gred_cache_warm(gred_client *client, const gred_job *job);

/* For administrators. Empties the cache on disk, and unloads the kernels that no job is using. */
gred_status gred_cache_clear(gred_client *client);

#ifdef __cplusplus
}
#endif

#endif
