#include "client/cli/jobs/tiles.h"

#include <sys/param.h>

#include "client/cli/jobs/problem.h"
#include "client/cli/util/failure.h"

/* Windows keep the bits in any order, but each may touch every page of a transposed tensor. */
#define LEAST_BOXED_BYTES (INT64_C(64) << 20)

/* In elements. Shorter runs would cost more in system calls than mapping does. */
#define LEAST_RUN 32

static bool is_row_major(const gred_tensor *tensor)
{
    gred_tensor dense = gred_dense(tensor->dtype, tensor->rank, tensor->shape, NULL);

    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != dense.strides[axis])
            return false;
    return true;
}

/* Lists the axes that are longer than 1, from the least stride up, and returns their number. */
static int order_axes(const gred_tensor *tensor, int *order)
{
    int count = 0;

    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 1)
            continue;

        int place = count++;

        for (; place && tensor->strides[order[place - 1]] > tensor->strides[axis]; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    return count;
}

/* How many elements of a box lie side by side in the input. */
static int64_t run_length(const gred_tensor *input, const int64_t *shape)
{
    int order[GRED_MAX_RANK], count = order_axes(input, order);
    int64_t run = 1;

    for (int i = 0; i < count && input->strides[order[i]] == run; i++)
        run *= shape[order[i]];
    return run;
}

/* Doubles the box along the input's innermost axis that it does not fill, if there is room. */
static bool grow_box(struct tiles *tiles, const gred_tensor *input, int64_t most)
{
    int order[GRED_MAX_RANK], count = order_axes(input, order);
    gred_tensor box = gred_dense(input->dtype, input->rank, tiles->steps, NULL);

    for (int i = 0; i < count; i++) {
        int axis = order[i];

        if (box.shape[axis] == input->shape[axis])
            continue;
        box.shape[axis] = MIN(2 * box.shape[axis], input->shape[axis]);
        if (element_count(&box) > most)
            return false;
        tiles->steps[axis] = box.shape[axis];
        return true;
    }
    return false;
}

/* The two inputs take turns, so that both get runs of about the same length. */
static bool plan_boxes(struct tiles *tiles, int64_t most)
{
    const gred_tensor *x = &tiles->inputs[0], *y = &tiles->inputs[1];

    for (int axis = 0; axis < x->rank; axis++)
        tiles->steps[axis] = 1;
    for (bool grew = true; grew;) {
        grew = grow_box(tiles, x, most);
        grew |= grow_box(tiles, y, most);
    }
    return run_length(x, tiles->steps) >= LEAST_RUN && run_length(y, tiles->steps) >= LEAST_RUN;
}

bool tiles_plan(struct tiles *tiles, const gred_job *job)
{
    const gred_tensor *last = job->y ? job->y : job->x, *x = tiles->inputs;
    int64_t item = (int64_t)MAX(gred_dtype_size(job->x->dtype), gred_dtype_size(last->dtype));
    int64_t elements = element_count(job->x), most = TILE_BYTES / item;

    *tiles = (struct tiles){{*job->x, *last}, job->y ? 2 : 1, {most}, 1};
    if (elements <= most)
        return false;
    if (is_row_major(job->x) && is_row_major(last)) {
        for (gred_tensor *input = tiles->inputs; input < x + MOST_TILED_INPUTS; input++)
            *input = gred_dense(input->dtype, 1, &elements, input->data);
    } else if (!job->y || elements * item < LEAST_BOXED_BYTES || !plan_boxes(tiles, most)) {
        return false;
    }
    for (int axis = 0; axis < x->rank; axis++)
        tiles->count *= howmany(x->shape[axis], tiles->steps[axis]);
    return true;
}

struct tile tiles_at(const struct tiles *tiles, int64_t number)
{
    const gred_tensor *x = tiles->inputs;
    struct tile tile = {0};
    int64_t stride = 1;

    for (int axis = x->rank - 1; axis >= 0; axis--) {
        int64_t step = tiles->steps[axis], across = howmany(x->shape[axis], step);

        tile.starts[axis] = number % across * step;
        tile.shape[axis] = MIN(step, x->shape[axis] - tile.starts[axis]);
        tile.first += tile.starts[axis] * stride;
        stride *= x->shape[axis];
        number /= across;
    }
    return tile;
}

/* The copy has its axes in the input's order. */
int tile_read(const struct tile *tile, const gred_tensor *input, const struct region *region,
              void *memory, gred_tensor *copy)
{
    int order[GRED_MAX_RANK], count = order_axes(input, order);
    int64_t item = (int64_t)gred_dtype_size(input->dtype), run = run_length(input, tile->shape);
    int64_t start = (char *)input->data - region->data, elements = 1;

    *copy = gred_dense(input->dtype, input->rank, tile->shape, memory);
    for (int i = 0; i < count; i++) {
        copy->strides[order[i]] = elements;
        elements *= tile->shape[order[i]];
    }
    for (int64_t done = 0; done < elements; done += run) {
        int64_t place = 0;

        for (int i = 0; i < count; i++) {
            int axis = order[i];

            place += (tile->starts[axis] + done / copy->strides[axis] % tile->shape[axis]) *
                     input->strides[axis];
        }
        TRY(region_read(region, (uint64_t)(start + place * item), (char *)memory + done * item,
                        (uint64_t)(run * item)));
    }
    return 0;
}
