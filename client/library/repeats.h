/*
 * Programs send the same few jobs again and again, on other memory. The daemon keeps the latest
 * ones on buffers, and a repeat is then neither checked here nor described to it again.
 */
#ifndef GRED_REPEATS_H
#define GRED_REPEATS_H

#include "gpureduce.pb-c.h"
#include "lib/problem.h"
#include "proto/frame.h"

struct gred_repeats {
    struct gred_prepared {
        gred_ticket ticket; /* of the job that the daemon was asked to keep, or 0 */
        bool confirmed;     /* it has succeeded */
        gred_job job;
        gred_tensor tensors[GRED_SLOTS]; /* without memory; of size 0 where the job has none */
    } prepared[GRED_KEPT_JOBS];
    unsigned next;
};

/* What can be done about a job. */
struct gred_repetition {
    enum { GRED_DESCRIBE, GRED_DESCRIBE_AND_KEEP, GRED_REPEAT } how;
    uint32_t number;
    gred_buffer *buffers[GRED_SLOTS];
    uint64_t offsets[GRED_SLOTS];
};

struct gred_call;

/* The job need not be valid, but its operator must be known. */
struct gred_repetition gred_repeats_match(gred_client *client, const gred_job *job);

/* Like gred_call_hold(), for a job that can be repeated. */
gred_status gred_repeats_hold(gred_client *client, const gred_job *job,
                              const struct gred_repetition *repetition, struct gred_call **call);

/* The daemon has been asked to keep a job; and it has answered some request. */
void gred_repeats_note(struct gred_repeats *repeats, const gred_job *job, gred_ticket ticket);
void gred_repeats_settle(struct gred_repeats *repeats, gred_ticket ticket, bool succeeded);

#endif
