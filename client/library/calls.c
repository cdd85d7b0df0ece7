#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/library/client.h"
#include "proto/frame.h"

static const struct gred_error no_memory = {GRED_ERR_NO_MEMORY, "out of host memory"};

/* One fewer than the daemon takes by default before it stops reading, so a cancel is still heard.
 */
#define MOST_OWED 4095

static struct gred_call *call_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct gred_call, link);
}

/* ---- On the way out ---- */

static bool has_room(const gred_client *client)
{
    return gred_stream_has_room(client) && client->owed < MOST_OWED;
}

static Gred__Request *copy_of(const Gred__Request *request)
{
    size_t size = gred__request__get_packed_size(request);
    uint8_t *packed = malloc(size + 1);
    Gred__Request *copy =
        packed ? gred__request__unpack(NULL, gred__request__pack(request, packed), packed) : NULL;

    free(packed);
    return copy;
}

/* Leaves the client's last error alone, which may belong to a call that is ending. */
static struct gred_call *hold(gred_client *client, const Gred__Request *request,
                              enum gred_order order)
{
    struct gred_route route = gred_route_of(++client->last_ticket);
    struct gred_call *call = malloc(sizeof *call);

    if (!call)
        return NULL;
    if (gred_route_is(&route, GRED_FAREWELL_ID))
        client->last_ticket++;
    memset(call, 0, offsetof(struct gred_call, failure.message));
    call->ticket = client->last_ticket;
    call->connection = client->connection;
    call->kind = GRED_CALL_INTERNAL;
    call->fd = -1;
    call->due_ms = GRED_NEVER;
    if (order == GRED_AT_ONCE ||
        (order == GRED_IN_ORDER && gred_list_empty(&client->postponed) && has_room(client)))
        call->owed = gred_stream_append(client, call->ticket, request);
    else
        call->postponed = copy_of(request);
    if (!call->owed && !call->postponed) {
        free(call);
        return NULL;
    }
    client->owed += call->owed;
    gred_list_insert_before(call->owed ? &client->in_flight : &client->postponed, &call->link);
    return call;
}

gred_status gred_call_hold(gred_client *client, const Gred__Request *request, enum gred_order order,
                           struct gred_call **result)
{
    if (client->fd < 0)
        return gred_fail(&client->error, GRED_ERR_DISCONNECTED, "%s", client->ending.message);
    *result = hold(client, request, order);
    return *result ? GRED_OK : gred_no_memory(&client->error);
}

/* Holds a request whose reply does not matter. */
static void tell(gred_client *client, const Gred__Request *request, enum gred_order order)
{
    struct gred_call *call = client->fd < 0 ? NULL : hold(client, request, order);

    if (call) {
        call->kind = GRED_CALL_UNHEEDED;
        call->answered = true;
    }
}

void gred_client_release(gred_client *client, uint64_t handle, enum gred_order order)
{
    Gred__Request request = GRED__REQUEST__INIT;

    request.kind_case = GRED__REQUEST__KIND_RELEASE;
    request.release = handle;
    tell(client, &request, order);
}

static bool can_go(const gred_client *client, const struct gred_call *call)
{
    for (int i = 0; i < GRED_SLOTS; i++)
        if (call->shares[i])
            return false;

    /* A descriptor belongs to the request whose first byte it travels with. */
    return has_room(client) && (call->fd < 0 || !client->out.size);
}

/* A share keeps its request and its descriptor, as it may be sent again. */
static bool put_out(gred_client *client, struct gred_call *call)
{
    int fd = call->fd < 0 ? -1 : fcntl(call->fd, F_DUPFD_CLOEXEC, 0);

    if ((fd < 0 && call->fd >= 0) || !gred_stream_append(client, call->ticket, call->postponed)) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    if (fd >= 0) {
        client->out_fd = fd;
    } else {
        gred__request__free_unpacked(call->postponed, NULL);
        call->postponed = NULL;
    }
    call->owed = true;
    client->owed++;
    gred_list_move_to_end(&client->in_flight, &call->link);
    return true;
}

