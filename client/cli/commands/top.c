/* gpureduce top: each client's load in the last interval, on a screen, as tables or as JSON. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "client/cli/commands/activity.h"
#include "client/cli/commands/commands.h"
#include "client/cli/output/screen.h"
#include "client/cli/session/subscription.h"
#include "client/cli/util/clock.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/identity.h"
#include "client/cli/util/table.h"

#define USUAL_INTERVAL_US 1000000
#define LEAST_INTERVAL_US 100000
#define FIRST_LOOK_NS 250000000 /* on a screen, where a second of nothing is long */
#define LINES_ABOVE_TABLE 3

struct top {
    struct subscription subscription;
    struct activity activity;
    uint64_t interval_ns, turn_ns;
    int64_t updates_left;
    bool on_screen, gone;
    uint64_t uptime_ns;
    struct phrase daemon, devices, notice;
};

/* ---- Text ---- */

static struct phrase rate_phrase(double rate)
{
    if (rate == 0 || rate >= 99.95)
        return phrase_of("%.0f", rate);
    if (rate < 0.0005)
        return (struct phrase){"<.001"};
    return phrase_of(rate >= 9.995 ? "%.1f" : rate >= 0.1 ? "%.2f" : "%.3f", rate);
}

static struct phrase amount_phrase(uint64_t bytes)
{
    return bytes ? bytes_phrase(bytes) : (struct phrase){"-"};
}

static struct phrase mean_phrase(uint64_t sum, uint64_t count)
{
    return count ? phrase_of("%.1f", (double)sum / (double)count) : (struct phrase){"-"};
}

static void add_row(struct table *table, const struct usage *usage, double seconds)
{
    const gred_client_info *client = &usage->client;
    double jobs = (double)client->jobs;

    table_add_who(table, client,
                  usage->ended ? phrase_of("(%" PRIu64 " ended)", usage->ended).text
                               : usage->process.text);
    table_add(table, "%s", rate_phrase(jobs / seconds).text);
    table_add(table, "%s", rate_phrase((double)client->bytes / seconds / 1e9).text);
    table_add(table, "%s",
              client->jobs ? duration_phrase((double)client->queued_ns / jobs).text : "-");
    table_add(table, "%s",
              client->jobs ? duration_phrase((double)client->run_ns / jobs).text : "-");
    table_add(table, "%s", mean_phrase(client->batched, client->jobs).text);
    table_add(table, "%s", mean_phrase(client->sharers, client->jobs).text);
    table_add(table, "%" PRIu64, client->unanswered);
    table_add(table, "%" PRIu64, client->failed_jobs);
    table_add(table, "%s", amount_phrase(client->shared_bytes).text);
    table_add(table, "%s", amount_phrase(client->resident_bytes).text);
}

static void print_summary(const struct top *top, FILE *stream)
{
    const struct activity *activity = &top->activity;

    put_plain(top->daemon.text, stream);
    if (top->gone) {
        fputs("\nThe daemon has gone; waiting for it.\n", stream);
    } else {
        fprintf(stream, ", up %s; ", duration_phrase((double)top->uptime_ns).text);
        put_plain(top->devices.text, stream);
        fputc('\n', stream);
        if (activity->seconds > 0)
            fprintf(stream, "%zu client%s, %s jobs/s, %s GB/s, %" PRIu64 " failed",
                    activity->connected, plural(activity->connected),
                    rate_phrase((double)activity->total.jobs / activity->seconds).text,
                    rate_phrase((double)activity->total.bytes / activity->seconds / 1e9).text,
                    activity->total.failed_jobs);
        fputc('\n', stream);
    }
    put_plain(top->notice.text, stream);
    if (top->on_screen || *top->notice.text)
        fputc('\n', stream);
}

static int print_view(const struct top *top, FILE *stream, struct screen_size size)
{
    static const struct column columns[] = {
        /* heading, alignment, dispensable, least, most */
        {"PID", RIGHT, 0, 7, 0},      {"USER", LEFT, 4, 8, 24},   {"PROCESS", LEFT, 3, 12, 16},
        {"JOBS/S", RIGHT, 0, 7, 0},   {"GB/S", RIGHT, 0, 5, 0},   {"QUEUE", RIGHT, 1, 7, 0},
        {"RUN", RIGHT, 5, 7, 0},      {"BATCH", RIGHT, 2, 5, 0},  {"SHARERS", RIGHT, 10, 0, 0},
        {"WAITING", RIGHT, 7, 0, 0},  {"FAILED", RIGHT, 6, 0, 0}, {"SHARED", RIGHT, 9, 9, 0},
        {"RESIDENT", RIGHT, 8, 9, 0},
    };
    const struct activity *activity = &top->activity;
    struct table table = table_of(columns, COUNT(columns));

    print_summary(top, stream);
    for (size_t i = 0; i < activity->usage_count && i + LINES_ABOVE_TABLE + 1 < size.rows; i++)
        add_row(&table, &activity->usages[i], activity->seconds);
    return table_finish(&table, stream, size.columns);
}

static int draw(const struct top *top)
{
    char *lines = NULL;
    size_t length;
    FILE *stream = open_memstream(&lines, &length);

    if (!stream)
        return fail_no_memory();

    int code = print_view(top, stream, screen_size());

    fclose(stream);
    if (!code)
        code = screen_draw(lines, LINES_ABOVE_TABLE);
    free(lines);
    return code;
}

