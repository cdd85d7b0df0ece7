/*
 * One client's buffers, prepared jobs and commands. The commands start in the order in which they
 * were submitted, each as soon as it shares no written bytes with one that is still running.
 */
#ifndef GRED_SESSION_H
#define GRED_SESSION_H

#include "server/jobs/command.h"
#include "server/jobs/engine.h"

#define MOST_PREPARED_JOBS 4

struct session {
    struct engine *engine;
    struct account *account;
    struct handles handles;
    struct prepared_job *prepared_jobs[MOST_PREPARED_JOBS];
    struct client_queue queues[DEVICE_COUNT];

    int64_t unfinished; /* commands, whether or not they have been submitted */
    struct gred_list waiting, running;
    int running_count;
    struct command *last_job; /* while it is unfinished */
    bool last_job_failed;
};

/* Sessions that share `user_queues` get one user's share of each device between them. */
void session_open(struct session *session, struct engine *engine, struct account *account,
                  struct client_queue user_queues[DEVICE_COUNT]);

/* Once every command has finished. */
void session_close(struct session *session);

/* Starts the command if it can, or else has it wait. False if it has finished already. */
bool session_submit(struct session *session, struct command *command);

/*
 * Starts the waiting commands that can start, so call it after others have finished. False if
 * uv_hrtime() reached `until_ns` first.
 */
bool session_advance(struct session *session, uint64_t until_ns);

void session_cancel_all(struct session *session, const struct gred_error *why);

/* A job failed before it could be submitted, so one that follows it must be skipped. */
void session_note_refused_job(struct session *session);

/* For command_finish(): takes a command out of the order. */
void session_remove(struct session *session, struct command *command);

#endif
