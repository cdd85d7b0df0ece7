#include "server/telemetry/events.h"

#include <errno.h>
#include <nanomsg/nn.h>
#include <nanomsg/pubsub.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/log.h"
#include "server/base/reserves.h"
#include "server/telemetry/statistics.h"

#define INTERVAL_MS 50

/* These keep a message under the 1 MiB that a subscriber takes unless it is told otherwise. */
#define MOST_EVENTS 2048
#define MOST_CLIENTS 2048
#define TEXT_BYTES 256

struct event_batch {
    Gred__Events message;
    Gred__Event *event_list[MOST_EVENTS];
    Gred__Client *client_list[MOST_CLIENTS];
    uint64_t departed[MOST_CLIENTS];
    Gred__Client clients[MOST_CLIENTS];
    struct entry {
        Gred__Event event;
        Gred__Report report;
        char text[TEXT_BYTES];
    } entries[MOST_EVENTS];
};

static bool add_totals(struct event_batch *batch, struct client_record *client)
{
    size_t *count = &batch->message.n_clients;

    if (*count == MOST_CLIENTS)
        return false;
    statistics_of_client(client, &batch->clients[*count]);
    batch->client_list[*count] = &batch->clients[*count];
    ++*count;
    return true;
}

static void publish(uv_timer_t *timer)
{
    struct events *events = GRED_OWNER(timer, struct events, timer);
    Gred__Events *message = &events->batch->message;
    struct gred_list *link;

    while ((link = gred_list_pop(&events->changed)))
        add_totals(events->batch, GRED_OWNER(link, struct client_record, changed));
    message->sequence = ++events->sequence;

    void *bytes = nn_allocmsg(gred__events__get_packed_size(message), 0);

    if (bytes) {
        gred__events__pack(message, bytes);
        if (nn_send(events->socket, &bytes, NN_MSG, NN_DONTWAIT) < 0)
            nn_freemsg(bytes);
    }
    free(events->batch);
    events->batch = NULL;
}

static struct event_batch *batch_to_fill(struct events *events)
{
    struct event_batch *batch = events->batch;

    if (batch || events->socket < 0)
        return batch;

    uint64_t now_ms = uv_now(events->timer.loop);

    if (events->looked_ms != now_ms)
        events->subscribed = nn_get_statistic(events->socket, NN_STAT_CURRENT_CONNECTIONS) > 0;
    events->looked_ms = now_ms;
    if (!events->subscribed || !(batch = events->batch = malloc(sizeof *batch)))
        return NULL;
    gred__events__init(&batch->message);
    batch->message.events = batch->event_list;
    batch->message.clients = batch->client_list;
    batch->message.departed = batch->departed;
    uv_timer_start(&events->timer, publish, INTERVAL_MS, 0);
    return batch;
}

static void note_change(struct events *events, Gred__EventKind kind, struct client_record *client)
{
    Gred__Events *message = &events->batch->message;

    if (kind != GRED__EVENT_KIND__DISCONNECTED) {
        if (gred_list_empty(&client->changed))
            gred_list_insert_before(&events->changed, &client->changed);
        return;
    }
    gred_list_remove(&client->changed);
    if (add_totals(events->batch, client))
        message->departed[message->n_departed++] = client->totals.id;
}

/* A protobuf string must be UTF-8, which neither a client's bytes nor a cut need be. */
static void copy_as_ascii(char *to, const char *from)
{
    for (char *end = to + TEXT_BYTES - 1; *from && to < end; from++)
        *to++ = (char)((unsigned char)*from < 0x80 ? *from : '?');
    *to = 0;
}

Gred__Event *events_add(struct events *events, Gred__EventKind kind, struct client_record *client,
                        const char *text)
{
    struct event_batch *batch = batch_to_fill(events);
    struct timespec now;

    if (!batch)
        return NULL;
    if (client)
        note_change(events, kind, client);

    /* A flood of jobs must not crowd out the rarer events. */
    if (batch->message.n_events >=
        (kind == GRED__EVENT_KIND__JOB_ENDED ? MOST_EVENTS / 8 * 7 : MOST_EVENTS)) {
        batch->message.dropped++;
        return NULL;
    }

    struct entry *entry = &batch->entries[batch->message.n_events];
    Gred__Event *event = batch->event_list[batch->message.n_events++] = &entry->event;

    clock_gettime(CLOCK_REALTIME, &now);
    gred__event__init(event);
    event->kind = kind;
    event->time_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    copy_as_ascii(event->text = entry->text, text ? text : "");
    if (kind == GRED__EVENT_KIND__JOB_ENDED)
        gred__report__init(event->report = &entry->report);
    if (client) {
        event->client = client->totals.id;
        event->uid = client->totals.uid;
        event->tenant = client->totals.tenant;
        event->pid = client->totals.pid;
    }
    return event;
}

