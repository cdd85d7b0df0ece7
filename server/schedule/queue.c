#include "server/schedule/queue.h"

#include <stdlib.h>

#include "server/schedule/scan.h"

#define LONG_TASK_NS 20000000

static struct task *task_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct task, progress.link);
}

void queue_init(struct queue *queue, uv_async_t *wake_loop)
{
    *queue = (struct queue){.wake_loop = wake_loop};
    if (uv_mutex_init(&queue->mutex) || uv_cond_init(&queue->work))
        abort();
    client_queue_init(&queue->users, NULL);
    gred_list_init(&queue->batches);
    gred_list_init(&queue->scans);
    gred_list_init(&queue->finished);
}

void queue_destroy(struct queue *queue)
{
    uv_cond_destroy(&queue->work);
    uv_mutex_destroy(&queue->mutex);
}

/* Charges what a batch has taken beyond its estimate. */
static void surcharge(struct queue *queue, struct batch *batch)
{
    double stakes = 0;

    if (batch->measured_cost <= batch->charged_cost)
        return;
    for (int i = 0; i < batch->count; i++)
        stakes += (double)batch->claims[i].stake;

    double per_stake = (double)(batch->measured_cost - batch->charged_cost) / stakes;

    for (const struct claim *claim = batch->claims; claim < batch->claims + batch->count; claim++)
        turns_surcharge(&queue->users, claim->task->client_queue,
                        (uint64_t)(per_stake * (double)claim->stake));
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
    turns_charge(&queue->users, client, 0);
    scan_join(queue, task);
}

/* For a task that has no more slices to offer in its stage. */
static void withdraw(struct task *task)
{
    gred_list_remove(&task->progress.link);
    scan_leave(task);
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
    withdraw(task);
    turns_charge(&queue->users, task->client_queue, 0);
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
        .task = task, .stage = task->progress.stage, .slice = scan_next_slice(task), .stake = 1};
}

static bool peek(struct queue *queue, struct claim *claim)
{
    if (gred_list_empty(&queue->users.members))
        return false;
    *claim = next_of(client_queue_of(client_queue_of(queue->users.members.next)->members.next));
    return true;
}

/* Whether a slice of another connection is waiting. */
static bool has_others(const struct queue *queue, const struct client_queue *own)
{
    GRED_LIST_EACH(user, &queue->users.members) {
        const struct gred_list *connections = &client_queue_of(user)->members;

        if (connections->next != &own->link || own->link.next != connections)
            return true;
    }
    return false;
}

int64_t claim_bytes(const struct claim *claim)
{
    const struct task *task = claim->task;

    if (task->kind != TASK_JOB)
        return gred_min(task->slice_bytes, task->bytes - claim->slice * task->slice_bytes);

    const struct gred_pass *pass = claim_pass(claim);
    const struct gred_work *work = &pass->work;
    struct gred_slice slice = gred_pass_slice(pass, claim->slice);
    int64_t positions = gred_min(slice.chunks * work->chunk, work->positions);

    return slice.rows * gred_pass_bytes(pass, slice.chunks, positions);
}

int64_t claim_work(const struct claim *claim)
{
    const struct task *task = claim->task;

    return claim_bytes(claim) * (task->kind == TASK_JOB ? claim_pass(claim)->weight : 1);
}

static void begin_slice(const struct batch *batch, const struct claim *claim)
{
    struct progress *progress = &claim->task->progress;

    if (progress->slices_run++ == 0)
        progress->started_ns = batch->since_ns;
    progress->running++;
}

/* A stage that others might share is left for a batch of its own. */
static bool can_follow(const struct queue *queue, struct batch *batch, const struct claim *next)
{
    const struct task *task = next->task;

    return batch->can_follow && batch->count < batch->most && task->progress.slices == 1 &&
           task_slices(task, next->stage) == 1 &&
           !(batch->can_share && task->plan.passes[next->stage].is_shareable &&
             (batch->sharers || batch->chains > 1 || has_others(queue, task->client_queue) ||
              !gred_list_empty(&task->client_queue->members))) &&
           batch->can_follow(batch, next);
}

