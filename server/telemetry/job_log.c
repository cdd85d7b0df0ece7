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
    fprintf(line, " %s=%s/", name, gred_dtype_name(tensor->dtype));
    print_list(line, tensor->shape, tensor->rank);
    fputc('/', line);
    if (tensor->layout && *tensor->layout)
        fputs(tensor->layout, line);
    else
        print_list(line, tensor->strides, tensor->rank);
}

static void print_option(FILE *line, const gred_option_info *option, const gred_job *job)
{
    const void *member = gred_option_member(option, job);

    fprintf(line, " %s=", option->name);
    if (option->type == GRED_OPTION_REAL)
        fprintf(line, "%.17g", *(const double *)member);
    else if (option->type == GRED_OPTION_INT32)
        fprintf(line, "%" PRId32, *(const int32_t *)member);
    else if (option->type == GRED_OPTION_DTYPE)
        fputs(gred_dtype_name(*(const gred_dtype *)member), line);
    else if (option->words)
        fputs(option->words[*(const int *)member], line);
    else
        print_list(line, member, option->type == GRED_OPTION_SHAPE ? job->x->rank : 1);
}

void job_log(const gred_job *job, const struct gred_problem *problem)
{
    char text[2048];
    int64_t axes[GRED_MAX_RANK];
    int count = 0;
    FILE *line = fmemopen(text, sizeof text, "w");

    if (!line)
        return;
    for (int axis = 0; axis < problem->views[GRED_X].rank; axis++)
        if (problem->reduced >> axis & 1)
            axes[count++] = axis;
    fprintf(line, "job op=%s axes=", problem->op->info.name);
    print_list(line, axes, count);
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (gred_job_tensor(job, slot))
            print_tensor(line, gred_job_role(job, slot)->name, gred_job_tensor(job, slot));
    for (uint64_t set = gred_options_set(job) & gred_lasting_options; set;)
        print_option(line, gred_options_next(&set), job);
    fclose(line);
    log_line(LOG_INFO, "%s", text);
}
