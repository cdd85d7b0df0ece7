/* Every wait of the library is a loop around gred_client_pause(), and so has the same limits. */
#include <limits.h>
#include <poll.h>
#include <time.h>

#include "client/library/client.h"

/* How often to try a socket whose queue of new connections is full. No event tells of room. */
#define DIAL_MS 10

int64_t gred_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void gred_set_timeout(gred_client *client, int timeout_ms)
{
    if (client)
        client->timeout_ms = timeout_ms;
}

void gred_client_set_sleeper(gred_client *client, gred_sleeper *sleeper, void *context)
{
    client->sleeper = sleeper;
    client->sleeper_context = context;
}

void gred_client_limit(gred_client *client, int timeout_ms)
{
    client->until_ms = timeout_ms < 0 ? GRED_NEVER : gred_now_ms() + timeout_ms;
}

/* As poll() takes it. */
static int time_until(int64_t then_ms)
{
    return then_ms == GRED_NEVER ? -1
                                 : (int)gred_min(gred_max(then_ms - gred_now_ms(), 0), INT_MAX);
}

static int64_t next_timer(const gred_client *client)
{
    if (client->fd < 0 || client->stage == GRED_OPEN)
        return client->alarm_ms;
    return gred_min(client->alarm_ms,
                    client->stage == GRED_DIALLING ? gred_now_ms() + DIAL_MS : client->greet_by_ms);
}

int gred_poll_events(const gred_client *client, int *timeout_ms)
{
    *timeout_ms = client && *client->unforked ? time_until(next_timer(client)) : -1;
    return client && client->out.size ? POLLIN | POLLOUT : POLLIN;
}

/* ---- Requests that the daemon does not end in time ---- */

static void set_alarm(gred_client *client, struct gred_call *call, int64_t due_ms)
{
    call->due_ms = due_ms;
    client->alarm_ms = gred_min(client->alarm_ms, due_ms);
}

void gred_call_set_deadline(gred_client *client, struct gred_call *call, uint64_t deadline_us)
{
    set_alarm(client, call, gred_now_ms() + (int64_t)(deadline_us / 1000) + 1);
}

/* The grace counts from now: the reply may be there, behind others that nobody has read. */
static void begin_grace(gred_client *client, struct gred_call *call, gred_status verdict)
{
    if (call->verdict)
        return;
    call->verdict = verdict;
    set_alarm(client, call, gred_now_ms() + (call->in_place ? GRED_LONG_GRACE_MS : GRED_GRACE_MS));
}

void gred_call_stop(gred_client *client, struct gred_call *call)
{
    gred_call_cancel(client, call);
    begin_grace(client, call, GRED_ERR_CANCELLED);
}

static void look_at_alarms(gred_client *client, struct gred_list *calls, int64_t now_ms)
{
    GRED_LIST_EACH(link, calls) {
        struct gred_call *call = GRED_OWNER(link, struct gred_call, link);

        if (call->answered)
            continue;
        if (call->due_ms > now_ms)
            set_alarm(client, call, call->due_ms);
        else if (call->verdict)
            gred_call_give_up(client, call, call->verdict);
        else
            begin_grace(client, call, GRED_ERR_DEADLINE);
    }
}

/* ---- Waiting ---- */

void gred_client_advance(gred_client *client)
{
    gred_client_send(client);
    gred_client_receive_some(client);
    if (client->stage != GRED_OPEN && client->fd >= 0)
        gred_client_go_on_connecting(client);
    if (client->alarm_ms != GRED_NEVER && client->alarm_ms <= gred_now_ms()) {
        gred_client_receive(client);
        client->alarm_ms = GRED_NEVER;
        look_at_alarms(client, &client->in_flight, gred_now_ms());
        look_at_alarms(client, &client->postponed, gred_now_ms());
    }
    gred_client_send(client);
}

gred_status gred_client_yield(gred_client *client, int timeout_ms)
{
    int64_t until_ms = client->until_ms;
    bool goes_on = !client->sleeper || client->sleeper(client->sleeper_context, timeout_ms);

    /* Other calls may have come and gone meanwhile. */
    client->until_ms = until_ms;
    return goes_on ? GRED_OK
                   : gred_fail(&client->error, GRED_ERR_CANCELLED, "the call was interrupted");
}

gred_status gred_client_pause(gred_client *client)
{
    if (time_until(client->until_ms) == 0)
        return gred_fail(&client->error, GRED_ERR_DEADLINE,
                         "the daemon has not answered within the client's time limit");

    int timeout_ms = time_until(gred_min(client->until_ms, next_timer(client)));

    /* In recv(), the thread would also be woken, for nothing, when the daemon reads. */
    if (client->sleeper)
        GRED_TRY(gred_client_yield(client, timeout_ms));
    else
        poll(&(struct pollfd){gred_fd(client), (short)gred_poll_events(client, &(int){0}), 0}, 1,
             timeout_ms);
    gred_client_advance(client);
    return GRED_OK;
}

gred_status gred_call_await(gred_client *client, struct gred_call *call)
{
    if (!call->answered)
        gred_client_advance(client);
    while (!call->answered)
        GRED_TRY(gred_client_pause(client));
    return GRED_OK;
}

void gred_calls_abandon(gred_client *client, struct gred_call *const *calls, size_t count)
{
    struct gred_error why = client->error;

    for (size_t i = 0; i < count; i++)
        gred_call_stop(client, calls[i]);
    for (size_t i = 0; i < count; i++) {
        gred_call_await(client, calls[i]);
        gred_call_free(client, calls[i]);
    }
    gred_client_send(client);
    client->error = why;
}

gred_status gred_call_finish(gred_client *client, struct gred_call *call)
{
    gred_status status = gred_call_await(client, call);

    if (status)
        gred_calls_abandon(client, &call, 1);
    return status;
}
