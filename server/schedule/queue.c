#include "server/schedule/queue.h"

#include <stdlib.h>

/* What a slice costs beyond its bytes, so that a flood of tiny jobs is not free. */
#define SLICE_OVERHEAD_BYTES 16384

#define LONG_TASK_NS 20000000

static struct client_queue *client_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct client_queue, link);
}

static struct task *task_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct task, progress.link);
}

void client_queue_init(struct client_queue *client, struct client_queue *parent)
{
    *client = (struct client_queue){.parent = parent};
    gred_list_init(&client->link);
    gred_list_init(&client->members);
}

void queue_init(struct queue *queue, uv_async_t *wake_loop)
{
    *queue = (struct queue){.wake_loop = wake_loop};
    if (uv_mutex_init(&queue->mutex) || uv_cond_init(&queue->work))
        abort();
    client_queue_init(&queue->users, NULL);
    gred_list_init(&queue->batches);
    gred_list_init(&queue->finished);
}

void queue_destroy(struct queue *queue)
{
    uv_cond_destroy(&queue->work);
    uv_mutex_destroy(&queue->mutex);
}

static struct client_queue *parent_of(struct queue *queue, const struct client_queue *client)
{
    return client->parent ? client->parent : &queue->users;
}

/* Puts a client queue where it now belongs among its parent's members, or out of the queue. */
static void reposition(struct client_queue *client, struct client_queue *parent)
{
    struct gred_list *place = &parent->members;

    gred_list_remove(&client->link);
    if (gred_list_empty(&client->members))
        return;
    while (place->previous != &parent->members &&
           client_of(place->previous)->served > client->served)
        place = place->previous;
    gred_list_insert_before(place, &client->link);
}

/* Charges a connection and its user for a slice that they take, and repositions each. */
static void charge(struct queue *queue, struct client_queue *connection, uint64_t cost)
{
    for (struct client_queue *client = connection; client; client = client->parent) {
        struct client_queue *parent = parent_of(queue, client);

        /* Being away earns no credit. */
        if (client->served < parent->virtual_time)
            client->served = parent->virtual_time;
        if (cost)
            parent->virtual_time = client->served;
        else if (gred_list_empty(&client->link) == gred_list_empty(&client->members))
            return;
        client->served += cost;
        reposition(client, parent);
    }
}

/* Charges what a batch has taken beyond its estimate. The virtual time stays, so others keep their
 * credit.
 */
static void surcharge(struct queue *queue, struct batch *batch)
{
    if (batch->measured_cost <= batch->charged_cost)
        return;
    for (int i = 0; i < batch->count; i++) {
        for (struct client_queue *client = batch->claims[i].task->client_queue; client;
             client = client->parent) {
            client->served += (batch->measured_cost - batch->charged_cost) / (uint64_t)batch->count;
            reposition(client, parent_of(queue, client));
        }
    }
    batch->charged_cost = batch->measured_cost;
}

/* Offers the slices of the task's current stage, or reports the task finished. */
static void begin_stage(struct queue *queue, struct task *task)
{
    struct progress *progress = &task->progress;
    struct client_queue *client = task->client_queue;

    progress->claimed = 0;
    progress->slices = task->error.status ? 0 : task_slices(task, progress->stage);
    if (!progress->slices) {
        progress->ended_ns = uv_hrtime();
        if (gred_list_empty(&queue->finished))
            uv_async_send(queue->wake_loop);
        gred_list_insert_before(&queue->finished, &progress->link);
        return;
    }
    gred_list_insert_before(progress->stage ? client->members.next : &client->members,
                            &progress->link);
    charge(queue, client, 0);
}

/* Each worker wakes the next, so that no more of them wake than there is work for. */
static void unlock_and_wake(struct queue *queue)
{
    bool wakes = queue->idle_workers && !gred_list_empty(&queue->users.members);

    uv_mutex_unlock(&queue->mutex);
    if (wakes)
        uv_cond_signal(&queue->work);
}

void queue_push(struct queue *queue, struct task *task)
{
    uv_mutex_lock(&queue->mutex);
    begin_stage(queue, task);
    uv_mutex_unlock(&queue->mutex);
    queue->pushed = true;
}

void queue_wake(struct queue *queue)
{
    if (!queue->pushed)
        return;
    queue->pushed = false;
    uv_mutex_lock(&queue->mutex);
    unlock_and_wake(queue);
}