void gred_calls_release(gred_client *client)
{
    while (!gred_list_empty(&client->postponed)) {
        struct gred_call *call = call_of(client->postponed.next);

        if (call->failure.status)
            gred_call_fail(client, call, &call->failure);
        else if (!can_go(client, call))
            break;
        else if (!put_out(client, call))
            gred_call_fail(client, call, &no_memory);
    }
}

/* ---- Answers ---- */

static void settle(gred_client *client, struct gred_call *call)
{
    bool failed = !call->reply || call->reply->status;

    call->answered = true;
    client->news++;
    gred_list_move_to_end(&client->answered, &call->link);
    gred_repeats_settle(&client->repeats, call->ticket, !failed);
    if (call->ticket == client->last_job) {
        client->last_job_failed = failed;
        client->last_job_unknown |= !call->reply;
    }
    if (call->kind == GRED_CALL_UNHEEDED)
        gred_call_free(client, call);
    else if (call->kind == GRED_CALL_SHARE)
        gred_share_settle(client, call);
}

static struct gred_call *find_owed(struct gred_list *calls, const struct gred_route *route)
{
    GRED_LIST_EACH(link, calls)
        if (call_of(link)->owed && gred_route_is(route, call_of(link)->ticket))
            return call_of(link);
    return NULL;
}

bool gred_calls_deliver(gred_client *client, const struct gred_route *route, Gred__Reply *reply)
{
    struct gred_call *call = find_owed(&client->in_flight, route);

    if (!call && !(call = find_owed(&client->answered, route)))
        return false;
    call->owed = false;
    client->owed--;
    call->reply = reply;
    if (call->kind == GRED_CALL_UNHEEDED)
        gred_call_free(client, call);
    else if (!call->answered)
        settle(client, call);
    return true;
}

/* The daemon never hears of a postponed job that fails, and so cannot skip the one behind it. */
static void skip_follower(gred_client *client, struct gred_call *call)
{
    for (struct gred_list *link = call->link.next; link != &client->postponed; link = link->next) {
        if (!call_of(link)->is_job)
            continue;
        if (call_of(link)->follows)
            gred_error_set(&call_of(link)->failure, GRED_ERR_SKIPPED,
                           "the job before this one failed");
        return;
    }
}

void gred_call_fail(gred_client *client, struct gred_call *call, const struct gred_error *why)
{
    if (call->is_job && call->postponed)
        skip_follower(client, call);
    call->failure = *why;
    settle(client, call);
}

void gred_calls_fail(gred_client *client)
{
    client->owed = 0;
    GRED_LIST_EACH(link, &client->answered)
        call_of(link)->owed = false;
    while (!gred_list_empty(&client->in_flight)) {
        call_of(client->in_flight.next)->owed = false;
        gred_call_fail(client, call_of(client->in_flight.next), &client->ending);
    }
    while (!gred_list_empty(&client->postponed))
        gred_call_fail(client, call_of(client->postponed.next), &client->ending);
}

void gred_call_cancel(gred_client *client, struct gred_call *call)
{
    static const struct gred_error why = {GRED_ERR_CANCELLED, "the job was cancelled"};
    Gred__Request request = GRED__REQUEST__INIT;

    if (call->answered || call->cancelled)
        return;
    call->cancelled = true;
    request.kind_case = GRED__REQUEST__KIND_CANCEL;
    request.cancel = (uint32_t)call->ticket;
    if (call->owed)
        tell(client, &request, GRED_AT_ONCE);
    else
        gred_call_fail(client, call, &why);
}

void gred_call_give_up(gred_client *client, struct gred_call *call, gred_status status)
{
    struct gred_error why;

    gred_error_set(&why, status, "%s, and the daemon has not answered",
                   status == GRED_ERR_DEADLINE ? "the job's deadline has passed"
                                               : "the job was cancelled");
    if (call->owed)
        gred_call_cancel(client, call);
    gred_call_fail(client, call, &why);
}

