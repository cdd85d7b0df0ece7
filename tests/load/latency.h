/* The parts of the latency benchmark. docs/latency.md has its method. */
#ifndef LOAD_LATENCY_H
#define LOAD_LATENCY_H

#include <pthread.h>
#include <stdatomic.h>

#include "support.h"

#define MAX_SETTINGS 16

/* ---- latency.c ---- */

extern struct options {
    double seconds; /* of one measurement */
    int64_t large_bytes;
    const char *daemon;
    char *settings[MAX_SETTINGS];
    int setting_count;
} options;

enum bound { NO_TARGET, AT_MOST, AT_LEAST };

/* Prints a line of the table. */
void report(const char *what, double value, const char *unit, enum bound bound, double target);
void report_for(const char *group, const char *what, double value, const char *unit,
                enum bound bound, double target);

/* Sorts the values. */
double quantile(double *values, size_t count, double share);

struct samples {
    double *values;
    size_t count, capacity;
};

void add_sample(struct samples *samples, double value);

/* ---- latency_rows.c ---- */

void measure_round_trip(void);
void measure_pipelined(void);
void measure_neighbour(void);
void measure_shares(void);
void measure_idle(void);

/* ---- latency_slowest.c ---- */

void measure_beside_slowest(void);

/* ---- latency_daemon.c ---- */

struct daemon {
    char folder[32], socket[48];
    pid_t pid;
    int log;
};

struct daemon daemon_start(void);

/* Fails, and shows the log, unless the daemon ends cleanly. */
void daemon_stop(struct daemon *daemon);

/* How often its threads have left a core, and its private memory. */
int64_t daemon_switches(const struct daemon *daemon);
int64_t daemon_private_bytes(const struct daemon *daemon);

/* ---- latency_stream.c ---- */

/* Shared f32 values whose sum is known exactly. */
struct region input_make(int64_t bytes);

/* One connection that sums an input again and again, and checks every result. */
struct stream {
    gred_client *client;
    gred_tensor x, out;
    float *sums; /* one for each job in flight, as are the tickets */
    gred_ticket *tickets;
    int64_t depth, sent, done;
};

typedef gred_status send_job(gred_client *client, const gred_job *job, gred_ticket *ticket);

struct stream stream_open(const struct daemon *daemon, int user, const struct region *input,
                          int64_t depth);
void stream_close(struct stream *stream);

/* One job, through gred_run(). */
void stream_run(struct stream *stream);

/* Sends jobs until `depth` are in flight. */
void stream_fill(struct stream *stream, send_job *send);

/* Waits for the oldest job; false if there is none, or it takes longer. */
bool stream_reap(struct stream *stream, int timeout_ms);

/* A thread that keeps all the connections of one user full. */
struct busy_user {
    pthread_t thread;
    struct stream *streams;
    int connections;
    atomic_bool stopping; /* set by the main thread */
    pthread_mutex_t mutex;
    struct progress {
        int64_t jobs;
        double time; /* at which the last of them ended */
    } progress;
};

/* Returns once a job has ended. */
void busy_start(struct busy_user *busy, const struct daemon *daemon, int user,
                const struct region *input, int connections, int64_t depth);

struct progress busy_peek(struct busy_user *busy);

/* The same once the next job has ended, so that two of these span whole jobs. */
struct progress busy_progress(struct busy_user *busy);
void busy_stop(struct busy_user *busy);

#endif
