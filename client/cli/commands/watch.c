/* gpureduce watch: a line of JSON for each event. */
#include <unistd.h>

#include "client/cli/commands/commands.h"
#include "client/cli/session/subscription.h"
#include "client/cli/util/clock.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/identity.h"

/* A later daemon may know more kinds, operators and types than this program does. */
static json_t *enum_json(const char *name, int number)
{
    return name ? json_string(name) : json_integer(number);
}

static json_t *line_of(json_t *kind, uint64_t time_ns)
{
    return json_pack("{s:o, s:I}", "kind", kind, "time_ns", (json_int_t)time_ns);
}

/* Takes over both objects. */
static int print_line(json_t *line, json_t *details)
{
    if (json_object_update_new(line, details) != 0) {
        json_decref(line);
        return fail_no_memory();
    }
    return print_json_line(line);
}

/* A line that this program adds to the daemon's. */
static int print_remark(const char *kind, json_t *details)
{
    return print_line(line_of(json_string(kind), clock_date_ns()), details);
}

static json_t *sender_json(const Gred__Event *event)
{
    return json_pack("{s:I, s:I, s:o, s:i, s:o*}", "client", (json_int_t)event->client, "uid",
                     (json_int_t)event->uid, "user",
                     plain_json(owner_phrase(event->uid, event->tenant).text), "pid", event->pid,
                     "tenant", tenant_json(event->tenant));
}

static json_t *job_json(const Gred__Event *event)
{
    const Gred__Report *report = event->report;
    json_t *job = json_pack("{s:o, s:o, s:o}", "status",
                            enum_json(gred_status_name((gred_status)event->status), event->status),
                            "op", enum_json(gred_op_name((gred_op)event->op), event->op), "dtype",
                            enum_json(gred_dtype_name((gred_dtype)event->dtype), event->dtype));

    if (event->status != GRED__STATUS__OK)
        json_object_set_new(job, "message", plain_json(event->text));
    else if (report)
        json_object_update_new(
            job,
            json_pack("{s:s, s:I, s:I, s:I, s:I, s:I, s:I}", "device",
                      device_name((gred_device)report->device), "bytes", (json_int_t)event->bytes,
                      "queued_ns", (json_int_t)report->queued_ns, "run_ns",
                      (json_int_t)report->run_ns, "slices", (json_int_t)report->slices, "batch",
                      (json_int_t)event->batch, "sharers", (json_int_t)report->sharers));
    return job;
}

static json_t *details_json(const Gred__Event *event)
{
    switch (event->kind) {
    case GRED__EVENT_KIND__JOB_ENDED:
        return job_json(event);
    case GRED__EVENT_KIND__CONNECTED:
        return json_pack("{s:o}", "process", plain_json(process_phrase(event->pid).text));
    case GRED__EVENT_KIND__DISCONNECTED:
        return json_object();
    case GRED__EVENT_KIND__KERNEL_LOADED:
        return json_pack("{s:o, s:I}", "description", plain_json(event->text), "compile_ns",
                         (json_int_t)event->duration_ns);
    default:
        return json_pack("{s:o}", "message", plain_json(event->text));
    }
}

static int print_event(const Gred__Event *event)
{
    static const char *const kinds[] = {
        [GRED__EVENT_KIND__JOB_ENDED] = "job",
        [GRED__EVENT_KIND__CONNECTED] = "connected",
        [GRED__EVENT_KIND__DISCONNECTED] = "disconnected",
        [GRED__EVENT_KIND__KERNEL_LOADED] = "kernel",
        [GRED__EVENT_KIND__NOTICE] = "notice",
    };
    const char *kind = (size_t)event->kind < COUNT(kinds) ? kinds[event->kind] : NULL;
    json_t *line = line_of(enum_json(kind, event->kind), event->time_ns);

    if (event->client)
        json_object_update_new(line, sender_json(event));
    return print_line(line, details_json(event));
}

static int print_loss(uint64_t messages, uint64_t events)
{
    if (!messages && !events)
        return 0;
    return print_remark("lost", json_pack("{s:I, s:I}", "messages", (json_int_t)messages, "events",
                                          (json_int_t)events));
}

static int print_message(const struct news *news, int64_t *left)
{
    const Gred__Events *message = news->events;
    pid_t self = getpid();

    TRY(print_loss(news->lost_messages, 0));
    for (size_t i = 0; i < message->n_events && *left; i++) {
        if (message->events[i]->pid == self)
            continue;
        TRY(print_event(message->events[i]));
        --*left;
    }
    return print_loss(0, message->dropped);
}

static int print_joined(struct session *session)
{
    gred_daemon_info info;

    /* If it has gone again, that is the next news. */
    if (session_describe(session, &info))
        return 0;
    return print_remark("watching", json_pack("{s:s, s:i}", "instance_id",
                                              instance_phrase(&info).text, "pid", info.pid));
}

static int watch(struct subscription *subscription, int64_t left)
{
    static const int no_others[] = {-1, -1};
    struct news news;

    while (left) {
        TRY(subscription_wait(subscription, SUBSCRIPTION_FOR_EVER, no_others, &news));
        if (news.kind == NEWS_MESSAGE)
            TRY(print_message(&news, &left));
        else if (news.kind == NEWS_JOINED)
            TRY(print_joined(subscription->session));
        else if (news.kind == NEWS_GONE)
            TRY(print_remark("gone", json_object()));
        TRY(flush_output());
    }
    return 0;
}

int watch_command(const struct arguments *arguments, struct session *session)
{
    struct subscription subscription;

    TRY(arguments_end(arguments, 1));

    int code = subscription_open(&subscription, arguments, session);

    if (!code)
        code = watch(&subscription, arguments->count ? arguments->count : INT64_MAX);
    subscription_close(&subscription);
    return code;
}
