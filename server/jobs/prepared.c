#include "server/jobs/prepared.h"

#include <inttypes.h>

#include "proto/replaced.h"
#include "server/jobs/job.h"

static bool has_layout(const gred_job *job)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);

        if (tensor && tensor->layout && *tensor->layout)
            return true;
    }
    return false;
}

gred_status prepared_job_store(struct command *command, uint32_t number, const gred_job *job,
                               const struct gred_problem *problem, bool in_buffers)
{
    struct gred_error *error = &command->task.error;

    if (number > MOST_PREPARED_JOBS)
        return gred_fail(error, GRED_ERR_LIMIT, "keep_as is %" PRIu32 "; the limit is %d", number,
                         MOST_PREPARED_JOBS);
    if (!in_buffers || has_layout(job))
        return gred_invalid(error, "a job can be kept only if its tensors are in "
                                   "buffers, and have strides rather than a layout");

    struct prepared_job **prepared = &command->session->prepared_jobs[number - 1];

    if (!*prepared && !(*prepared = malloc(sizeof **prepared)))
        return gred_no_memory(error);
    (*prepared)->job = *job;
    (*prepared)->problem = *problem;
    (*prepared)->planned = false;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        gred_tensor *tensor = &(*prepared)->tensors[slot];

        if (!problem->views[slot].dtype)
            continue;
        *tensor = *gred_job_tensor(job, slot);
        tensor->layout = NULL; /* the empty string belongs to the request */
        gred_job_set_tensor(&(*prepared)->job, slot, tensor);
    }
    return GRED_OK;
}

gred_status prepared_job_find(struct command *command, uint32_t number,
                              struct prepared_job **prepared)
{
    if (number - 1 >= MOST_PREPARED_JOBS ||
        !(*prepared = command->session->prepared_jobs[number - 1]))
        return gred_invalid(&command->task.error, "this connection has kept no job as %" PRIu32,
                            number);
    return GRED_OK;
}

static gred_status follow(struct command *command, struct prepared_job **prepared,
                          struct prepared_job *spare, struct places places)
{
    const struct prepared_job *stored = *prepared;

    for (size_t slot = 0, place = 0; slot < GRED_SLOTS; slot++) {
        if (!stored->problem.views[slot].dtype)
            continue;
        if (places.whole >> place & 1) {
            spare->tensors[slot] = stored->tensors[slot];
            GRED_TRY(
                job_follow(command, (int)slot, places.numbers[2 * place], &spare->tensors[slot]));
        }
        place++;
    }
    if (!command->followed)
        return GRED_OK;
    spare->job = stored->job;
    spare->problem = stored->problem;
    spare->planned = false;
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (command->followed >> slot & 1)
            gred_job_set_tensor(&spare->job, slot, &spare->tensors[slot]);
    *prepared = spare;
    return gred_problem_follow(&spare->problem, &spare->job, &command->task.error);
}

gred_status prepared_job_repeat(struct command *command, struct prepared_job **prepared,
                                struct prepared_job *spare, struct places places)
{
    const uint64_t *place = places.numbers;
    size_t wanted = 0;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        wanted += (*prepared)->problem.views[slot].dtype ? 2 : 0;
    if (places.count != wanted)
        return gred_invalid(&command->task.error,
                            "the job needs %zu numbers for its places, not %zu", wanted,
                            places.count);
    if (places.whole)
        GRED_TRY(follow(command, prepared, spare, places));

    const struct gred_problem *problem = &(*prepared)->problem;

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        if (!problem->views[slot].dtype)
            continue;
        GRED_TRY(job_bind_buffer(command, problem, slot, place[0], place[1]));
        place += 2;
    }
    return job_plan(command, &(*prepared)->job, problem, *prepared);
}