static void add_notice(void *events, const char *line)
{
    events_add(events, GRED__EVENT_KIND__NOTICE, NULL, line);
}

/*
 * libnanomsg deletes whatever lies at its address, both when it binds and when it closes. So it
 * binds a name that nothing else has, no longer than "events", and the socket is then renamed.
 */
static const char *bind_and_move(struct events *events, const char *directory)
{
    static const char scheme[] = "ipc://";
    char address[sizeof scheme + PATH_MAX + sizeof "/events"];
    const char *path = address + strlen(scheme);
    struct stat found;
    unsigned number = (unsigned)uv_hrtime();

    do
        snprintf(address, sizeof address, "%s%s/.%05x", scheme, directory, number++ & 0xfffff);
    while (lstat(path, &found) == 0);

    /* libnanomsg also aborts if it cannot start its thread. */
    if (!reserves_have_threads(1))
        return "cannot start a thread";
    if ((events->socket = nn_socket(AF_SP, NN_PUB)) < 0 || nn_bind(events->socket, address) < 0)
        return nn_strerror(nn_errno());
    if (rename(path, events->file.address.sun_path) != 0)
        return strerror(errno);
    socket_file_own(&events->file);
    snprintf(events->address, sizeof events->address, "%s%s", scheme,
             events->file.address.sun_path);
    return NULL;
}

/* Returns why it failed, or NULL. */
static const char *bind_in(struct events *events, const char *directory)
{
    char path[PATH_MAX + sizeof "/events"];
    struct stat file;

    snprintf(path, sizeof path, "%s/events", directory);
    if (!socket_file_name(&events->file, path))
        return "its path is too long for a socket; set events-dir";
    if ((mkdir(directory, 0700) != 0 && errno != EEXIST) || lstat(directory, &file) != 0)
        return strerror(errno);
    if (!S_ISDIR(file.st_mode) || file.st_uid != geteuid() || file.st_mode & (S_IRWXG | S_IRWXO))
        return "it must be a directory of the daemon's user, with mode 0700";

    /* The directory that is named after the main socket goes with that, which is ours now. */
    int lock = socket_file_lock(&events->file);
    const char *why = socket_file_make_way(&events->file, directory == events->made_directory);

    if (!why)
        why = bind_and_move(events, directory);
    close(lock);
    return why;
}

void events_open(struct events *events, uv_loop_t *loop, const char *directory,
                 const char *socket_path)
{
    const char *runtime = getenv("RUNTIME_DIRECTORY");
    char absolute[PATH_MAX];

    gred_list_init(&events->changed);
    uv_timer_init(loop, &events->timer);
    uv_unref((uv_handle_t *)&events->timer);
    if (!*directory && runtime && *runtime)
        directory = runtime;
    if (!*directory) {
        snprintf(events->made_directory, sizeof events->made_directory, "%.4000s.events",
                 realpath(socket_path, absolute) ? absolute : socket_path);
        directory = events->made_directory;
    }

    const char *why = *directory == '/' ? bind_in(events, directory) : "its path must be absolute";

    if (why) {
        log_line(LOG_WARNING, "no event stream at %s/events: %s", directory, why);
        events_close(events);
        return;
    }
    log_tap(add_notice, events);
}

void events_close(struct events *events)
{
    log_tap(NULL, NULL);
    if (events->batch) {
        uv_timer_stop(&events->timer);
        publish(&events->timer);
    }
    socket_file_remove(&events->file);
    if (events->socket >= 0)
        nn_close(events->socket);
    rmdir(events->made_directory);
    events->socket = -1;
    *events->address = *events->made_directory = 0;
}
