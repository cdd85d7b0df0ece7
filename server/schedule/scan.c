#include "server/schedule/scan.h"

#include <stdlib.h>

/* These bound the time under the mutex. What lies beyond them runs all the same, but unshared. */
#define MOST_SCANS_SEEN 256
#define MOST_TASKS_SEEN 512

/* How far a rider may get ahead, in slices of the leader. Having just led one must not bar it. */
#define SLACK_SLICES 2

struct scan {
    struct gred_list link;    /* in the queue's scans, the one that was joined last first */
    struct gred_list members; /* oldest first; never empty */
    struct region input;
    int64_t stops, next_stop;
};

static struct task *member_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct task, progress.route.link);
}

static const struct gred_pass *pass_of(const struct task *task)
{
    return &task->plan.passes[task->progress.stage];
}

/* ---- Routes ---- */

/* A pass has a lap for each band of its rows. */
static void begin_lap(struct route *route)
{
    route->origin = route->scan->next_stop;
    route->reached = 0;
}

static int64_t step_of(const struct route *route, int64_t stop)
{
    return stop - route->origin + (stop < route->origin ? route->scan->stops : 0);
}

static bool has_visited(const struct route *route, int64_t step)
{
    return route->visited[step % ROUTE_WINDOW / 64] >> step % 64 & 1;
}

static void flip_visited(struct route *route, int64_t step)
{
    route->visited[step % ROUTE_WINDOW / 64] ^= (uint64_t)1 << step % 64;
}

/* A stop beyond the window does not count, since a visit to it could not be noted. */
static bool lacks(const struct task *task, int64_t stop)
{
    const struct route *route = &task->progress.route;
    int64_t step = step_of(route, stop);

    return step >= route->reached && step < route->reached + ROUTE_WINDOW &&
           !has_visited(route, step);
}

static int64_t first_stop_lacked(const struct route *route)
{
    int64_t stops = route->scan->stops, end = gred_min(route->reached + ROUTE_WINDOW, stops);
    int64_t step = gred_max(step_of(route, route->scan->next_stop), route->reached);

    while (step < end && has_visited(route, step))
        step++;
    return (route->origin + (step < end ? step : route->reached)) % stops;
}

/* These two follow the numbering of gred_pass_slice(). A shareable pass is never outer. */
static int64_t slice_at(const struct task *task, int64_t stop)
{
    const struct progress *progress = &task->progress;
    int64_t stops = progress->route.scan->stops, band = progress->claimed / stops;

    return band * stops + stop;
}

static int64_t stop_of(const struct claim *claim)
{
    const struct gred_pass *pass = pass_of(claim->task);

    return gred_pass_slice(pass, claim->slice).first_chunk / pass->slice_chunks;
}

int64_t scan_next_slice(const struct task *task)
{
    const struct route *route = &task->progress.route;

    return route->scan ? slice_at(task, first_stop_lacked(route)) : task->progress.claimed;
}

void scan_visit(const struct claim *claim)
{
    struct route *route = &claim->task->progress.route;

    if (!route->scan)
        return;

    int64_t stop = stop_of(claim);

    if (!scan_has_company(claim->task))
        route->scan->next_stop = (stop + 1) % route->scan->stops;
    flip_visited(route, step_of(route, stop));
    while (has_visited(route, route->reached))
        flip_visited(route, route->reached++);
    if (route->reached == route->scan->stops)
        begin_lap(route);
}

/* ---- Members ---- */

/* Every member holds a reference to the input's buffer, so an equal address means equal data. */
static struct scan *find_scan(struct queue *queue, const struct task *task)
{
    struct region input = task->memory[GRED_X];
    int seen = 0;

    GRED_LIST_EACH(link, &queue->scans) {
        struct scan *scan = GRED_OWNER(link, struct scan, link);

        if (scan->input.address == input.address && scan->input.on_gpu == input.on_gpu &&
            gred_passes_read_alike(pass_of(member_of(scan->members.next)), pass_of(task)))
            return scan;
        if (++seen == MOST_SCANS_SEEN)
            break;
    }
    return NULL;
}

static struct scan *new_scan(const struct task *task)
{
    const struct gred_pass *pass = pass_of(task);
    struct scan *scan = malloc(sizeof *scan);

    if (!scan)
        return NULL;
    *scan = (struct scan){.input = task->memory[GRED_X],
                          .stops = gred_ceil_div(gred_pass_chunks(pass), pass->slice_chunks)};
    gred_list_init(&scan->link);
    gred_list_init(&scan->members);
    return scan;
}

