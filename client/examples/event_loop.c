/*
 * Pipelining in a poll() loop. Reads f32 values from standard input, and prints the number and the
 * mean of each whole block of 1024. Up to 64 blocks are with the daemon at once, and the loop never
 * waits for one source while the other has something to say.
 */
#include <gpureduce.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

enum { BLOCK = 1024, DEPTH = 64 };

struct pipeline {
    gred_client *client;
    float input[DEPTH][BLOCK];
    size_t input_bytes;
    bool input_ended;
    long blocks;
    int busy;
    struct slot {
        gred_ticket ticket;
        long block; /* counts from 1; 0 if the slot is free */
        float mean; /* must stay where it is until its job has been waited for */
    } slots[DEPTH];
};

/* An input in our own memory is copied at once, so `values` may be reused. */
static gred_status enqueue(struct pipeline *pipeline, const float *values)
{
    struct slot *slot = pipeline->slots;

    while (slot->block)
        slot++;
    slot->block = ++pipeline->blocks;
    pipeline->busy++;

    gred_tensor in = gred_dense(GRED_F32, 1, (int64_t[]){BLOCK}, values);
    gred_tensor out = gred_dense(GRED_F32, 0, NULL, &slot->mean);
    gred_job job = gred_job_of(GRED_MEAN, &in, &out);

    return gred_enqueue(pipeline->client, &job, &slot->ticket);
}

/* Reads no more than there are free slots for, and sends it all in as few writes as can be. */
static gred_status take_input(struct pipeline *pipeline)
{
    size_t room = (size_t)(DEPTH - pipeline->busy) * sizeof *pipeline->input;
    ssize_t got = read(STDIN_FILENO, (char *)pipeline->input + pipeline->input_bytes,
                       room - pipeline->input_bytes);
    gred_status status = GRED_OK;
    int whole = 0;

    pipeline->input_ended = got <= 0;
    pipeline->input_bytes += got > 0 ? (size_t)got : 0;
    while (!status && pipeline->input_bytes >= sizeof *pipeline->input) {
        status = enqueue(pipeline, pipeline->input[whole++]);
        pipeline->input_bytes -= sizeof *pipeline->input;
    }
    memmove(pipeline->input, pipeline->input + whole, pipeline->input_bytes);
    return status ? status : gred_flush(pipeline->client);
}

/* Any call may read replies ahead, so this must come before every poll(). */
static gred_status take_results(struct pipeline *pipeline)
{
    gred_ticket ticket;
    gred_status status = GRED_OK;

    while (pipeline->busy && !(status = gred_ready(pipeline->client, &ticket))) {
        struct slot *slot = pipeline->slots;

        while (!slot->block || slot->ticket != ticket)
            slot++;
        if ((status = gred_wait(pipeline->client, ticket, 0, NULL)))
            return status;
        printf("%ld %.9g\n", slot->block, slot->mean);
        slot->block = 0;
        pipeline->busy--;
    }
    fflush(stdout);
    return status == GRED_ERR_AGAIN ? GRED_OK : status;
}

static gred_status run(struct pipeline *pipeline)
{
    gred_status status = GRED_OK;

    while (!status && (pipeline->busy || !pipeline->input_ended)) {
        /* poll() skips a negative descriptor. The client's changes when it connects anew. */
        bool wants_input = !pipeline->input_ended && pipeline->busy < DEPTH;
        struct pollfd sources[] = {
            {.fd = wants_input ? STDIN_FILENO : -1, .events = POLLIN},
            {.fd = pipeline->busy ? gred_fd(pipeline->client) : -1, .events = POLLIN},
        };

        poll(sources, 2, -1);
        if (sources[0].revents)
            status = take_input(pipeline);
        if (!status)
            status = take_results(pipeline);
    }
    return status;
}

int main(void)
{
    static struct pipeline pipeline;
    int failed = gred_connect(NULL, &pipeline.client) || run(&pipeline);

    if (failed)
        fprintf(stderr, "%s\n", gred_last_error(pipeline.client));
    gred_disconnect(pipeline.client);
    return failed;
}
