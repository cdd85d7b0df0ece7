/* The measurements. Whatever is compared takes turns in short rounds, so that drift hits both. */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "latency.h"

#define SMALL_BYTES (4 * GRED_KIB)
#define PING_BYTES 64 /* about the size of a request */
#define PIPELINE_DEPTH 512
#define MOST_ROUNDS 51
#define NEIGHBOUR_ROUNDS 5
#define MANY_CONNECTIONS 32
#define IDLE_CONNECTIONS 1000

/* ---- Taking turns ---- */

struct contender {
    void (*repeat)(void *context, int64_t count);
    void *context;
    int64_t count; /* between two looks at the clock */
    double rounds[MOST_ROUNDS];
    double microseconds; /* for one operation, in the median round */
};

static void compare(struct contender *contenders, size_t count)
{
    int rounds = (int)gred_clamp((int64_t)(100 * options.seconds), 1, MOST_ROUNDS);

    for (int round = 0; round < rounds; round++) {
        for (struct contender *one = contenders; one < contenders + count; one++) {
            double start = seconds_now(), elapsed;
            int64_t done = 0;

            do {
                one->repeat(one->context, one->count);
                done += one->count;
            } while ((elapsed = seconds_now() - start) < options.seconds / rounds / (double)count);
            one->rounds[round] = 1e6 * elapsed / (double)done;
        }
    }
    for (size_t i = 0; i < count; i++)
        contenders[i].microseconds = quantile(contenders[i].rounds, (size_t)rounds, 0.5);
}

/* ---- Cores ---- */

#define ANY_CORE (-1)

/* Those that the benchmark was started on. */
static const cpu_set_t *cores(void)
{
    static cpu_set_t allowed;

    if (!CPU_COUNT(&allowed) && sched_getaffinity(0, sizeof allowed, &allowed))
        err(EX_OSERR, "sched_getaffinity");
    return &allowed;
}

/* Pins one thread to the `nth` core. A process id names its first thread: a daemon's loop. */
static void pin(pid_t thread, int nth)
{
    cpu_set_t set = *cores();

    for (int core = 0, seen = 0; core < CPU_SETSIZE && nth != ANY_CORE; core++)
        if (CPU_ISSET(core, &set) && seen++ != nth % CPU_COUNT(cores()))
            CPU_CLR(core, &set);
    if (sched_setaffinity(thread, sizeof set, &set))
        err(EX_OSERR, "sched_setaffinity");
}

/* ---- The yardstick ---- */

struct echo {
    int socket;
    pid_t pid;
};

static struct echo echo_start(void)
{
    char message[PING_BYTES];
    int ends[2];
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (pid = fork()) < 0)
        err(EX_OSERR, "cannot start the echo");
    close(ends[pid != 0]);
    if (pid)
        return (struct echo){ends[0], pid};
    while (recv(ends[1], message, sizeof message, 0) > 0)
        send(ends[1], message, sizeof message, MSG_NOSIGNAL);
    _exit(0);
}

static void echo_stop(struct echo *echo)
{
    close(echo->socket);
    waitpid(echo->pid, NULL, 0);
}

static void ping_pong(void *context, int64_t count)
{
    const struct echo *echo = context;
    char message[PING_BYTES] = "";

    while (count--)
        if (send(echo->socket, message, sizeof message, MSG_NOSIGNAL) != sizeof message ||
            recv(echo->socket, message, sizeof message, 0) != sizeof message)
            errx(EX_SOFTWARE, "the echo has gone");
}

/* ---- One client against the yardstick ---- */

static void run_singly(void *stream, int64_t count)
{
    while (count--)
        stream_run(stream);
}

/* Tops the pipeline up when it is half empty, and leaves it empty for the next contender. */
static void run_pipelined(struct stream *stream, int64_t count, send_job *send)
{
    for (int64_t last = stream->sent + count; stream->sent < last;) {
        stream_fill(stream, send);
        while (stream->sent - stream->done > stream->depth / 2)
            stream_reap(stream, -1);
    }
    while (stream_reap(stream, -1))
        continue;
}

static void run_submitted(void *stream, int64_t count)
{
    run_pipelined(stream, count, gred_submit);
}

static void run_enqueued(void *stream, int64_t count)
{
    run_pipelined(stream, count, gred_enqueue);
}