uint64_t queue_busy_ns(struct queue *queue)
{
    uint64_t busy_ns = 0;

    uv_mutex_lock(&queue->mutex);
    if (!gred_list_empty(&queue->batches))
        busy_ns = uv_hrtime() - GRED_OWNER(queue->batches.next, struct batch, link)->since_ns;
    uv_mutex_unlock(&queue->mutex);
    return busy_ns;
}

/* Withdraws the slices that nobody has claimed. Returns whether there were any. */
static bool fail(struct queue *queue, struct task *task, const struct gred_error *why)
{
    struct progress *progress = &task->progress;

    /* A fault must reach the loop even from a task that has been cancelled. */
    if (!task->error.status || why->status == GRED_ERR_DEVICE)
        task->error = *why;
    if (progress->claimed == progress->slices)
        return false;
    progress->slices = progress->claimed;
    gred_list_remove(&progress->link);
    charge(queue, task->client_queue, 0);
    return true;
}

void queue_cancel(struct queue *queue, struct task *task, const struct gred_error *why)
{
    uv_mutex_lock(&queue->mutex);
    if (!task->progress.ended_ns && fail(queue, task, why) && !task->progress.running)
        begin_stage(queue, task);
    uv_mutex_unlock(&queue->mutex);
}

struct task *queue_collect(struct queue *queue)
{
    uv_mutex_lock(&queue->mutex);

    struct gred_list *link = gred_list_pop(&queue->finished);

    uv_mutex_unlock(&queue->mutex);
    return link ? task_of(link) : NULL;
}

void queue_close(struct queue *queue)
{
    uv_mutex_lock(&queue->mutex);
    queue->closed = true;
    uv_cond_broadcast(&queue->work);
    uv_mutex_unlock(&queue->mutex);
}

static struct claim next_of(const struct client_queue *connection)
{
    struct task *task = task_of(connection->members.next);

    return (struct claim){
        .task = task, .stage = task->progress.stage, .slice = task->progress.claimed};
}

static bool peek(struct queue *queue, struct claim *claim)
{
    if (gred_list_empty(&queue->users.members))
        return false;
    *claim = next_of(client_of(client_of(queue->users.members.next)->members.next));
    return true;
}

int64_t claim_bytes(const struct claim *claim)
{
    const struct task *task = claim->task;

    if (task->kind != TASK_JOB)
        return gred_min(task->slice_bytes, task->bytes - claim->slice * task->slice_bytes);

    const struct gred_pass *pass = &task->plan.passes[claim->stage];
    const struct gred_work *work = &pass->work;
    struct gred_slice slice = gred_pass_slice(pass, claim->slice);
    int64_t positions = gred_min(slice.chunks * work->chunk, work->positions);

    return slice.rows * gred_pass_bytes(pass, slice.chunks, positions);
}

int64_t claim_work(const struct claim *claim)
{
    const struct task *task = claim->task;

    return claim_bytes(claim) *
           (task->kind == TASK_JOB ? task->plan.passes[claim->stage].weight : 1);
}

/* Returns what the slice costs its owner. */
static uint64_t add_to_batch(struct batch *batch, const struct claim *claim)
{
    struct progress *progress = &claim->task->progress;

    batch->claims[batch->count++] = *claim;
    if (progress->slices_run++ == 0)
        progress->started_ns = batch->since_ns;
    progress->running++;
    return (uint64_t)claim_work(claim) + SLICE_OVERHEAD_BYTES;
}

/* Moves a task on to its next stage, if that can go in the batch behind `claim`. */
static bool follow(struct batch *batch, struct claim *claim)
{
    struct task *task = claim->task;

    if (!batch->can_follow || batch->count == batch->most || task->progress.slices != 1 ||
        task_slices(task, claim->stage + 1) != 1)
        return false;
    claim->stage++;
    claim->depth++;
    if (!batch->can_follow(batch, claim))
        return false;
    task->progress.stage++;
    return true;
}

/* For a task that has run for long, and is the first of its connection. */
static void let_pass(struct task *task)
{
    struct progress *progress = &task->progress;
    struct gred_list *members = &task->client_queue->members, *next = progress->link.next;

    if (progress->has_passed) {
        gred_list_move_to_end(members, &progress->link);
    } else if (next != members) {
        gred_list_move_to_end(&progress->link, next);
        task_of(next)->progress.has_passed = true;
    }
    progress->has_passed = false;
}

/* A chain is charged at once. Step by step it would raise the virtual time, at the cost of those
 * who wait.
 */
