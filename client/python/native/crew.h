/*
 * Runs a job on the calling thread and on helpers, with the daemon's CPU kernels. It knows nothing
 * of Python.
 */
#ifndef GRED_CREW_H
#define GRED_CREW_H

#include "client/python/native/helpers.h"
#include "kernels/cpu/cpu.h"

/* Called now and then on the calling thread. Any status but GRED_OK ends the job with `error`. */
struct watch {
    gred_status (*check)(struct watch *watch, struct gred_error *error);
};

struct crew_job {
    struct cpu_partitioner partitioner;
    struct gred_plan plan;
    char *memory[GRED_MEMORIES];
    double bytes; /* of all the tensors */
    double ns;    /* roughly the time that one thread would take */
    struct gred_error error;
};

/* The job's tensors must have `data`. Free the plan afterwards, even if this fails. */
gred_status crew_plan(struct crew_job *planned, const gred_job *job, int threads);

/* A line for each pass, to be freed; or NULL without memory. */
char *crew_explain(const struct crew_job *planned);
int64_t crew_slices(const struct crew_job *planned);

/*
 * All the jobs of the process together have at most `threads` - 1 helpers. Nothing is written once
 * this has returned.
 */
gred_status crew_run(struct crew_job *planned, struct watch *watch);

/* In the child. */
void crew_after_fork(void);

#endif