static void in_each_placement(void (*measure)(const char *, struct echo *, struct stream *))
{
    static const char *const placements[] = {"one core", "two cores"};
    struct daemon daemon = daemon_start();
    struct echo echo = echo_start();
    struct region input = input_make(SMALL_BYTES);
    struct stream stream = stream_open(&daemon, 0, &input, PIPELINE_DEPTH);

    pin(0, 0);
    for (int core = 0; core < gred_min(2, CPU_COUNT(cores())); core++) {
        pin(daemon.pid, core);
        pin(echo.pid, core);
        measure(placements[core], &echo, &stream);
    }
    pin(0, ANY_CORE);
    stream_close(&stream);
    region_free(&input);
    echo_stop(&echo);
    daemon_stop(&daemon);
}

static void round_trip(const char *placement, struct echo *echo, struct stream *stream)
{
    struct contender both[] = {{.repeat = ping_pong, .context = echo, .count = 16},
                               {.repeat = run_singly, .context = stream, .count = 16}};

    compare(both, GRED_COUNT(both));

    double bare = both[0].microseconds, job = both[1].microseconds;

    report_for(placement, "bare ping-pong", bare, "us", NO_TARGET, 0);
    report_for(placement, "4 KiB sum", job, "us", NO_TARGET, 0);
    report_for(placement, "sum / ping-pong", job / bare, "x", AT_MOST, 1.5);
}

static void pipelined(const char *placement, struct echo *echo, struct stream *stream)
{
    struct contender all[] = {{.repeat = ping_pong, .context = echo, .count = 16},
                              {.repeat = run_submitted, .context = stream, .count = 4096},
                              {.repeat = run_enqueued, .context = stream, .count = 4096}};

    compare(all, GRED_COUNT(all));

    double bare = 1e3 / all[0].microseconds, submitted = 1e3 / all[1].microseconds,
           enqueued = 1e3 / all[2].microseconds;

    report_for(placement, "bare ping-pong", bare, "k/s", NO_TARGET, 0);
    report_for(placement, "gred_submit", submitted, "k/s", NO_TARGET, 0);
    report_for(placement, "gred_enqueue", enqueued, "k/s", NO_TARGET, 0);
    report_for(placement, "gred_submit / ping-pong", submitted / bare, "x", AT_LEAST, 5);
    report_for(placement, "gred_enqueue / ping-pong", enqueued / bare, "x", AT_LEAST, 5);
}

void measure_round_trip(void)
{
    in_each_placement(round_trip);
}

void measure_pipelined(void)
{
    in_each_placement(pipelined);
}

/* ---- Small jobs beside large ones ---- */

static double jobs_per_second(struct progress from, struct progress to)
{
    return (double)(to.jobs - from.jobs) / (to.time - from.time);
}

/*
 * The large jobs' rate while `small` runs a job after each `pause`. That goes on until a large job
 * ends, so that the rate covers no time without small ones.
 */
static double rate_beside(struct busy_user *large, struct stream *small, double pause,
                          struct samples *milliseconds)
{
    struct progress from = busy_progress(large), to;

    do {
        sleep_seconds(pause);

        double start = seconds_now();

        stream_run(small);
        add_sample(milliseconds, 1e3 * (seconds_now() - start));
        to = busy_peek(large);
    } while (to.time < from.time + options.seconds / NEIGHBOUR_ROUNDS);
    return jobs_per_second(from, to);
}

static double rate_alone(struct busy_user *large)
{
    struct progress from = busy_progress(large);

    sleep_seconds(options.seconds / NEIGHBOUR_ROUNDS);
    return jobs_per_second(from, busy_progress(large));
}

static void neighbour(const char *manner, struct busy_user *large, struct stream *small,
                      double pause)
{
    double alone[NEIGHBOUR_ROUNDS], kept[NEIGHBOUR_ROUNDS];
    struct samples times = {0};

    for (int round = 0; round < NEIGHBOUR_ROUNDS; round++) {
        alone[round] = rate_alone(large);
        kept[round] = rate_beside(large, small, pause, &times) / alone[round];
    }
    report_for(manner, "4 KiB sum, median", quantile(times.values, times.count, 0.5), "ms",
               NO_TARGET, 0);
    report_for(manner, "4 KiB sum, p99", quantile(times.values, times.count, 0.99), "ms", AT_MOST,
               2);
    report_for(manner, "large jobs alone",
               quantile(alone, NEIGHBOUR_ROUNDS, 0.5) * (double)options.large_bytes * 1e-9, "GB/s",
               NO_TARGET, 0);
    report_for(manner, "large jobs keep", 100 * quantile(kept, NEIGHBOUR_ROUNDS, 0.5), "%",
               AT_LEAST, 80);
    free(times.values);
}

