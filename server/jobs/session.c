#include "server/jobs/session.h"

/* Each new command is compared with the running ones, so their number is bounded. */
#define MAX_RUNNING 128

/* How many waiting commands a later one may pass. Each costs it a search for conflicts. */
#define MAX_PASSED 16

static struct command *command_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct command, link);
}

void session_open(struct session *session, struct engine *engine, struct account *account,
                  struct client_queue user_queues[DEVICE_COUNT])
{
    *session = (struct session){.engine = engine, .account = account, .handles.account = account};
    gred_list_init(&session->waiting);
    gred_list_init(&session->running);
    for (int device = 0; device < DEVICE_COUNT; device++)
        client_queue_init(&session->queues[device], &user_queues[device]);
}

void session_close(struct session *session)
{
    handles_release(&session->handles);
    for (int i = 0; i < MOST_PREPARED_JOBS; i++)
        free(session->prepared_jobs[i]);
}

/* ---- What can start ---- */

static bool conflict(const struct task *a, const struct task *b)
{
    for (int i = 0; i < GRED_SLOTS; i++)
        for (int j = 0; j < GRED_SLOTS && a->uses[i].buffer; j++)
            if ((gred_slot_is_output(i) || gred_slot_is_output(j)) &&
                uses_overlap(&a->uses[i], &b->uses[j]))
                return true;
    return false;
}

/* Only those that wait for another command can be passed; one that waits for room would starve. */
static bool is_within_reach(struct session *session, const struct command *command)
{
    enum task_kind kind = command->task.kind;
    bool may_pass = kind == TASK_JOB || kind == TASK_COPY || kind == TASK_ALLOCATE;
    int passed = 0;

    for (struct gred_list *link = session->waiting.next; link != &command->link; link = link->next)
        if (!may_pass || !command_of(link)->depends || passed++ == MAX_PASSED)
            return false;
    return true;
}

static bool depends(struct session *session, const struct command *command)
{
    GRED_LIST_EACH(link, &session->running)
        if (conflict(&command->task, &command_of(link)->task))
            return true;
    for (struct gred_list *link = session->waiting.next; link != &command->link; link = link->next)
        if (conflict(&command->task, &command_of(link)->task))
            return true;
    return command->leader;
}

static bool has_room(struct session *session, const struct task *task)
{
    struct gred_error unused;

    /* What the running ones give back may be enough, and alone it would not have been refused. */
    return !session->running_count || (session->running_count < MAX_RUNNING &&
                                       !account_check(session->account, RESOURCE_RESIDENT_BYTES,
                                                      task->workspace_bytes, &unused));
}

/* For a command within reach. It notes whether another command is what stands in the way. */
static bool can_start(struct session *session, struct command *command)
{
    command->depends = depends(session, command);
    return !command->depends && has_room(session, &command->task);
}

bool session_advance(struct session *session, uint64_t until_ns)
{
    bool first = true;

    GRED_LIST_EACH(link, &session->waiting) {
        if (!is_within_reach(session, command_of(link)))
            break;
        if (!can_start(session, command_of(link)))
            continue;
        if (!first && uv_hrtime() >= until_ns)
            return false;
        command_start(command_of(link));
        first = false;
    }
    return true;
}

/* ---- Coming and going ---- */

static void skip(struct command *command)
{
    if (!command->task.error.status)
        gred_error_set(&command->task.error, GRED_ERR_SKIPPED, "the job before this one failed");
}

bool session_submit(struct session *session, struct command *command)
{
    /* The count tells whether the command has finished, after which it must not be touched. */
    int64_t before = session->unfinished;

    command->submitted = true;
    command->task.client_queue = &session->queues[command->device->number];
    if (command->follows && session->last_job)
        (command->leader = session->last_job)->follower = command;
    else if (command->follows && session->last_job_failed)
        skip(command);
    if (command->task.kind == TASK_JOB) {
        session->last_job = command;
        placement_begin(&session->engine->placement, command->device, &command->workload);
    }
    gred_list_insert_before(&session->waiting, &command->link);
    if (is_within_reach(session, command) && can_start(session, command))
        command_start(command);
    if (session->unfinished == before && command->deadline_us)
        command_watch_deadline(command);
    return session->unfinished == before;
}

void session_cancel_all(struct session *session, const struct gred_error *why)
{
    GRED_LIST_EACH(link, &session->running)
        command_cancel(command_of(link), why);
    GRED_LIST_EACH(link, &session->waiting)
        command_cancel(command_of(link), why);
}

void session_note_refused_job(struct session *session)
{
    session->last_job = NULL;
    session->last_job_failed = true;
}

void session_remove(struct session *session, struct command *command)
{
    bool failed = command->task.error.status != GRED_OK;

    if (command->leader)
        command->leader->follower = NULL;
    if (command->follower) {
        command->follower->leader = NULL;
        if (failed)
            skip(command->follower);
    }
    if (session->last_job == command) {
        session->last_job = NULL;
        session->last_job_failed = failed;
    } else if (command->task.kind == TASK_JOB && !command->submitted) {
        session_note_refused_job(session);
    }
    gred_list_remove(&command->link);
    session->running_count -= command->admitted;
    session->unfinished--;
}
