#include "server/task.h"

#include "server/connection.h"
#include "server/server.h"

/* Each new task is compared with the running ones, so their number is bounded. */
#define MAX_RUNNING 128

static struct task *task_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct task, link);
}

struct task *task_new(struct connection *connection, const struct gred_route *route, size_t budget)
{
    struct task *task = malloc(sizeof *task);

    if (!task)
        return NULL;
    memset(task, 0, offsetof(struct task, error.message) + 1);
    task->connection = connection;
    task->route = *route;
    task->arrived_ns = uv_hrtime();
    gred_list_init(&task->link);
    gred__reply__init(&task->reply);
    arena_init(&task->arena, budget);
    connection->unanswered++;
    return task;
}

bool task_exists(struct connection *connection, const struct gred_route *route)
{
    struct task *found;

    HASH_FIND(hh, connection->tasks_by_route, route->bytes, route->size, found);
    return found != NULL;
}

gred_status task_take(struct task *task, int64_t bytes, void *pointer_to_set)
{
    GRED_TRY(account_charge(task->connection->account, RESOURCE_QUEUED_BYTES, bytes, &task->error));
    task->queued_bytes += bytes;
    task->arena.budget += (size_t)bytes + 64;

    void *memory = arena_take(&task->arena, (size_t)bytes);

    if (!memory)
        return gred_no_memory(&task->error);
    memset(memory, 0, (size_t)bytes);
    memcpy(pointer_to_set, &memory, sizeof memory);
    return GRED_OK;
}

void task_use(struct task *task, int role, struct buffer *buffer, int64_t from, int64_t to,
              int64_t origin)
{
    buffer->references++;
    task->uses[role] = (struct use){buffer, from, to};
    task->memory[role] = buffer->memory;
    task->memory[role].address += (uint64_t)origin;
}

int64_t task_slices(const struct task *task, int stage)
{
    if (task->kind == TASK_JOB)
        return stage < task->plan.count ? gred_pass_slices(&task->plan.passes[stage]) : 0;
    return stage == 0 ? gred_ceil_div(task->bytes, task->slice_bytes) : 0;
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
    int64_t outputs = gred_pass_maps_elements(pass) ? positions : slice.chunks;

    return slice.rows * (positions * (work->size[GRED_X] + work->size[GRED_DY]) +
                         outputs * work->size[GRED_OUT]);
}

/* ---- Order ---- */

static bool conflict(const struct task *a, const struct task *b)
{
    for (int i = 0; i < GRED_SLOTS; i++)
        for (int j = 0; j < GRED_SLOTS && a->uses[i].buffer; j++)
            if ((gred_role_is_output(i) || gred_role_is_output(j)) &&
                uses_overlap(&a->uses[i], &b->uses[j]))
                return true;
    return false;
}

static bool can_start(struct connection *connection, const struct task *task)
{
    struct gred_error unused;
    int running = 0;

    /* What the running tasks give back may be enough, and alone it would not have been refused. */
    if (!gred_list_empty(&connection->running) &&
        account_check(connection->account, RESOURCE_RESIDENT_BYTES, task->workspace_bytes, &unused))
        return false;
    GRED_LIST_EACH(link, &connection->running)
        if (++running == MAX_RUNNING || conflict(task, task_of(link)))
            return false;
    return !task->leader;
}

/* The workspace is charged only now, since a waiting task holds none. */
static void start(struct task *task)
{
    struct connection *connection = task->connection;

    if (task->error.status || account_charge(connection->account, RESOURCE_RESIDENT_BYTES,
                                             task->workspace_bytes, &task->error)) {
        task_finish(task);
        return;
    }
    task->workspace_charge = task->workspace_bytes;
    gred_list_move_to_end(&connection->running, &task->link);
    task->admitted = true;
    task->device->admit(task->device, task);
}

void tasks_advance(struct connection *connection)
{
    GRED_LIST_EACH(link, &connection->waiting) {
        if (!can_start(connection, task_of(link)))
            break;
        start(task_of(link));
    }
}

static void skip(struct task *task)
{
    if (!task->error.status)
        gred_error_set(&task->error, GRED_ERR_SKIPPED, "the job before this one failed");
}

