#include "server/jobs/command.h"

#include "server/jobs/session.h"

static void on_task_done(struct task *task)
{
    command_finish(GRED_OWNER(task, struct command, task));
}

void command_init(struct command *command, struct session *session,
                  void (*finished)(struct command *command))
{
    memset(command, 0, offsetof(struct command, task.error.message) + 1);
    command->session = session;
    command->finished = finished;
    command->arrived_ns = uv_hrtime();
    gred_list_init(&command->link);
    command->task.account = session->account;
    command->task.done = on_task_done;
    session->unfinished++;
}

gred_status command_use(struct command *command, int slot, const struct handle *handle,
                        int64_t from, int64_t to, int64_t origin)
{
    struct task *task = &command->task;
    struct buffer *buffer = handle->buffer;

    if (buffer->freezes && gred_slot_is_output(slot))
        return gred_invalid(&task->error, "a buffer that has been published is read-only");
    buffer->references++;
    buffer->used = true;
    task->uses[slot] = (struct use){buffer, handle->from + from, handle->from + to};
    task->memory[slot] = buffer->memory;
    task->memory[slot].address += (uint64_t)(handle->from + origin);
    return GRED_OK;
}

void command_cancel(struct command *command, const struct gred_error *why)
{
    struct device *device = command->device;
    struct task *task = &command->task;

    if (command->admitted)
        queue_cancel(&device->queue, task, why);
    else
        task->error = *why;
    if (!command->admitted || (device->withdraw && device->withdraw(device, task)))
        command_finish(command);
}

void command_cancel_for_memory(struct command *command)
{
    struct gred_error error;

    (void)gred_no_memory(&error);
    command_cancel(command, &error);
}

/* ---- Deadlines ---- */

static const struct gred_error too_late = {GRED_ERR_DEADLINE, "the job's deadline has passed"};

static bool is_late(const struct command *command)
{
    return command->deadline_us &&
           (uv_hrtime() - command->arrived_ns) / 1000 >= command->deadline_us;
}

static void on_deadline(uv_timer_t *timer)
{
    command_cancel(timer->data, &too_late);
}

static void free_timer(uv_handle_t *timer)
{
    free(timer);
}

/* The loop's clock counts whole milliseconds, and the timer must not be early. */
void command_watch_deadline(struct command *command)
{
    uv_loop_t *loop = command->session->engine->loop;

    if (!(command->deadline_timer = malloc(sizeof *command->deadline_timer))) {
        command_cancel_for_memory(command);
        return;
    }
    uv_update_time(loop);
    uv_timer_init(loop, command->deadline_timer);
    command->deadline_timer->data = command;
    uv_timer_start(command->deadline_timer, on_deadline, command->deadline_us / 1000 + 2, 0);
}

/* ---- The start and the end ---- */

/* The workspace is charged only now, since a waiting command holds none. */
void command_start(struct command *command)
{
    struct session *session = command->session;
    struct task *task = &command->task;

    if (!task->error.status && is_late(command))
        task->error = too_late;
    if (task->error.status || account_charge(task->account, RESOURCE_RESIDENT_BYTES,
                                             task->workspace_bytes, &task->error)) {
        command_finish(command);
        return;
    }
    command->workspace_charge = task->workspace_bytes;
    gred_list_move_to_end(&session->running, &command->link);
    session->running_count++;
    command->admitted = true;
    command->device->admit(command->device, task);
}

static void keep_workspace_as_buffer(struct command *command)
{
    struct task *task = &command->task;

    if (buffer_adopt(&command->session->handles, &command->device->allocator,
                     task->memory[GRED_WORKSPACE], task->bytes, &command->new_buffer, &task->error))
        return;
    task->memory[GRED_WORKSPACE] = (struct region){0};
    command->workspace_charge = 0;
}

void command_finish(struct command *command)
{
    struct session *session = command->session;
    struct task *task = &command->task;

    if (task->kind == TASK_ALLOCATE && !task->error.status)
        keep_workspace_as_buffer(command);
    if (task->kind == TASK_JOB && !task->error.status && task->plan.verdicts)
        (void)gred_plan_judge(&task->plan, task->verdicts, &task->error);
    if (task->kind == TASK_JOB && command->submitted)
        placement_end(&session->engine->placement, command->device, &command->workload,
                      task->error.status ? NULL : &task->progress);
    session_remove(session, command);

    if (command->deadline_timer)
        uv_close((uv_handle_t *)command->deadline_timer, free_timer);
    if (command->admitted)
        command->device->retire(command->device, task);
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (task->uses[slot].buffer)
            buffer_unreference(task->uses[slot].buffer);
    account_adjust(task->account, RESOURCE_RESIDENT_BYTES, -command->workspace_charge);
    account_adjust(task->account, RESOURCE_QUEUED_BYTES, -command->plan_charge);
    gred_plan_free(&task->plan);
    command->finished(command);
}
