#include "order.h"

#include <math.h>

/* A blocked axis folds as one, and takes its place by its innermost stride. */
static struct ordered_axis describe(const struct tensor *x, int axis)
{
    struct ordered_axis described = {.extent = x->shape.extents[axis]};

    if (described.extent)
        described.stride = tensor_offset(x, 1u << axis, 1);
    for (int64_t index = 2; index < described.extent && x->block_count; index++)
        described.broken |= tensor_offset(x, 1u << axis, index) != index * described.stride;
    return described;
}

struct order order_of(const struct tensor *x, unsigned reduced)
{
    struct order order = {0};
    struct ordered_axis *axes = order.axes;
    int64_t weight = 1;

    /* An insertion sort from the last axis, so that of equal strides the later folds first. */
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        if (!(reduced >> axis & 1) || x->shape.extents[axis] == 1)
            continue;

        struct ordered_axis next = describe(x, axis);
        int at = order.count++;

        next.weight = weight;
        weight *= next.extent;
        for (; at > 0 && llabs(axes[at - 1].stride) > llabs(next.stride); at--)
            axes[at] = axes[at - 1];
        axes[at] = next;
    }
    for (int i = 1; i < order.count; i++)
        axes[i].continues = !axes[i].broken && !axes[i - 1].broken &&
                            axes[i].stride == axes[i - 1].stride * axes[i - 1].extent;
    return order;
}

/* The first 2^k values plus the rest, 2^k being the largest power of two below the count. */
static double sum_range(const double *values, int64_t count, bool wide)
{
    int64_t first = 1;

    if (count == 1)
        return values[0];
    while (first * 2 < count)
        first *= 2;

    double left = sum_range(values, first, wide);
    double right = sum_range(values + first, count - first, wide);

    return wide ? left + right : (float)left + (float)right;
}

/* Lists the row with the first axis to fold running fastest. Returns how many values count. */
static int64_t arrange(const struct order *order, const struct row *row, double *values)
{
    int64_t indices[GRED_MAX_RANK] = {0}, logical = 0, counted = 0;

    for (int64_t i = 0; i < row->count; i++) {
        double value = row->wide ? (double)row->x[logical] : (float)row->x[logical];
        long double given = row->weights ? row->weights[logical] : 1;
        double weight = row->wide ? (double)given : (float)given;
        bool omitted = (isnan(value) && row->job->nan == GRED_NAN_OMIT) || weight == 0 ||
                       (row->where && row->where[logical] == 0);

        value = isnan(value) && row->job->nan == GRED_NAN_ZERO ? 0 : value;
        value = row->wide ? value * weight : (float)value * (float)weight;
        values[i] = omitted ? -0.0 : value;
        counted += !omitted;
        for (int at = 0; at < order->count; at++) {
            const struct ordered_axis *axis = &order->axes[at];

            logical += axis->weight;
            if (++indices[at] < axis->extent)
                break;
            logical -= axis->weight * axis->extent;
            indices[at] = 0;
        }
    }
    return counted;
}

static struct expected sum_of_row(const struct order *order, const struct row *row)
{
    double *values = allocate(row->count * (int64_t)sizeof *values);
    struct expected sum = {.signed_zero = true};

    if (arrange(order, row, values)) {
        int64_t left = row->count, length = 1;

        for (int at = 0; at < order->count; at++) {
            length *= order->axes[at].extent;
            if (at + 1 < order->count && order->axes[at + 1].continues)
                continue;
            left /= length;
            for (int64_t i = 0; i < left; i++)
                values[i] = sum_range(values + i * length, length, row->wide);
            length = 1;
        }
        sum.value = values[0];
    }
    free(values);
    return sum;
}

struct expected ordered_sum(const struct order *order, const struct row *row, int64_t group)
{
    if (!row->grouping)
        return sum_of_row(order, row);

    struct row members = row_of_group(row, group);
    struct expected sum =
        sum_of_row(&(struct order){1, {{.extent = members.count, .weight = 1}}}, &members);

    row_free(&members);
    return sum;
}