static void take(struct queue *queue, struct batch *batch, struct claim claim)
{
    struct progress *progress = &claim.task->progress;
    uint64_t cost = 0;

    batch->chains++;
    if (++progress->claimed == progress->slices)
        gred_list_remove(&progress->link);
    else if (progress->slices_run && batch->since_ns - progress->started_ns > LONG_TASK_NS)
        let_pass(claim.task);
    do
        cost += add_to_batch(batch, &claim);
    while (follow(batch, &claim));
    batch->charged_cost += cost;
    charge(queue, claim.task->client_queue, cost);
}

static void begin_batch(struct queue *queue, struct batch *batch)
{
    batch->since_ns = uv_hrtime();
    batch->measured_cost = batch->charged_cost = 0;
    gred_list_insert_before(&queue->batches, &batch->link);
}

static void gather(struct queue *queue, struct batch *batch, struct claim *claim)
{
    bool has_room = batch->fits(batch, claim);

    begin_batch(queue, batch);
    do
        take(queue, batch, *claim);
    while (has_room && batch->count < batch->most && peek(queue, claim) &&
           batch->fits(batch, claim));
}

bool queue_claim(struct queue *queue, struct batch *batch)
{
    struct claim claim;
    bool found;

    batch->count = batch->chains = 0;
    uv_mutex_lock(&queue->mutex);
    queue->idle_workers++;
    while (!(found = peek(queue, &claim)) && !queue->closed)
        uv_cond_wait(&queue->work, &queue->mutex);
    queue->idle_workers--;
    if (found)
        gather(queue, batch, &claim);
    unlock_and_wake(queue);
    return found;
}

/* Members are in order of service, so the search ends at the first served more than `paused`. */
static bool find_due(struct queue *queue, const struct client_queue *paused, struct batch *batch,
                     struct claim *claim)
{
    GRED_LIST_EACH(user, &queue->users.members) {
        if (client_of(user)->served > paused->parent->served)
            break;
        GRED_LIST_EACH(link, &client_of(user)->members) {
            const struct client_queue *connection = client_of(link);

            if (connection->parent == paused->parent && connection->served > paused->served)
                break;
            *claim = next_of(connection);
            if (connection != paused && batch->fits(batch, claim))
                return true;
        }
    }
    return false;
}

bool queue_has_others(struct queue *queue, const struct batch *batch)
{
    const struct client_queue *own = batch->claims->task->client_queue;
    bool found = false;

    uv_mutex_lock(&queue->mutex);
    GRED_LIST_EACH(user, &queue->users.members) {
        const struct gred_list *connections = &client_of(user)->members;

        found = connections->next != &own->link || own->link.next != connections;
        if (found)
            break;
    }
    uv_mutex_unlock(&queue->mutex);
    return found;
}

bool queue_claim_in_pause(struct queue *queue, struct batch *paused, struct batch *batch)
{
    struct claim claim;

    batch->count = batch->chains = 0;
    uv_mutex_lock(&queue->mutex);
    surcharge(queue, paused);

    bool found = find_due(queue, paused->claims->task->client_queue, batch, &claim);

    if (found) {
        begin_batch(queue, batch);
        take(queue, batch, claim);
    }
    unlock_and_wake(queue);
    return found;
}

bool queue_has_failed(struct queue *queue, const struct task *task)
{
    uv_mutex_lock(&queue->mutex);

    bool failed = task->error.status != GRED_OK;

    uv_mutex_unlock(&queue->mutex);
    return failed;
}

/* A stage that begins here needs no wake-up, since this worker claims next. */
void queue_complete(struct queue *queue, struct batch *batch, const struct gred_error *error)
{
    uint64_t share_ns = (uv_hrtime() - batch->since_ns) / (uint64_t)batch->count;

    uv_mutex_lock(&queue->mutex);
    gred_list_remove(&batch->link);
    surcharge(queue, batch);
    for (int i = 0; i < batch->count; i++) {
        struct task *task = batch->claims[i].task;
        struct progress *progress = &task->progress;

        progress->busy_ns += share_ns;
        progress->batch = (uint32_t)gred_max(progress->batch, batch->chains);
        if (error || batch->claims[i].error)
            fail(queue, task, error ? error : batch->claims[i].error);
        if (--progress->running == 0 && progress->claimed == progress->slices) {
            progress->stage++;
            begin_stage(queue, task);
        }
    }
    uv_mutex_unlock(&queue->mutex);
}