/* Without memory for a scan, the task takes its slices in order and alone. */
void scan_join(struct queue *queue, struct task *task)
{
    struct route *route = &task->progress.route;

    if (task->kind != TASK_JOB || !pass_of(task)->is_shareable)
        return;

    struct scan *scan = find_scan(queue, task);

    if (!scan && !(scan = new_scan(task)))
        return;
    gred_list_remove(&scan->link);
    gred_list_insert_before(queue->scans.next, &scan->link);
    *route = (struct route){.scan = scan};
    gred_list_insert_before(&scan->members, &route->link);
    begin_lap(route);
}

void scan_leave(struct task *task)
{
    struct route *route = &task->progress.route;
    struct scan *scan = route->scan;

    if (!scan)
        return;
    route->scan = NULL;
    gred_list_remove(&route->link);
    if (gred_list_empty(&scan->members)) {
        gred_list_remove(&scan->link);
        free(scan);
    }
}

bool scan_has_company(const struct task *task)
{
    const struct scan *scan = task->progress.route.scan;

    return scan && scan->members.next != scan->members.previous;
}

/* ---- Boarding ---- */

struct boarding {
    struct queue *queue;
    struct batch *batch;
    struct scan *scan;
    int64_t stop;
    uint64_t slack;
    bool takes_riders;
};

static bool is_first_of_connection(const struct task *task)
{
    return task->client_queue->members.next == &task->progress.link;
}

static uint64_t rider_cost(const struct claim *claim)
{
    return (uint64_t)(claim_bytes(claim) * pass_of(claim->task)->rider_weight) +
           SLICE_OVERHEAD_BYTES;
}

static bool board(const struct boarding *boarding, struct task *task)
{
    struct client_queue *users = &boarding->queue->users;
    struct batch *batch = boarding->batch;

    if (!boarding->takes_riders || batch->count == batch->most || !lacks(task, boarding->stop))
        return false;

    struct claim claim = {
        .task = task, .stage = task->progress.stage, .slice = slice_at(task, boarding->stop)};

    claim.stake = rider_cost(&claim);
    if (!turns_can_afford(users, task->client_queue, batch->claims->task->client_queue, claim.stake,
                          boarding->slack) ||
        !batch->can_share(batch, &claim))
        return false;
    batch->claims[batch->count++] = claim;
    batch->charged_cost += claim.stake;
    turns_surcharge(users, task->client_queue, claim.stake);
    return true;
}

/*
 * Offers a place to each member that is next in its own connection. The scan follows the majority
 * of these. So neither one that is too heavy to keep up nor one that makes up for a stop can lead
 * the rest astray.
 */
static void board_first_tasks(const struct boarding *boarding)
{
    struct scan *scan = boarding->scan;
    const struct task *leader = boarding->batch->claims->task;
    bool is_on_course = boarding->stop == scan->next_stop;
    int seen = 0, for_moving = is_on_course || !lacks(leader, scan->next_stop), for_staying = 0;

    GRED_LIST_EACH(link, &scan->members) {
        struct task *task = member_of(link);

        if (seen++ == MOST_TASKS_SEEN)
            break;
        if (task == leader || !is_first_of_connection(task))
            continue;

        bool rides = board(boarding, task);

        if (lacks(task, scan->next_stop) && !(rides && is_on_course))
            for_staying++;
        else
            for_moving += rides;
    }
    if (for_moving >= for_staying)
        scan->next_stop = (boarding->stop + 1) % scan->stops;
}

/* These ride only behind the first, which they would otherwise keep from ever having a turn. */
static void board_later_tasks(const struct boarding *boarding)
{
    int seen = 0, connections = boarding->batch->count;

    for (int i = 0; i < connections; i++) {
        const struct task *first = boarding->batch->claims[i].task;

        GRED_LIST_EACH(link, &first->client_queue->members) {
            struct task *task = GRED_OWNER(link, struct task, progress.link);

            if (seen++ == MOST_TASKS_SEEN)
                return;
            if (task != first && task->progress.route.scan == boarding->scan)
                board(boarding, task);
        }
    }
}

void scan_board(struct queue *queue, struct batch *batch)
{
    struct claim leader = batch->claims[0];
    struct boarding boarding = {.queue = queue,
                                .batch = batch,
                                .scan = leader.task->progress.route.scan,
                                .stop = stop_of(&leader),
                                .slack = SLACK_SLICES * claim_cost(&leader)};

    /* The device is asked about the leader as about any claim: before that counts. */
    batch->count = 0;
    boarding.takes_riders = batch->can_share && batch->can_share(batch, &leader);
    batch->count = 1;
    board_first_tasks(&boarding);
    if (boarding.takes_riders)
        board_later_tasks(&boarding);
    batch->claims->stake = rider_cost(&leader);
}
