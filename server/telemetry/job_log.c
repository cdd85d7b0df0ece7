/*
 * A job as one line, without its data:
 *
 *     job op=max axes=0,2 x=f32/4,5,6/30,6,1 out=f32/5/1 tie=last
 *
 * A tensor is type/shape/strides or type/shape/layout. Options at their default are left out.
 */
#include <inttypes.h>
#include <stdio.h>

#include "lib/util.h"
#include "server/base/log.h"
#include "server/telemetry/job_log.h"

static void print_list(FILE *line, const int64_t *numbers, int count)
{
    for (int i = 0; i < count; i++)
        fprintf(line, "%s%" PRId64, i ? "," : "", numbers[i]);
}

static void print_tensor(FILE *line, const char *name, const gred_tensor *tensor)
{
    if (!tensor)
        return;
    fprintf(line, " %s=%s/", name, gred_dtype_name(tensor->dtype));
    print_list(line, tensor->shape, tensor->rank);
    fputc('/', line);
    if (tensor->layout && *tensor->layout)
        fputs(tensor->layout, line);
    else
        print_list(line, tensor->strides, tensor->rank);
}

static void print_options(FILE *line, const gred_job *job)
{
    const struct {
        const char *name;
        double value, usual;
    } numbers[] = {
        {"alpha", job->alpha, 1},
        {"beta", job->beta, 0},
        {"p", job->p, 2},
        {"eps", job->eps, 0},
        {"correction", job->correction, 0},
        {"temperature", job->temperature, 1},
        {"k", job->k, 0},
    };
    const struct {
        const char *name;
        int chosen;
        const char *word;
    } words[] = {
        {"accumulate", job->accumulate, gred_dtype_name(job->accumulate)},
        {"state-source", job->state_source, gred_dtype_name(job->state_source)},
        {"nan", job->nan, job->nan == GRED_NAN_OMIT ? "omit" : "zero"},
        {"tie", job->tie, "last"},
        {"nan-index", job->nan_index, "last"},
        {"eps-mode", job->eps_mode, "max"},
        {"no-root", job->no_root, "yes"},
        {"round", job->round, "trunc"},
        {"masked", job->masked, "zero"},
        {"scores", job->scores,
         job->scores == GRED_PROBABILITIES ? "probabilities" : "log-probabilities"},
        {"device", job->device, job->device == GRED_DEVICE_CPU ? "cpu" : "gpu"},
    };

    for (size_t i = 0; i < GRED_COUNT(numbers); i++)
        if (numbers[i].value != numbers[i].usual)
            fprintf(line, " %s=%.17g", numbers[i].name, numbers[i].value);
    for (size_t i = 0; i < GRED_COUNT(words); i++)
        if (words[i].chosen)
            fprintf(line, " %s=%s", words[i].name, words[i].word);
    if (job->index_offset)
        fprintf(line, " index-offset=%" PRId64, job->index_offset);
    if (gred_has_whole_shape(job)) {
        fputs(" whole-shape=", line);
        print_list(line, job->whole_shape, job->x->rank);
    }
}

void job_log(const gred_job *job, const struct gred_problem *problem)
{
    static const char *const names[GRED_SLOTS] = {"x", "dy", "targets", "out", "indices"};
    char text[2048];
    int64_t axes[GRED_MAX_RANK];
    int count = 0;
    FILE *line = fmemopen(text, sizeof text, "w");

    if (!line)
        return;
    for (int axis = 0; axis < job->x->rank; axis++)
        if (problem->reduced >> axis & 1)
            axes[count++] = axis;
    fprintf(line, "job op=%s axes=", problem->op->name);
    print_list(line, axes, count);
    for (int role = 0; role < GRED_SLOTS; role++)
        print_tensor(line, names[role], gred_job_tensor(job, role));
    print_options(line, job);
    fclose(line);
    log_line(LOG_INFO, "%s", text);
}
