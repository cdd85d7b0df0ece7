/*
 * From a frame's body to a task. Each handler either fails with task->error set, or has filled in
 * task->reply, or has chosen a device for the task.
 */
#ifndef GRED_REQUEST_H
#define GRED_REQUEST_H

#include "server/jobs/task.h"

/* One this small is decoded even past the user's quota, for it may be what frees memory. */
#define SMALL_REQUEST_BYTES 256

void request_handle(struct connection *connection, const struct gred_route *route,
                    const uint8_t *body, size_t size);

/* Memory for `bytes` of output that will travel in the reply. */
gred_status request_take_output(struct task *task, int64_t bytes, ProtobufCBinaryData *data);

/* Sets `*device` to the GPU, or says why there is none. */
gred_status request_need_gpu(struct task *task, struct device **device);

/* ---- job.c ---- */
gred_status job_prepare(struct task *task, const Gred__Job *message, struct device **device);
gred_status job_repeat(struct task *task, const Gred__Repeat *message, struct device **device);
gred_status job_explain(struct task *task, const Gred__Job *message);
gred_status job_warm(struct task *task, const Gred__Job *message, struct device **device);

/* ---- job_memory.c ---- */

struct decoded_job;

/* Whether a view that begins at `offset` stays within `bytes`. */
gred_status job_check_bounds(struct task *task, const char *name, const struct gred_view *view,
                             uint64_t offset, int64_t bytes);

/* Each gives the task memory: for all of a job's tensors, or for one that lies in a buffer. */
gred_status job_bind_memory(struct task *task, const struct decoded_job *decoded,
                            const struct gred_problem *problem);
gred_status job_bind_buffer(struct task *task, const struct gred_problem *problem, int role,
                            uint64_t number, uint64_t start);

/* Refuses outputs that overlap other tensors. */
gred_status job_check_memory(struct task *task, const struct gred_problem *problem);

/* ---- job_decode.c ---- */

/* A job as the library's checks take it. It points into itself, and into the message. */
struct decoded_job {
    gred_job job;
    gred_tensor tensors[GRED_SLOTS];
    const Gred__Tensor *sources[GRED_SLOTS]; /* NULL for an output that was left to the daemon */
};

static inline bool job_has_buffer(const struct decoded_job *decoded, int role)
{
    const Gred__Tensor *source = decoded->sources[role];

    return source && source->storage_case == GRED__TENSOR__STORAGE_BUFFER;
}

gred_status job_decode(struct decoded_job *decoded, const Gred__Job *message,
                       struct gred_error *error);

gred_status job_decode_tensor(gred_tensor *tensor, const Gred__Tensor *message, const char *name,
                              struct gred_error *error);

/* ---- job_log.c ---- */

/* Logs a valid job as a line that `gpureduce replay` reads. */
void job_log(const gred_job *job, const struct gred_problem *problem);

/* ---- status.c ---- */
gred_status status_describe(struct task *task);
gred_status status_list_clients(struct task *task);

#endif
