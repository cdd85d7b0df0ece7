#include "client/cli/commands/activity.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/cli/util/clock.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/identity.h"

/* The last totals of a client may be published a little after it has left the daemon's list. */
#define MAX_ABSENCE_NS 2000000000

struct tracked {
    gred_client_info now, before; /* their `tenant` was only lent, and is not to be read */
    struct phrase process, tenant;
    uint64_t listed_ns; /* when it was last in the daemon's list */
    uint64_t missed_ns; /* when it first was not; or 0 */
};

/* Where the client is, or belongs. */
static size_t place_of(const struct activity *activity, uint64_t id)
{
    size_t low = 0, high = activity->tracked_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (activity->tracked[middle].now.id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int insert(struct activity *activity, size_t place, const gred_client_info *client)
{
    if (activity->tracked_count == activity->capacity) {
        size_t capacity = 2 * activity->capacity + 16;
        struct tracked *larger = reallocarray(activity->tracked, capacity, sizeof *larger);

        if (!larger)
            return fail_no_memory();
        activity->tracked = larger;
        activity->capacity = capacity;
    }

    struct tracked *tracked = &activity->tracked[place];

    memmove(tracked + 1, tracked, (activity->tracked_count++ - place) * sizeof *tracked);
    *tracked = (struct tracked){.now = *client,
                                .process = process_phrase(client->pid),
                                .tenant = phrase_of("%s", client->tenant)};
    return 0;
}

/* `listed_ns` is 0 for totals from the stream, which may be older than those that we have. */
static int update(struct activity *activity, const gred_client_info *client, uint64_t listed_ns)
{
    size_t place = place_of(activity, client->id);

    if (client->pid == getpid())
        return 0;
    if (place == activity->tracked_count || activity->tracked[place].now.id != client->id) {
        if (!listed_ns && client->id < activity->first_new_id)
            return 0;
        TRY(insert(activity, place, client));
    }

    struct tracked *tracked = &activity->tracked[place];

    if (listed_ns)
        tracked->listed_ns = listed_ns;
    if (client->jobs >= tracked->now.jobs && client->failed_jobs >= tracked->now.failed_jobs)
        tracked->now = *client;
    return 0;
}

int activity_hear(struct activity *activity, const Gred__Events *events)
{
    for (size_t i = 0; i < events->n_clients; i++) {
        const Gred__Client *client = events->clients[i];
        gred_client_info totals = {.id = client->id,
                                   .uid = client->uid,
                                   .pid = client->pid,
                                   .jobs = client->jobs,
                                   .failed_jobs = client->failed_jobs,
                                   .bytes = client->bytes,
                                   .queued_ns = client->queued_ns,
                                   .run_ns = client->run_ns,
                                   .batched = client->batched,
                                   .tenant = client->tenant,
                                   .sharers = client->sharers};

        TRY(update(activity, &totals, 0));
    }
    return 0;
}

/* Adds what a client did between two readings of its totals. */
static void add_work(gred_client_info *sum, const struct tracked *tracked)
{
    const gred_client_info *now = &tracked->now, *before = &tracked->before;

    sum->jobs += now->jobs - before->jobs;
    sum->failed_jobs += now->failed_jobs - before->failed_jobs;
    sum->bytes += now->bytes - before->bytes;
    sum->queued_ns += now->queued_ns - before->queued_ns;
    sum->run_ns += now->run_ns - before->run_ns;
    sum->batched += now->batched - before->batched;
    sum->sharers += now->sharers - before->sharers;
}

static struct usage *usage_of_connected(struct activity *activity, const struct tracked *tracked)
{
    const gred_client_info *now = &tracked->now;
    struct usage *usage = &activity->usages[activity->usage_count++];

    activity->connected++;
    usage->process = tracked->process;
    usage->tenant = tracked->tenant;
    usage->client = (gred_client_info){.id = now->id,
                                       .uid = now->uid,
                                       .pid = now->pid,
                                       .unanswered = now->unanswered,
                                       .shared_bytes = now->shared_bytes,
                                       .resident_bytes = now->resident_bytes};
    return usage;
}

/* A script that runs one command after another would otherwise fill the screen. */
static struct usage *usage_of_ended(struct activity *activity, const struct tracked *tracked)
{
    struct usage *usage = activity->usages, *end = usage + activity->usage_count;

    while (usage < end && !(usage->ended && usage->client.uid == tracked->now.uid &&
                            strcmp(usage->tenant.text, tracked->tenant.text) == 0))
        usage++;
    activity->usage_count += usage == end;
    usage->client.uid = tracked->now.uid;
    usage->tenant = tracked->tenant;
    usage->ended++;
    return usage;
}

static int busiest_first(const void *left, const void *right)
{
    const gred_client_info *a = &((const struct usage *)left)->client;
    const gred_client_info *b = &((const struct usage *)right)->client;

    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static int sum_up(struct activity *activity, uint64_t now_ns)
{
    free(activity->usages);
    activity->usage_count = activity->connected = 0;
    activity->total = (gred_client_info){0};
    activity->seconds = (double)(now_ns - activity->start_ns) / 1e9;
    if (!(activity->usages = calloc(activity->tracked_count + 1, sizeof *activity->usages)))
        return fail_no_memory();
    for (size_t i = 0; i < activity->tracked_count; i++) {
        const struct tracked *tracked = &activity->tracked[i];
        const gred_client_info *now = &tracked->now, *before = &tracked->before;

        if (tracked->listed_ns == now_ns)
            add_work(&usage_of_connected(activity, tracked)->client, tracked);
        else if (now->jobs != before->jobs || now->failed_jobs != before->failed_jobs)
            add_work(&usage_of_ended(activity, tracked)->client, tracked);
        add_work(&activity->total, tracked);
    }
    qsort(activity->usages, activity->usage_count, sizeof *activity->usages, busiest_first);
    for (size_t i = 0; i < activity->usage_count; i++)
        activity->usages[i].client.tenant = activity->usages[i].tenant.text;
    return 0;
}

static void begin_interval(struct activity *activity, uint64_t now_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < activity->tracked_count; i++) {
        struct tracked *tracked = &activity->tracked[i];

        tracked->before = tracked->now;
        if (tracked->listed_ns == now_ns)
            tracked->missed_ns = 0;
        else if (!tracked->missed_ns)
            tracked->missed_ns = now_ns;
        if (!tracked->missed_ns || tracked->missed_ns + MAX_ABSENCE_NS > now_ns)
            activity->tracked[kept++] = *tracked;
    }
    activity->tracked_count = kept;
    activity->start_ns = now_ns;
}

int activity_turn(struct activity *activity, gred_client *client)
{
    const gred_client_info *const *clients;
    size_t count;

    TRY(check(client, gred_daemon_clients(client, &clients, &count)));

    uint64_t now_ns = clock_now_ns();

    for (size_t i = 0; i < count; i++) {
        TRY(update(activity, clients[i], now_ns));
        if (!activity->start_ns && clients[i]->id >= activity->first_new_id)
            activity->first_new_id = clients[i]->id + 1;
    }
    if (activity->start_ns)
        TRY(sum_up(activity, now_ns));
    begin_interval(activity, now_ns);
    return 0;
}

void activity_clear(struct activity *activity)
{
    free(activity->tracked);
    free(activity->usages);
    *activity = (struct activity){0};
}
