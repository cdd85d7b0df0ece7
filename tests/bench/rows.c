#include <err.h>
#include <stdlib.h>
#include <sysexits.h>

#include "bench.h"

bool row_read(FILE *file, struct row *row)
{
    char line[512], shape[128], *next;

    *row = (struct row){.op = 1, .dtype = 1};
    if (!fgets(line, sizeof line, file))
        return false;
    if (sscanf(line, "%63s %31s %15s %127s %31s", row->name, row->op_name, row->dtype_name, shape,
               row->axes_text) != 5)
        errx(EX_DATAERR, "not a row of five columns: %s", line);
    if (strcmp(row->name, "name") == 0)
        return row_read(file, row);

    while (gred_op_name(row->op) && strcmp(gred_op_name(row->op), row->op_name) != 0)
        row->op++;
    while (gred_dtype_name(row->dtype) && strcmp(gred_dtype_name(row->dtype), row->dtype_name) != 0)
        row->dtype++;
    if (!gred_op_name(row->op) || row->dtype > GRED_F32)
        errx(EX_DATAERR, "%s needs a known operator, and f16, bf16 or f32", row->name);
    for (next = shape; next && row->rank < GRED_MAX_RANK;)
        row->shape[row->rank++] = strtoll(strsep(&next, "x"), NULL, 10);
    if (strcmp(row->axes_text, "all") == 0)
        row->axis_count = GRED_AXES_ALL;
    else
        for (next = strcpy(line, row->axes_text); next && row->axis_count < GRED_MAX_RANK;)
            row->axes[row->axis_count++] = (int32_t)strtol(strsep(&next, ","), NULL, 10);
    return true;
}

/* Growing goes by the first axis, which keeps the shape class; shrinking by the longest. */
void row_resize(struct row *row, int64_t bytes)
{
    int64_t size = (int64_t)gred_dtype_size(row->dtype);

    for (int axis = 0; axis < row->rank; axis++)
        size *= row->shape[axis];
    if (size < bytes) {
        row->shape[0] *= (bytes + size - 1) / size;
        return;
    }
    for (; size > 2 * bytes; size /= 2) {
        int longest = 0;

        for (int axis = 1; axis < row->rank; axis++)
            longest = row->shape[axis] > row->shape[longest] ? axis : longest;
        row->shape[longest] = (row->shape[longest] + 1) / 2;
    }
}
