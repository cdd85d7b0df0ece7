/* Reads the mask and the weights of a tile. What is broadcast is read, or converted, only once. */
#include "kernels/cpu/run.h"
#include "lib/copy.h"

void cpu_read_mask_line(const struct cpu_run *run, int slot, char *bytes, char *elements,
                        int64_t stride, int64_t count)
{
    (void)run;
    (void)slot;
    gred_copy_run(bytes, 1, elements, stride, count, 1);
}

static void read_weights_line(const struct cpu_run *run, int slot, char *words, char *elements,
                              int64_t stride, int64_t count)
{
    int64_t word = run->pass->word;

    run->io->load(run->reads, words, run->work->dtype[slot], elements, stride, stride ? count : 1);
    if (!stride)
        gred_copy_run(words + word, word, words, 0, count - 1, word);
}

static bool has_kernels_type(const struct cpu_run *run, int slot)
{
    return slot == GRED_WHERE || run->work->dtype[slot] == run->reads;
}

static bool is_small(const struct cpu_run *run, int slot, int64_t lane_stride)
{
    int64_t step = gred_reduced_dims(run->work)->stride[slot];

    if (!run->work->dtype[slot] || !lane_stride)
        return true;
    return cpu_is_unbroken(run->work, slot) &&
           (!step || (step == run->work->size[slot] && has_kernels_type(run, slot)));
}

bool cpu_sides_are_small(const struct cpu_run *run, const int64_t strides[GRED_SLOTS])
{
    return !run->chooses || (is_small(run, GRED_WHERE, strides[GRED_WHERE]) &&
                             is_small(run, GRED_Y, strides[GRED_Y]));
}

struct cpu_side cpu_read_side(struct cpu_run *run, int slot, int64_t first,
                              const struct cpu_tile *tile)
{
    const struct gred_work *work = run->work;

    if (!work->dtype[slot])
        return (struct cpu_side){0};

    struct gred_place place = gred_locate_position(work, first);
    int64_t lane_stride = run->lane_stride[slot], step = gred_reduced_dims(work)->stride[slot];
    int64_t item = slot == GRED_WHERE ? 1 : run->pass->word;
    int64_t length = tile->is_inner ? tile->count : tile->lanes;
    bool is_regular = cpu_is_regular(run, slot, &place, tile->count);
    bool one_lane = !lane_stride || tile->lanes == 1, one_position = is_regular && !step;
    bool repeats = tile->is_inner ? one_position : one_lane;
    bool in_lines =
        (tile->is_inner ? step : lane_stride) == item && cpu_can_look_back(run, first, length);

    if (is_regular && (repeats || in_lines) && has_kernels_type(run, slot))
        return (struct cpu_side){run->band[slot] + place.offset[slot],
                                 tile->is_inner ? lane_stride : step, repeats};

    /* The distinct values, as a single line where they make one. */
    struct cpu_tile dense = {.lanes = one_lane ? 1 : tile->lanes,
                             .count = one_position ? 1 : tile->count,
                             .is_inner = one_lane || (tile->is_inner && !one_position)};
    bool one_line = tile->is_inner ? one_lane : one_position;

    dense.pitch = dense.is_inner ? dense.count : dense.lanes;
    dense.data =
        (char *)cpu_take_bytes(run, CPU_SLACK + dense.lanes * dense.count * item) + CPU_SLACK;
    cpu_move_tile(run, slot, first, &dense, item,
                  slot == GRED_WHERE ? cpu_read_mask_line : read_weights_line);
    return (struct cpu_side){dense.data, one_line ? 0 : (repeats ? 1 : length) * item, repeats};
}

void cpu_fill(struct cpu_run *run, int64_t first, const struct cpu_tile *to,
              const struct cpu_tile *from, double value)
{
    char *mark = run->scratch;
    struct cpu_side mask = cpu_read_side(run, GRED_WHERE, first, from);
    float narrow = (float)value;

    run->kernels->fill(to, from, &mask, run->pass->word == 4 ? (void *)&narrow : &value, false);
    run->scratch = mark;
}