void task_submit(struct task *task, struct device *device)
{
    struct connection *connection = task->connection;

    task->device = device;
    task->turn = &connection->turns[device->number];
    if (task->follows && connection->last_job)
        (task->leader = connection->last_job)->follower = task;
    else if (task->follows && connection->last_job_failed)
        skip(task);
    if (task->kind == TASK_JOB)
        connection->last_job = task;

    /* Most tiny jobs end within tasks_advance(), and so never pay for the table. */
    int64_t before = connection->unanswered;
    bool first_in_line = gred_list_empty(&connection->waiting);

    gred_list_insert_before(&connection->waiting, &task->link);
    if (first_in_line)
        tasks_advance(connection);
    if (connection->unanswered == before) {
        task->registered = true;
        HASH_ADD_KEYPTR(hh, connection->tasks_by_route, task->route.bytes, task->route.size, task);
    }
}

void tasks_cancel(struct connection *connection, const struct gred_error *why)
{
    GRED_LIST_EACH(link, &connection->running) {
        struct task *task = task_of(link);
        struct device *device = task->device;

        queue_cancel(&device->queue, task, why);
        if (device->withdraw && device->withdraw(device, task))
            task_finish(task);
    }
    GRED_LIST_EACH(link, &connection->waiting) {
        task_of(link)->error = *why;
        task_finish(task_of(link));
    }
}

/* ---- The end ---- */

static void tell_follower(struct task *task)
{
    struct connection *connection = task->connection;

    if (task->leader)
        task->leader->follower = NULL;
    if (task->follower) {
        task->follower->leader = NULL;
        if (task->error.status)
            skip(task->follower);
    }
    /* A job that was refused outright is the latest too, though it was never submitted. */
    if (connection->last_job == task || !task->device) {
        connection->last_job = NULL;
        connection->last_job_failed = task->error.status != GRED_OK;
    }
}

static void keep_workspace_as_buffer(struct task *task)
{
    if (buffer_adopt(task->connection, task->device, task->memory[GRED_WORKSPACE], task->bytes,
                     &task->reply.buffer, &task->error) == GRED_OK) {
        task->memory[GRED_WORKSPACE] = (struct region){0};
        task->workspace_charge = 0;
    }
}

static void send_reply(struct task *task)
{
    const struct progress *progress = &task->progress;
    Gred__Report report = GRED__REPORT__INIT;

    if (task->error.status) {
        connection_refuse(task->connection, &task->route, &task->error);
        return;
    }
    if (task->kind == TASK_JOB) {
        uint64_t started = progress->started_ns ? progress->started_ns : progress->ended_ns;

        report.device = (Gred__Device)device_kind(task->device);
        report.slices = progress->slices_run;
        report.queued_ns = started - task->arrived_ns;
        report.run_ns = progress->ended_ns - started;
        task->reply.report = &report;
        task->connection->server->jobs_done[task->device->number]++;
    }
    connection_send(task->connection, &task->route, &task->reply);
    task->reply.report = NULL;
}

void task_finish(struct task *task)
{
    struct connection *connection = task->connection;

    if (task->kind == TASK_ALLOCATE && !task->error.status)
        keep_workspace_as_buffer(task);
    send_reply(task);
    if (task->kind == TASK_JOB)
        tell_follower(task);
    if (task->error.status == GRED_ERR_DEVICE)
        server_abandon(connection->server, &task->error);

    if (task->admitted)
        task->device->retire(task->device, task);
    for (int role = 0; role < GRED_SLOTS; role++)
        if (task->uses[role].buffer)
            buffer_unreference(task->uses[role].buffer);
    account_adjust(connection->account, RESOURCE_RESIDENT_BYTES, -task->workspace_charge);
    account_adjust(connection->account, RESOURCE_QUEUED_BYTES, -task->queued_bytes);
    if (task->registered)
        HASH_DELETE(hh, connection->tasks_by_route, task);
    gred_list_remove(&task->link);
    connection->unanswered--;
    gred_plan_free(&task->plan);
    arena_free(&task->arena);
    free(task);
}