/* ---- JSON ---- */

static json_t *mean_json(uint64_t sum, uint64_t count)
{
    return count ? json_real((double)sum / (double)count) : json_null();
}

static json_t *usage_json(const struct usage *usage, double seconds)
{
    const gred_client_info *client = &usage->client;
    json_t *object = client_json(client, usage->process.text);

    json_object_update_new(object,
                           json_pack("{s:I, s:f, s:f, s:o, s:o}", "ended", (json_int_t)usage->ended,
                                     "jobs_per_second", (double)client->jobs / seconds,
                                     "gb_per_second", (double)client->bytes / seconds / 1e9,
                                     "batch", mean_json(client->batched, client->jobs), "sharers",
                                     mean_json(client->sharers, client->jobs)));
    return object;
}

static int print_as_json(const struct top *top)
{
    const struct activity *activity = &top->activity;
    json_t *clients = json_array();

    for (size_t i = 0; i < activity->usage_count; i++)
        json_array_append_new(clients, usage_json(&activity->usages[i], activity->seconds));
    return print_json_line(json_pack("{s:b, s:f, s:o}", "running", !top->gone, "seconds",
                                     activity->seconds, "clients", clients));
}

/* ---- Following the daemon ---- */

static int print_update(struct top *top)
{
    if (top->subscription.arguments->json) {
        TRY(print_as_json(top));
    } else {
        TRY(print_view(top, stdout, (struct screen_size){TABLE_ANY_WIDTH, SIZE_MAX}));
        putchar('\n');
        top->notice = (struct phrase){""};
    }
    return flush_output();
}

static int ask_daemon(struct top *top)
{
    struct session *session = top->subscription.session;
    gred_daemon_info info;

    TRY(session_describe(session, &info));
    top->uptime_ns = info.uptime_ns;
    top->daemon = phrase_of("gpureduced %s, pid %d", info.version, info.pid);
    top->devices = phrase_of("%s%s%u CPU thread%s", info.gpu_name, *info.gpu_name ? " and " : "",
                             info.cpu_threads, plural(info.cpu_threads));
    return activity_turn(&top->activity, session->client);
}

static int turn(struct top *top, uint64_t next_in_ns)
{
    int code = top->gone ? 0 : ask_daemon(top);

    top->turn_ns = clock_now_ns() + next_in_ns;
    if (code != EX_TEMPFAIL && code != EX_UNAVAILABLE)
        return code;
    /* The library would connect to the next daemon, whose totals are not those that we have. */
    session_close(top->subscription.session);
    activity_clear(&top->activity);
    top->gone = true;
    return 0;
}

static int hear(struct top *top, const Gred__Events *events)
{
    for (size_t i = 0; i < events->n_events; i++) {
        const Gred__Event *event = events->events[i];
        time_t when = (time_t)(event->time_ns / 1000000000);
        struct tm parts;

        if (event->kind == GRED__EVENT_KIND__NOTICE && localtime_r(&when, &parts))
            top->notice = phrase_of("%02d:%02d:%02d %s", parts.tm_hour, parts.tm_min, parts.tm_sec,
                                    event->text);
    }
    return top->gone ? 0 : activity_hear(&top->activity, events);
}

static int take_news(struct top *top, const struct news *news)
{
    bool hurry = top->on_screen && top->interval_ns > FIRST_LOOK_NS;

    switch (news->kind) {
    case NEWS_MESSAGE:
        return hear(top, news->events);
    case NEWS_OTHER:
        if (!screen_attend())
            top->updates_left = 0;
        break;
    case NEWS_GONE:
        top->gone = true;
        activity_clear(&top->activity);
        break;
    case NEWS_JOINED:
        top->gone = false;
        top->notice = (struct phrase){""};
        TRY(turn(top, hurry ? FIRST_LOOK_NS : top->interval_ns));
        break;
    case NEWS_TIME:
        TRY(turn(top, top->interval_ns));
        top->updates_left--;
        if (!top->on_screen)
            return print_update(top);
    }
    return top->on_screen ? draw(top) : 0;
}

static int follow(struct top *top)
{
    struct news news;

    if (top->on_screen)
        TRY(screen_open());
    while (top->updates_left) {
        TRY(subscription_wait(&top->subscription, top->turn_ns, screen_fds(), &news));
        TRY(take_news(top, &news));
    }
    return 0;
}

int top_command(const struct arguments *arguments, struct session *session)
{
    uint64_t interval_us = arguments->interval_us ? arguments->interval_us : USUAL_INTERVAL_US;
    /* A screen would vanish with the last of a number of updates. */
    struct top top = {.interval_ns = interval_us * 1000,
                      .updates_left = arguments->count ? arguments->count : INT64_MAX,
                      .on_screen = !arguments->json && !arguments->count && screen_is_possible()};

    TRY(arguments_end(arguments, 1));
    if (interval_us < LEAST_INTERVAL_US)
        return fail(EX_USAGE, "the interval must be at least 0.1 seconds");

    int code = subscription_open(&top.subscription, arguments, session);

    if (!code)
        code = follow(&top);
    screen_close();
    activity_clear(&top.activity);
    subscription_close(&top.subscription);
    return code;
}
