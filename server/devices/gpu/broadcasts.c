#include "server/devices/gpu/broadcasts.h"

#include "lib/copy.h"
#include "lib/util.h"

bool is_broadcast(const struct gred_pass *pass, int slot)
{
    const struct gred_work *work = &pass->work;
    bool may_repeat = gpu_is_side(pass, slot) || (pass->kind == GRED_PASS_PAIRS && slot <= GRED_Y);
    bool repeats = false;

    for (int d = 0; may_repeat && d < work->kept_rank + work->reduced_rank; d++)
        repeats |= !work->dims[d].stride[slot] && work->dims[d].extent > 1;
    return repeats;
}

struct finder {
    struct distinct *box;
    const struct gred_work *work;
    int slot;
};

/*
 * Adds the work's dimensions from `d` up to `end`, which are digits that make one stride in the
 * operand. Their values from `low` to `high` are needed.
 */
static void add_dim(const struct finder *finder, int d, int end, int64_t low, int64_t high)
{
    struct distinct *box = finder->box;
    const struct gred_dim *dims = finder->work->dims;
    int64_t stride = dims[d].stride[finder->slot], pitch = stride ? box->bytes : 0;

    if (stride) {
        int64_t count = high - low + 1;
        bool is_padded = !box->rank && count > GPU_PACKET_BYTES; /* to keep packets aligned */

        box->dims[box->rank++] = (struct distinct_dim){low, count, stride, pitch};
        box->bytes *= is_padded ? gred_round_up(count, GPU_PACKET_BYTES) : count;
    }
    for (; d < end; d++) {
        box->pitches[d] = pitch;
        pitch *= dims[d].extent;
    }
}

/* Adds the axis whose digits are the dimensions from `d` up to `end`, from `low` to `high` on it.
 */
static void add_axis(const struct finder *finder, int d, int end, int64_t low, int64_t high)
{
    const struct gred_dim *dims = finder->work->dims;

    for (int next = d + 1; d < end; d = next++) {
        int64_t radix = dims[d].extent;

        for (;
             next < end && dims[next].stride[finder->slot] == dims[d].stride[finder->slot] * radix;
             next++)
            radix *= dims[next].extent;
        if (low / radix == high / radix)
            add_dim(finder, d, next, low % radix, high % radix);
        else
            add_dim(finder, d, next, 0, radix - 1);
        low /= radix;
        high /= radix;
    }
}

/* The same for the axes that number rows or positions. */
static void add_axes(const struct finder *finder, int d, int end, int64_t low, int64_t high)
{
    const struct gred_dim *dims = finder->work->dims;

    for (int next = d + 1; d < end; d = next++) {
        int64_t span = dims[d].span, last = dims[d].valid - 1;

        while (next < end && !dims[next].span)
            next++;
        if (low / span == high / span)
            add_axis(finder, d, next, gred_min(low % span, last), gred_min(high % span, last));
        else
            add_axis(finder, d, next, 0, last);
        low /= span;
        high /= span;
    }
}

void distinct_find(struct distinct *box, const struct gred_pass *pass, int slot, int64_t first_row,
                   int64_t rows, int64_t first_position, int64_t positions)
{
    const struct gred_work *work = &pass->work;
    struct finder finder = {box, work, slot};

    box->rank = 0;
    box->bytes = work->size[slot];
    memset(box->pitches, 0, sizeof box->pitches);
    if (pass->kind == GRED_PASS_SEARCH)
        add_dim(&finder, GRED_DEPTH_DIM, GRED_DEPTH_DIM + 1, 0,
                work->dims[GRED_DEPTH_DIM].extent - 1);
    if (pass->is_outer)
        add_axes(&finder, 0, work->kept_rank, first_row, first_row + rows - 1);
    add_axes(&finder, work->kept_rank, work->kept_rank + work->reduced_rank, first_position,
             first_position + positions - 1);
    if (!pass->is_outer)
        add_axes(&finder, 0, work->kept_rank, first_row, first_row + rows - 1);
}

void distinct_pack(const struct distinct *box, const char *origin, char *packed, int64_t item)
{
    struct distinct_dim line = box->rank ? box->dims[0] : (struct distinct_dim){.count = 1};
    int64_t lines = 1;

    for (int d = 1; d < box->rank; d++)
        lines *= box->dims[d].count;
    for (int64_t number = 0; number < lines; number++) {
        int64_t from = line.first * line.stride, to = 0, rest = number;

        for (const struct distinct_dim *dim = box->dims + 1; dim < box->dims + box->rank; dim++) {
            from += (dim->first + rest % dim->count) * dim->stride;
            to += rest % dim->count * dim->pitch;
            rest /= dim->count;
        }
        gred_copy_run(packed + to, item, origin + from, line.stride, line.count, item);
    }
}

void distinct_redirect(const struct distinct *box, struct gpu_entry *entry, int slot,
                       uint64_t address)
{
    struct gred_work *work = &entry->work;

    for (int d = 0; d < GRED_MAX_DIMS; d++)
        work->dims[d].stride[slot] = box->pitches[d];
    for (int d = 0; d < box->rank; d++)
        address -= (uint64_t)(box->dims[d].first * box->dims[d].pitch);
    entry->address[slot] = address;
}