gred_status gred_call_status(gred_client *client, const struct gred_call *call)
{
    if (call->failure.status)
        client->error = call->failure;
    else if (call->reply->status)
        gred_error_set(&client->error, (gred_status)call->reply->status, "%s",
                       call->reply->message);
    else
        return GRED_OK;
    return client->error.status;
}

void gred_call_free(gred_client *client, struct gred_call *call)
{
    if (!call->answered) {
        call->kind = GRED_CALL_INTERNAL;
        gred_call_give_up(client, call, GRED_ERR_CANCELLED);
    }
    gred_list_remove(&call->link);
    for (int slot = 0; call->mirrors && slot < GRED_SLOTS; slot++)
        gred_staging_return(call->mirrors[slot].staging, call->owed);
    if (call->reply && call->reply->buffer && call->connection == client->connection)
        gred_client_release(client, call->reply->buffer, GRED_IN_ORDER);
    if (call->fd >= 0)
        close(call->fd);
    gred__request__free_unpacked(call->postponed, NULL);
    gred__reply__free_unpacked(call->reply, NULL);
    free(call->mirrors);
    if (!call->owed) {
        free(call);
        return;
    }
    *call = (struct gred_call){.ticket = call->ticket,
                               .connection = call->connection,
                               .kind = GRED_CALL_UNHEEDED,
                               .answered = true,
                               .owed = true,
                               .fd = -1};
    gred_list_insert_before(&client->in_flight, &call->link);
}

/* ---- Round trips ---- */

gred_status gred_client_ask(gred_client *client, const Gred__Request *request,
                            const Gred__Reply **reply)
{
    struct gred_call *call;

    GRED_TRY(gred_call_hold(client, request, GRED_IN_ORDER, &call));
    GRED_TRY(gred_call_finish(client, call));

    gred_status status = gred_call_status(client, call);

    gred__reply__free_unpacked(client->lent_reply, NULL);
    *reply = client->lent_reply = call->reply;
    call->reply = NULL;
    gred_call_free(client, call);
    return status;
}

gred_status gred_client_query(gred_client *client, Gred__Request__KindCase kind,
                              const Gred__Reply **reply)
{
    Gred__Empty empty = GRED__EMPTY__INIT;
    Gred__Request request = GRED__REQUEST__INIT;

    request.kind_case = kind;
    request.status = &empty; /* the kinds are a union */
    GRED_TRY(gred_client_begin(client));
    return gred_client_ask(client, &request, reply);
}

void *gred_client_lend(gred_client *client, size_t bytes)
{
    free(client->lent_memory);
    client->lent_memory = calloc(1, bytes + 1);
    if (!client->lent_memory)
        (void)gred_no_memory(&client->error);
    return client->lent_memory;
}

void *gred_client_lend_list(gred_client *client, size_t count, size_t item_bytes, void *list)
{
    char **pointers = gred_client_lend(client, count * (sizeof *pointers + item_bytes));

    if (!pointers)
        return NULL;
    for (size_t i = 0; i < count; i++)
        pointers[i] = (char *)(pointers + count) + i * item_bytes;
    memcpy(list, &pointers, sizeof pointers);
    return pointers + count;
}

struct gred_loan gred_loan_take(gred_client *client)
{
    struct gred_loan loan = {client->lent_reply, client->lent_memory};

    client->lent_reply = NULL;
    client->lent_memory = NULL;
    return loan;
}

void gred_loan_free(struct gred_loan loan)
{
    gred__reply__free_unpacked(loan.reply, NULL);
    free(loan.memory);
}

void gred_give_sized(void *to, const void *from)
{
    size_t theirs = *(size_t *)to, ours = *(const size_t *)from;

    memset(to, 0, theirs);
    memcpy(to, from, theirs < ours ? theirs : ours);
    *(size_t *)to = theirs;
}
