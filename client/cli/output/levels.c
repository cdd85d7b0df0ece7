#include "client/cli/output/levels.h"

#include <stdlib.h>

#include "client/cli/jobs/problem.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/number_text.h"

int levels_read(struct levels *levels, gred_client *client, const gred_tensor *source,
                bool as_names)
{
    int64_t count = element_count(source);
    double *values = calloc((size_t)count + 1, sizeof *values);
    gred_job copy = gred_job_of(GRED_MAX, source, &levels->tensor);

    if (!values)
        return fail_no_memory();
    levels->tensor = gred_dense(GRED_F64, source->rank, source->shape, NULL);
    levels->tensor.data = values;
    copy.axis_count = 0;
    if (source->buffer)
        TRY(check(client, gred_run(client, &copy, NULL)));
    for (int64_t i = 0; i < count && !source->buffer; i++)
        memcpy(&values[i],
               (const char *)source->data + i * source->strides[0] * (int64_t)sizeof *values,
               sizeof *values);
    for (int64_t i = 0; i < count && as_names; i++)
        TRY(names_add(&levels->names, number_text(GRED_F64, &values[i], NOTATION_PLAIN).text));
    levels->names.are_numbers = true;
    return names_seal(&levels->names);
}

void levels_close(struct levels *levels)
{
    free(levels->tensor.data);
    names_close(&levels->names);
    *levels = (struct levels){0};
}