/* Adds the task's next stages, as far as they can go in the batch. Returns what they cost. */
static uint64_t follow(const struct queue *queue, struct batch *batch, struct claim claim)
{
    uint64_t cost = 0;

    for (claim.stage++, claim.depth++; can_follow(queue, batch, &claim);
         claim.stage++, claim.depth++) {
        claim.task->progress.stage++;
        batch->claims[batch->count++] = claim;
        begin_slice(batch, &claim);
        cost += claim_cost(&claim);
    }
    batch->charged_cost += cost;
    return cost;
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

/* For a claim that is in the batch. Returns whether its task has more slices to offer. */
static bool begin_chain(struct batch *batch, const struct claim *claim, bool is_in_turn)
{
    struct progress *progress = &claim->task->progress;
    bool has_more = ++progress->claimed < progress->slices;

    batch->chains++;
    scan_visit(claim);
    if (!has_more)
        withdraw(claim->task);
    else if (is_in_turn && progress->slices_run &&
             batch->since_ns - progress->started_ns > LONG_TASK_NS)
        let_pass(claim->task);
    begin_slice(batch, claim);
    return has_more;
}

/* A chain is charged at once. Step by step it would raise the virtual time, at the cost of those
 * who wait.
 */
static void take(struct queue *queue, struct batch *batch, struct claim claim)
{
    uint64_t cost = claim_cost(&claim);

    batch->claims[batch->count++] = claim;
    batch->charged_cost += cost;
    begin_chain(batch, &claim, true);
    turns_charge(&queue->users, claim.task->client_queue, cost + follow(queue, batch, claim));
}

static void take_with_riders(struct queue *queue, struct batch *batch, struct claim leader)
{
    batch->claims[batch->count++] = leader;
    batch->charged_cost = claim_cost(&leader);
    turns_charge(&queue->users, leader.task->client_queue, batch->charged_cost);
    scan_board(queue, batch);

    int aboard = batch->count;

    batch->sharers = aboard > 1 ? aboard : 0;
    for (int i = 0; i < aboard; i++) {
        const struct claim *claim = &batch->claims[i];

        if (begin_chain(batch, claim, i == 0))
            continue;
        turns_charge(&queue->users, claim->task->client_queue, 0);
        turns_surcharge(&queue->users, claim->task->client_queue, follow(queue, batch, *claim));
    }
}

/* Returns whether the batch may take further slices in their turn. */
static bool begin_batch(struct queue *queue, struct batch *batch, struct claim claim)
{
    bool has_company = scan_has_company(claim.task);

    batch->since_ns = uv_hrtime();
    batch->measured_cost = batch->charged_cost = 0;
    gred_list_insert_before(&queue->batches, &batch->link);
    (has_company ? take_with_riders : take)(queue, batch, claim);
    return !has_company;
}

/* A slice that could have riders is left to begin a batch. */
static void gather(struct queue *queue, struct batch *batch, struct claim claim)
{
    bool has_room = batch->fits(batch, &claim);

    has_room &= begin_batch(queue, batch, claim);
    while (has_room && batch->count < batch->most && peek(queue, &claim) &&
           !scan_has_company(claim.task) && batch->fits(batch, &claim))
        take(queue, batch, claim);
}

bool queue_claim(struct queue *queue, struct batch *batch)
{
    struct claim claim;
    bool found;

    batch->count = batch->chains = batch->sharers = 0;
    uv_mutex_lock(&queue->mutex);
    queue->idle_workers++;
    while (!(found = peek(queue, &claim)) && !queue->closed)
        uv_cond_wait(&queue->work, &queue->mutex);
    queue->idle_workers--;
    if (found)
        gather(queue, batch, claim);
    unlock_and_wake(queue);
    return found;
}

/* Members are in order of service, so the search ends at the first served more than `paused`. */
static bool find_due(struct queue *queue, const struct client_queue *paused, struct batch *batch,
                     struct claim *claim)
{
    GRED_LIST_EACH(user, &queue->users.members) {
        if (client_queue_of(user)->served > paused->parent->served)
            break;
        GRED_LIST_EACH(link, &client_queue_of(user)->members) {
            const struct client_queue *connection = client_queue_of(link);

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
    uv_mutex_lock(&queue->mutex);

    bool found = has_others(queue, batch->claims->task->client_queue);

    uv_mutex_unlock(&queue->mutex);
    return found;
}

bool queue_claim_in_pause(struct queue *queue, struct batch *paused, struct batch *batch)
{
    struct claim claim;

    batch->count = batch->chains = batch->sharers = 0;
    uv_mutex_lock(&queue->mutex);
    surcharge(queue, paused);

    bool found = find_due(queue, paused->claims->task->client_queue, batch, &claim);

    if (found)
        begin_batch(queue, batch, claim);
    unlock_and_wake(queue);
    return found;
}

bool queue_all_failed(struct queue *queue, const struct batch *batch)
{
    bool failed = true;

    uv_mutex_lock(&queue->mutex);
    for (int i = 0; i < batch->count && failed; i++)
        failed = batch->claims[i].task->error.status != GRED_OK;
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
        progress->sharers = (uint32_t)gred_max(progress->sharers, batch->sharers);
        progress->rides += i > 0 && i < batch->sharers;
        if (error || batch->claims[i].error)
            fail(queue, task, error ? error : batch->claims[i].error);
        if (--progress->running == 0 && progress->claimed == progress->slices) {
            progress->stage++;
            begin_stage(queue, task);
        }
    }
    uv_mutex_unlock(&queue->mutex);
}
