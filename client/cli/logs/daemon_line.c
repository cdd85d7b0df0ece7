/*
 * After any prefix:  job op=max axes=0,2 x=f32/4,5,6/30,6,1 out=f32/5/1 tie=last
 *
 * A tensor is type/shape/strides or type/shape/layout. server/telemetry/job_log.c writes these
 * lines.
 */
#include <ctype.h>

#include "client/cli/arguments/job_options.h"
#include "client/cli/logs/log_line.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"

static int take_tensor(gred_tensor *tensor, const char *name, char *text)
{
    const char *type = strsep(&text, "/"), *shape = strsep(&text, "/");
    gred_dtype dtype = GRED_STATE;
    int count;

    if (!text)
        return fail(EX_DATAERR, "%s must be type/shape/strides or type/shape/layout", name);
    while (gred_dtype_name(dtype) && strcmp(type, gred_dtype_name(dtype)) != 0)
        dtype++;
    if (!gred_dtype_name(dtype))
        TRY(parse_dtype("a type", type, &dtype));
    TRY(parse_shape("a shape", shape, ",", dtype, tensor));
    if (isalpha((unsigned char)*text)) {
        tensor->layout = text;
        return 0;
    }
    TRY(parse_list("a list of strides", text, ",", tensor->strides, &count));
    if (count != tensor->rank)
        return fail(EX_DATAERR, "%s has %d axes, but %d strides", name, tensor->rank, count);
    return 0;
}

static int take_field(struct problem *problem, char *value)
{
    const char *name = strsep(&value, "=");

    if (!value)
        return fail(EX_DATAERR, "expected name=value at '%s'", name);
    if (strcmp(name, "op") == 0) {
        problem->job.op = find_op(value);
        return problem->job.op ? 0 : fail(EX_DATAERR, "there is no operator '%s'", value);
    }
    if (strcmp(name, "axes") == 0)
        return parse_axes(name, value, &problem->job);
    for (gred_role role = 0; gred_role_describe(role); role++)
        if (strcmp(name, gred_role_describe(role)->name) == 0)
            return take_tensor(&problem->tensors[role], name, value);
    TRY(job_option_set(&problem->job, name, value));
    if (problem->job.follows || problem->job.deadline_us)
        return fail(EX_DATAERR, "a logged job has no option '%s'", name);
    return 0;
}

int read_daemon_line(struct log_line *line)
{
    struct problem *problem = line->problems;
    char **word = line->words;

    while (*word && !(strcmp(*word, "job") == 0 && word[1] && strncmp(word[1], "op=", 3) == 0))
        word++;
    if (!*word)
        return 0;
    *problem = (struct problem){.job = gred_job_of(GRED_OP_NONE, NULL, NULL)};
    while (*++word)
        TRY(take_field(problem, *word));
    line->problem_count = 1;
    return 0;
}