void measure_neighbour(void)
{
    struct daemon daemon = daemon_start();
    struct region small_input = input_make(SMALL_BYTES);
    struct region large_input = input_make(options.large_bytes);
    struct stream small = stream_open(&daemon, 0, &small_input, 1);
    struct busy_user large;

    busy_start(&large, &daemon, 1, &large_input, 1, 2);
    neighbour("1 ms apart", &large, &small, 0.001);
    neighbour("back to back", &large, &small, 0);
    busy_stop(&large);
    stream_close(&small);
    region_free(&small_input);
    region_free(&large_input);
    daemon_stop(&daemon);
}

/* ---- Two busy users ---- */

/* Every connection is equally deep, so a daemon that only counted those would give 1 to 32. */
static void shares(const char *size, int64_t bytes, int64_t depth, bool on_the_loop)
{
    struct daemon daemon = daemon_start();
    struct region inputs[2] = {input_make(bytes), input_make(bytes)};
    struct busy_user users[2];
    struct progress from[2];
    double rates[2];

    /* Or the kernel's scheduler, and not the daemon's, would share out the loop's time. */
    if (on_the_loop) {
        pin(daemon.pid, 1);
        pin(0, 0);
    }
    for (int user = 0; user < 2; user++)
        busy_start(&users[user], &daemon, user, &inputs[user], user ? MANY_CONNECTIONS : 1, depth);
    for (int user = 0; user < 2; user++)
        from[user] = busy_progress(&users[user]);
    sleep_seconds(options.seconds);
    for (int user = 0; user < 2; user++)
        rates[user] = jobs_per_second(from[user], busy_progress(&users[user]));
    for (int user = 0; user < 2; user++) {
        busy_stop(&users[user]);
        region_free(&inputs[user]);
    }
    pin(0, ANY_CORE);
    daemon_stop(&daemon);

    double ratio = rates[0] / rates[1];

    report_for(size, "user with 1 connection", rates[0] * 1e-3, "k/s", NO_TARGET, 0);
    report_for(size, "user with 32 connections", rates[1] * 1e-3, "k/s", NO_TARGET, 0);
    report_for(size, "larger share / smaller", ratio > 1 ? ratio : 1 / ratio, "x", AT_MOST, 1.2);
}

void measure_shares(void)
{
    shares("16 MiB sums", gred_min(16 * GRED_MIB, options.large_bytes), 16, false);
    shares("4 KiB sums", SMALL_BYTES, 2048, true);
}

/* ---- Doing nothing ---- */

/* A connection that has been used, and so holds whatever the daemon keeps for next time. */
static gred_client *idle_connection(const struct daemon *daemon)
{
    static const float values[SMALL_BYTES / sizeof(float)];
    float sum;
    gred_tensor x = gred_dense(GRED_F32, 1, &(int64_t){GRED_COUNT(values)}, values);
    gred_tensor out = gred_dense(GRED_F32, 0, NULL, &sum);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);
    gred_client *client = connect_as(daemon->socket, 0);

    check(client, gred_run(client, &job, NULL));
    return client;
}

void measure_idle(void)
{
    static gred_client *idlers[IDLE_CONNECTIONS];
    struct daemon daemons[2] = {daemon_start(), daemon_start()}, *crowded = &daemons[1];
    struct region input = input_make(SMALL_BYTES);
    struct stream streams[2];
    struct contender both[2];

    for (int i = 0; i < 2; i++) {
        streams[i] = stream_open(&daemons[i], 0, &input, 1);
        both[i] = (struct contender){.repeat = run_singly, .context = &streams[i], .count = 16};
        stream_run(&streams[i]);
        pin(daemons[i].pid, 0);
    }
    pin(0, 0);

    int64_t bytes = -daemon_private_bytes(crowded);

    for (int i = 0; i < IDLE_CONNECTIONS; i++)
        idlers[i] = idle_connection(crowded);
    bytes += daemon_private_bytes(crowded);
    compare(both, GRED_COUNT(both));

    /* The last events are still to be published. */
    sleep_seconds(0.2);

    int64_t switches = -daemon_switches(crowded);

    sleep_seconds(options.seconds);
    switches += daemon_switches(crowded);
    report("wake-ups with 1000 idle connections", (double)switches / options.seconds, "/s", AT_MOST,
           0);
    report("memory for an idle connection", (double)bytes / IDLE_CONNECTIONS / GRED_KIB, "KiB",
           AT_MOST, 16);
    report("round trip beside them / without", both[1].microseconds / both[0].microseconds, "x",
           AT_MOST, 1.1);
    pin(0, ANY_CORE);
    for (int i = 0; i < IDLE_CONNECTIONS; i++)
        gred_disconnect(idlers[i]);
    for (int i = 0; i < 2; i++) {
        stream_close(&streams[i]);
        daemon_stop(&daemons[i]);
    }
    region_free(&input);
}
