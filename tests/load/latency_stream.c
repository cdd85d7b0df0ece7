/* The benchmark's clients. */
#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <sysexits.h>

#include "latency.h"

/* Every subtree of the sum is then a small multiple of a power of two, and so is exact. */
static const float pattern[] = {1, 2, 4, 1};
#define PATTERN_MEAN 2

static void *zeroed(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count, size);

    if (!memory)
        errx(EX_OSERR, "out of memory");
    return memory;
}

struct region input_make(int64_t bytes)
{
    struct region input = region_make(bytes);

    for (size_t at = 0; at < input.bytes; at += sizeof pattern)
        memcpy((char *)input.data + at, pattern, sizeof pattern);
    return input;
}

struct stream stream_open(const struct daemon *daemon, int user, const struct region *input,
                          int64_t depth)
{
    int64_t count = (int64_t)(input->bytes / sizeof(float));
    gred_client *client = connect_as(daemon->socket, user);
    struct stream stream = {.client = client,
                            .x = gred_dense(GRED_F32, 1, &count, NULL),
                            .out = gred_dense(GRED_F32, 0, NULL, NULL),
                            .tickets = zeroed(depth, sizeof(gred_ticket)),
                            .depth = depth};

    check(client, gred_shared_register(client, input->fd, input->data, &stream.x.buffer));
    check(client, gred_shared_alloc(client, (uint64_t)depth * sizeof(float), &stream.out.buffer));
    stream.sums = gred_buffer_data(stream.out.buffer);
    return stream;
}

void stream_close(struct stream *stream)
{
    gred_disconnect(stream->client);
    free(stream->tickets);
}

static gred_job next_job(struct stream *stream)
{
    stream->out.offset = (uint64_t)(stream->sent++ % stream->depth) * sizeof(float);
    return gred_job_of(GRED_SUM, &stream->x, &stream->out);
}

static void take_result(struct stream *stream)
{
    float *sum = &stream->sums[stream->done++ % stream->depth];
    float expected = (float)(PATTERN_MEAN * stream->x.shape[0]);

    if (*sum != expected)
        errx(EX_SOFTWARE, "a sum is %.9g, and should be %.9g", *sum, expected);
    *sum = 0;
}

void stream_run(struct stream *stream)
{
    gred_job job = next_job(stream);

    check(stream->client, gred_run(stream->client, &job, NULL));
    take_result(stream);
}

void stream_fill(struct stream *stream, send_job *send)
{
    while (stream->sent - stream->done < stream->depth) {
        gred_ticket *ticket = &stream->tickets[stream->sent % stream->depth];
        gred_job job = next_job(stream);

        check(stream->client, send(stream->client, &job, ticket));
    }
    check(stream->client, gred_flush(stream->client));
}

bool stream_reap(struct stream *stream, int timeout_ms)
{
    if (stream->done == stream->sent)
        return false;

    gred_status status =
        gred_wait(stream->client, stream->tickets[stream->done % stream->depth], timeout_ms, NULL);

    if (status == GRED_ERR_AGAIN)
        return false;
    check(stream->client, status);
    take_result(stream);
    return true;
}

/* Replaces the jobs that have ended, and returns their number. */
static int64_t top_up(struct busy_user *busy, struct stream *stream)
{
    int64_t ended = 0;

    while (stream_reap(stream, 0))
        ended++;
    if (ended) {
        pthread_mutex_lock(&busy->mutex);
        busy->progress = (struct progress){busy->progress.jobs + ended, seconds_now()};
        pthread_mutex_unlock(&busy->mutex);
    }
    stream_fill(stream, gred_enqueue);
    return ended;
}

static void *keep_busy(void *argument)
{
    struct busy_user *busy = argument;
    struct pollfd *sockets = zeroed(busy->connections, sizeof *sockets);

    while (!busy->stopping) {
        int64_t ended = 0;

        for (int i = 0; i < busy->connections; i++) {
            ended += top_up(busy, &busy->streams[i]);
            sockets[i] = (struct pollfd){.fd = gred_fd(busy->streams[i].client), .events = POLLIN};
        }
        if (!ended)
            poll(sockets, (nfds_t)busy->connections, 100);
    }
    free(sockets);
    return NULL;
}

void busy_start(struct busy_user *busy, const struct daemon *daemon, int user,
                const struct region *input, int connections, int64_t depth)
{
    *busy = (struct busy_user){.streams = zeroed(connections, sizeof *busy->streams),
                               .connections = connections,
                               .mutex = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < connections; i++)
        busy->streams[i] = stream_open(daemon, user, input, depth);
    if (pthread_create(&busy->thread, NULL, keep_busy, busy))
        errx(EX_OSERR, "cannot start a thread");
    busy_progress(busy);
}

struct progress busy_peek(struct busy_user *busy)
{
    pthread_mutex_lock(&busy->mutex);

    struct progress progress = busy->progress;

    pthread_mutex_unlock(&busy->mutex);
    return progress;
}

struct progress busy_progress(struct busy_user *busy)
{
    double asked = seconds_now();
    struct progress progress;

    while ((progress = busy_peek(busy)).time < asked)
        sleep_seconds(0.001);
    return progress;
}

void busy_stop(struct busy_user *busy)
{
    busy->stopping = true;
    pthread_join(busy->thread, NULL);
    for (int i = 0; i < busy->connections; i++)
        stream_close(&busy->streams[i]);
    free(busy->streams);
}
