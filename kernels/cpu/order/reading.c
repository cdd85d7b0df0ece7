#include "kernels/cpu/order/order.h"

/* Keys are read in pieces that stay in the first-level cache until they are masked or transposed.
 */
#define PIECE_KEYS 4096

/* Outer lines with fewer rows are not worth a call each. */
#define LEAST_OUTER_LANES 8

/* The lines of an outer tile are prefetched about this far ahead. */
#define FETCHED_BYTES 4096

#define ELEMENTS_PER_OFFER 8192

void cpu_take_band(struct cpu_order *order, int64_t row, int64_t most)
{
    static const int slots[] = {GRED_X, GRED_WHERE, GRED_PER_ROW, GRED_OUT};
    struct cpu_run *run = &order->run;

    if (row != order->row) {
        struct gred_place place = gred_locate_row(run->work, row);

        order->row = row;
        order->line = place.run;
        for (const int *slot = slots; slot < slots + GRED_COUNT(slots); slot++)
            if (run->work->dtype[*slot] && run->memory[run->pass->operands[*slot].memory])
                run->band[*slot] = cpu_operand(run, *slot) + place.offset[*slot];
    }
    run->lanes = gred_min(order->line, most);
}

bool cpu_reads_inner(struct cpu_order *order)
{
    const struct cpu_run *run = &order->run;
    int64_t step = gred_reduced_dims(run->work)->stride[GRED_X];
    int64_t line_bytes = run->lanes * run->lane_stride[GRED_X];
    bool is_dense = step == line_bytes && !run->members;
    bool is_inner = !run->pass->is_outer || run->lanes < (is_dense ? 2 : LEAST_OUTER_LANES);

    order->ahead = 0;
    if (!is_inner && !is_dense && run->large_input && !run->members &&
        run->lane_stride[GRED_X] == run->work->size[GRED_X])
        order->ahead = step * gred_clamp(FETCHED_BYTES / line_bytes, 2, 32);
    return is_inner;
}

void cpu_fetch_ahead(const struct cpu_order *order, const char *elements, int64_t bytes)
{
    uintptr_t first = (uintptr_t)elements + (uintptr_t)order->ahead;

    if (order->ahead)
        for (uintptr_t at = first & -(uintptr_t)64; at < first + (uintptr_t)bytes; at += 64)
            __builtin_prefetch((const void *)at, 0, 2);
}

void cpu_count_work(struct cpu_order *order, int64_t elements)
{
    order->unpaused += elements;
    if (order->unpaused < ELEMENTS_PER_OFFER)
        return;
    cpu_offer_pause(&order->run, order->unpaused);
    order->unpaused = 0;
}

uint8_t *cpu_read_mask(struct cpu_run *run, int64_t first, const struct cpu_tile *tile)
{
    struct cpu_tile mask = *tile;

    if (!run->work->dtype[GRED_WHERE])
        return NULL;
    mask.data = cpu_take_bytes(run, (tile->is_inner ? tile->lanes : tile->count) * tile->pitch);
    cpu_move_tile(run, GRED_WHERE, first, &mask, 1, cpu_read_mask_line);
    return mask.data;
}

/* Lines begin an odd number of cache lines apart, which spreads them over the sets of a cache. */
struct cpu_tile cpu_take_keys(struct cpu_order *order, int64_t count, bool is_inner)
{
    int64_t lanes = order->run.lanes, lines = is_inner ? lanes : count;
    int64_t pitch = gred_round_up(is_inner ? count : lanes, CPU_MOST_LANES);

    pitch |= order->word == 4 ? 16 : 8;
    lines += lanes > 1 || !is_inner ? 3 : 0; /* what transposing may write beyond them */
    return (struct cpu_tile){.data = cpu_take_bytes(&order->run, lines * pitch * order->word),
                             .pitch = pitch,
                             .lanes = lanes,
                             .count = count,
                             .is_inner = is_inner};
}

static void read_key_line(const struct cpu_run *run, int slot, char *keys, char *elements,
                          int64_t stride, int64_t count)
{
    const struct cpu_order *order = cpu_order_of(run);

    cpu_fetch_ahead(order, elements, count * stride);
    order->keys->load(keys, run->work->dtype[slot], elements, stride, count,
                      run->params->replace_nan);
}

/* Narrows a tile's mask, or makes one, to the positions that have the label. */
static uint8_t *choose_label(struct cpu_order *order, int64_t first, const struct cpu_tile *tile,
                             uint8_t *mask)
{
    struct cpu_run *run = &order->run;
    int64_t stride = gred_reduced_dims(run->work)->stride[GRED_Y], count = tile->count;
    int64_t bytes = (tile->is_inner ? tile->lanes : count) * tile->pitch, label = order->label;
    int64_t step = tile->is_inner ? 1 : tile->pitch, lane_step = tile->is_inner ? tile->pitch : 1;
    int64_t *labels = cpu_take_bytes(run, count * (int64_t)sizeof *labels);

    if (!mask)
        mask = memset(cpu_take_bytes(run, bytes), 1, (size_t)bytes);
    run->io->load(GRED_I64, labels, run->work->dtype[GRED_Y],
                  cpu_operand(run, GRED_Y) + first * stride, stride, count);
    for (int64_t lane = 0; lane < tile->lanes; lane++)
        for (int64_t i = 0; i < count; i++)
            mask[lane * lane_step + i * step] &= (uint8_t) - (labels[i] == label);
    return mask;
}

static void read_as_it_lies(struct cpu_order *order, int64_t first, const struct cpu_tile *tile,
                            int64_t *absent)
{
    uint8_t *mask = cpu_read_mask(&order->run, first, tile);

    if (order->label >= 0)
        mask = choose_label(order, first, tile, mask);
    cpu_move_tile(&order->run, GRED_X, first, tile, order->word, read_key_line);
    if (mask)
        order->keys->leave_out(tile, mask, absent);
}

static void read_transposed(struct cpu_order *order, int64_t first, const struct cpu_tile *tile,
                            int64_t *absent)
{
    int64_t lines = tile->is_inner ? tile->count : tile->lanes;
    struct cpu_tile dense = *tile;

    dense.is_inner = !tile->is_inner;
    dense.pitch = tile->is_inner ? tile->lanes : tile->count;
    dense.data = cpu_take_words(&order->run, gred_round_up(lines, CPU_MOST_LANES) * dense.pitch);
    read_as_it_lies(order, first, &dense, absent);
    order->run.kernels->transpose_to_long(tile->data, tile->pitch, dense.data, lines, dense.pitch);
}

void cpu_read_keys(struct cpu_order *order, int64_t first, const struct cpu_tile *tile,
                   int64_t *absent)
{
    bool is_inner = cpu_reads_inner(order);
    int64_t most = is_inner ? PIECE_KEYS : gred_round_up(PIECE_KEYS / tile->lanes, CPU_MOST_LANES);
    char *mark = order->run.scratch;

    for (int64_t done = 0; done < tile->count; done += most, order->run.scratch = mark) {
        struct cpu_tile piece = *tile;

        piece.data = (char *)tile->data + done * (tile->is_inner ? 1 : tile->pitch) * order->word;
        piece.count = gred_min(most, tile->count - done);
        (tile->is_inner == is_inner ? read_as_it_lies : read_transposed)(order, first + done,
                                                                         &piece, absent);
        cpu_count_work(order, piece.count * piece.lanes);
    }
}
