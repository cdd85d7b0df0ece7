#include "server/jobs/job.h"

gred_status job_explain(struct command *command, const gred_job *job,
                        const struct gred_problem *problem, char **text)
{
    struct task *task = &command->task;
    size_t size;

    GRED_TRY(job_place(command, job, problem, NULL));

    struct device *device = command->device;
    FILE *stream = open_memstream(text, &size);

    if (!stream)
        return gred_no_memory(&task->error);
    gred_plan_print(&task->plan, device->partitioner(device, problem, task->staged), stream);
    if (fclose(stream) == 0 && *text)
        return GRED_OK;
    free(*text);
    return gred_no_memory(&task->error);
}
