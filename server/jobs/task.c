#include "server/jobs/task.h"

#include "server/server.h"
#include "server/telemetry/statistics.h"
#include "server/transport/connection.h"

/* Each new task is compared with the running ones, so their number is bounded. */
#define MAX_RUNNING 128

/* How many waiting tasks a later one may pass. Each costs it a search for conflicts. */
#define MAX_PASSED 16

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

struct task *task_find(struct connection *connection, const struct gred_route *route)
{
    struct task *found;

    HASH_FIND(hh, connection->tasks_by_route, route->bytes, route->size, found);
    return found;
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

gred_status task_take_list(struct task *task, const ProtobufCMessageDescriptor *type, size_t count,
                           void *list_to_set)
{
    void **list;

    GRED_TRY(task_take(task, (int64_t)(count * (sizeof *list + type->sizeof_message)), &list));
    for (size_t i = 0; i < count; i++) {
        list[i] = (char *)(list + count) + i * type->sizeof_message;
        protobuf_c_message_init(type, list[i]);
    }
    memcpy(list_to_set, &list, sizeof list);
    return GRED_OK;
}

gred_status task_use(struct task *task, int role, const struct handle *handle, int64_t from,
                     int64_t to, int64_t origin)
{
    struct buffer *buffer = handle->buffer;

    if (buffer->freezes && gred_role_is_output(role))
        return gred_invalid(&task->error, "a buffer that has been published is read-only");
    buffer->references++;
    buffer->used = true;
    task->uses[role] = (struct use){buffer, handle->from + from, handle->from + to};
    task->memory[role] = buffer->memory;
    task->memory[role].address += (uint64_t)(handle->from + origin);
    return GRED_OK;
}

int64_t task_slices(const struct task *task, int stage)
{
    if (task->kind == TASK_JOB)
        return stage < task->plan.count ? gred_pass_slices(&task->plan.passes[stage]) : 0;
    return stage == 0 && task->bytes ? gred_ceil_div(task->bytes, task->slice_bytes) : 0;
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

/* ---- Deadlines ---- */

static const struct gred_error too_late = {GRED_ERR_DEADLINE, "the job's deadline has passed"};

static uint64_t age_us(const struct task *task)
{
    return (uv_hrtime() - task->arrived_ns) / 1000;
}

static void cancel_for_memory(struct task *task)
{
    struct gred_error error;

    (void)gred_no_memory(&error);
    task_cancel(task, &error);
}

static void on_deadline(uv_timer_t *timer)
{
    task_cancel(timer->data, &too_late);
}

static void free_timer(uv_handle_t *timer)
{
    free(timer);
}

/* The loop's clock counts whole milliseconds, and the timer must not be early. */
static void watch_deadline(struct task *task)
{
    uv_loop_t *loop = &task->connection->server->loop;

    if (!(task->deadline_timer = malloc(sizeof *task->deadline_timer))) {
        cancel_for_memory(task);
        return;
    }
    uv_update_time(loop);
    uv_timer_init(loop, task->deadline_timer);
    task->deadline_timer->data = task;
    uv_timer_start(task->deadline_timer, on_deadline, task->deadline_us / 1000 + 2, 0);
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

/* Only those that wait for another task can be passed; one that waits for room would starve. */
static bool is_within_reach(struct connection *connection, const struct task *task)
{
    bool may_pass =
        task->kind == TASK_JOB || task->kind == TASK_COPY || task->kind == TASK_ALLOCATE;
    int passed = 0;

    for (struct gred_list *link = connection->waiting.next; link != &task->link; link = link->next)
        if (!may_pass || !task_of(link)->depends || passed++ == MAX_PASSED)
            return false;
    return true;
}

static bool depends(struct connection *connection, const struct task *task)
{
    GRED_LIST_EACH(link, &connection->running)
        if (conflict(task, task_of(link)))
            return true;
    for (struct gred_list *link = connection->waiting.next; link != &task->link; link = link->next)
        if (conflict(task, task_of(link)))
            return true;
    return task->leader;
}

static bool has_room(struct connection *connection, const struct task *task)
{
    struct gred_error unused;

    /* What the running tasks give back may be enough, and alone it would not have been refused. */
    return !connection->running_count ||
           (connection->running_count < MAX_RUNNING &&
            !account_check(connection->account, RESOURCE_RESIDENT_BYTES, task->workspace_bytes,
                           &unused));
}

/* For a task within reach. It notes whether another task is what stands in the way. */
static bool can_start(struct connection *connection, struct task *task)
{
    task->depends = depends(connection, task);
    return !task->depends && has_room(connection, task);
}

/* The workspace is charged only now, since a waiting task holds none. */
static void start(struct task *task)
{
    struct connection *connection = task->connection;

    if (!task->error.status && task->deadline_us && age_us(task) >= task->deadline_us)
        task->error = too_late;
    if (task->error.status || account_charge(connection->account, RESOURCE_RESIDENT_BYTES,
                                             task->workspace_bytes, &task->error)) {
        task_finish(task);
        return;
    }
    task->workspace_charge = task->workspace_bytes;
    gred_list_move_to_end(&connection->running, &task->link);
    connection->running_count++;
    task->admitted = true;
    task->device->admit(task->device, task);
}

bool tasks_advance(struct connection *connection)
{
    bool first = true;

    GRED_LIST_EACH(link, &connection->waiting) {
        if (!is_within_reach(connection, task_of(link)))
            break;
        if (!can_start(connection, task_of(link)))
            continue;
        if (!first && time_slice_is_over(connection->server))
            return false;
        start(task_of(link));
        first = false;
    }
    return true;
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
    task->client_queue = &connection->queues[device->number];
    if (task->follows && connection->last_job)
        (task->leader = connection->last_job)->follower = task;
    else if (task->follows && connection->last_job_failed)
        skip(task);
    if (task->kind == TASK_JOB) {
        connection->last_job = task;
        placement_begin(&connection->server->placement, device, &task->workload);
    }

    /* Most tiny jobs end within start(), and so never pay for the table. */
    int64_t before = connection->unanswered;

    gred_list_insert_before(&connection->waiting, &task->link);
    if (is_within_reach(connection, task) && can_start(connection, task))
        start(task);
    if (connection->unanswered == before) {
        HASH_ADD_KEYPTR(hh, connection->tasks_by_route, task->route.bytes, task->route.size, task);
        task->registered = task->hh.tbl != NULL;
        if (!task->registered)
            cancel_for_memory(task);
        else if (task->deadline_us)
            watch_deadline(task);
    }
}

void task_cancel(struct task *task, const struct gred_error *why)
{
    struct device *device = task->device;

    if (task->admitted)
        queue_cancel(&device->queue, task, why);
    else
        task->error = *why;
    if (!task->admitted || (device->withdraw && device->withdraw(device, task)))
        task_finish(task);
}

void tasks_cancel(struct connection *connection, const struct gred_error *why)
{
    GRED_LIST_EACH(link, &connection->running)
        task_cancel(task_of(link), why);
    GRED_LIST_EACH(link, &connection->waiting)
        task_cancel(task_of(link), why);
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

static void end_job(struct task *task, Gred__Report *report)
{
    struct server *server = task->connection->server;
    const struct progress *progress = &task->progress;

    if (!task->error.status) {
        uint64_t started = progress->started_ns ? progress->started_ns : progress->ended_ns;

        report->device = (Gred__Device)device_kind(task->device);
        report->slices = progress->slices_run;
        report->queued_ns = started - task->arrived_ns;
        report->run_ns = progress->ended_ns - started;
        task->reply.report = report;
    }
    if (task->device)
        placement_end(&server->placement, task->device, &task->workload,
                      task->error.status ? NULL : progress);
    statistics_count_job(task);
    tell_follower(task);
}

void task_finish(struct task *task)
{
    struct connection *connection = task->connection;
    Gred__Report report = GRED__REPORT__INIT;

    if (task->conclude)
        task->conclude(task);
    if (task->kind == TASK_JOB)
        end_job(task, &report);
    if (!task->error.status)
        connection_send(connection, &task->route, &task->reply);
    else if (!task->postponed)
        connection_refuse(connection, &task->route, &task->error);
    task->reply.report = NULL;

    /* A GPU that fails its self-check is only left unused. */
    connection->server->gpu_broke |= task->error.status == GRED_ERR_DEVICE;
    if (task->error.status == GRED_ERR_DEVICE && connection->server->ready)
        server_abandon(connection->server, &task->error);

    if (task->deadline_timer)
        uv_close((uv_handle_t *)task->deadline_timer, free_timer);
    if (task->admitted) {
        task->device->retire(task->device, task);
        connection->running_count--;
    }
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
