/* Sums pairs with a row in each lane. The chains of a band are then arrays in the cache. */
#include "kernels/cpu/pairs/pairs.h"
#include "lib/copy.h"

struct columns {
    struct cpu_run *run;
    const struct cpu_arithmetic *arithmetic;
    struct cpu_panel copies[2]; /* of x and y, with a field for each step */
    char *mask;
    char *chains;
    int64_t pitch, chain_bytes; /* from field to field, and from chain to chain */
};

static const char *line_at(const struct cpu_run *run, int slot, int64_t position)
{
    return run->band[slot] + position * gred_reduced_dims(run->work)->stride[slot];
}

/* Gives the words of x and of y at a position. */
static void read_pair(const struct columns *columns, int64_t position, int step,
                      const void *words[2][CPU_PARTS])
{
    const struct cpu_run *run = columns->run;
    const struct cpu_arithmetic *arithmetic = columns->arithmetic;
    bool leaves_out = cpu_leaves_out(run->work), is_masked = run->work->dtype[GRED_WHERE];
    char *copies[2];

    for (int slot = GRED_X; slot <= GRED_Y; slot++) {
        words[slot][step] = line_at(run, slot, position);
        copies[slot] = columns->copies[slot].data + step * columns->copies[slot].pitch;
        if (!leaves_out && run->work->dtype[slot] == arithmetic->number &&
            run->lane_stride[slot] == arithmetic->word)
            continue;
        run->io->load(arithmetic->number, copies[slot], run->work->dtype[slot], words[slot][step],
                      run->lane_stride[slot], run->lanes);
        words[slot][step] = copies[slot];
    }
    if (is_masked)
        gred_copy_run(columns->mask, 1, line_at(run, GRED_WHERE, position),
                      run->lane_stride[GRED_WHERE], run->lanes, 1);
    if (leaves_out)
        arithmetic->kernels->leave_out(run->params, copies[GRED_X], copies[GRED_Y],
                                       is_masked ? columns->mask : NULL, run->lanes);
}

/* Leaves the sums in the first chain. A chain takes several steps at once, to spare its traffic. */
static void sum_block(const struct columns *columns, int64_t first, int64_t end)
{
    const struct cpu_pair_kernels *kernels = columns->arithmetic->kernels;
    int64_t used = gred_clamp(end - first, 2, GRED_CHAINS), bytes = columns->chain_bytes;

    memset(columns->chains, 0, (size_t)(used * bytes));
    for (int64_t start = first; start < end; start += CPU_PARTS * GRED_CHAINS) {
        for (int chain = 0; chain < gred_min(GRED_CHAINS, end - start); chain++) {
            const void *words[2][CPU_PARTS];
            int steps = 0;

            for (int64_t at = start + chain; at < end && steps < CPU_PARTS; at += GRED_CHAINS)
                read_pair(columns, at, steps++, words);
            kernels->lengthen(columns->run->params->metric, words[GRED_X], words[GRED_Y], steps,
                              columns->run->lanes,
                              (struct cpu_panel){columns->chains + chain * bytes, columns->pitch});
        }
        cpu_offer_pause(columns->run, columns->run->lanes * CPU_PARTS * GRED_CHAINS);
    }
    for (int64_t step = 1; step < used; step *= 2)
        for (int64_t chain = 0; chain + step < used; chain += 2 * step)
            kernels->add(columns->chains + chain * bytes, columns->chains + (chain + step) * bytes,
                         bytes / columns->arithmetic->word);
}

struct cpu_panel cpu_sum_columns(struct cpu_run *run, const struct cpu_arithmetic *arithmetic,
                                 int64_t first, int64_t length)
{
    int64_t lanes = gred_round_up(run->lanes, CPU_MOST_LANES), block = arithmetic->block;
    int64_t words = gred_folds[run->pass->fold].fields * lanes;
    struct cpu_totals totals =
        cpu_begin_totals(run, arithmetic, words, gred_ceil_div(length, block));
    struct columns columns = {.run = run,
                              .arithmetic = arithmetic,
                              .pitch = lanes * arithmetic->word,
                              .chain_bytes = words * arithmetic->word};

    for (int slot = GRED_X; slot <= GRED_Y; slot++)
        columns.copies[slot] = cpu_take_panel(run, CPU_PARTS, lanes);
    columns.mask = cpu_take_bytes(run, lanes);
    columns.chains = cpu_take_bytes(run, GRED_CHAINS * columns.chain_bytes);
    for (int64_t done = 0; done < length && !run->is_abandoned; done += block) {
        sum_block(&columns, first + done, first + gred_min(done + block, length));
        memcpy(totals.next, columns.chains, (size_t)columns.chain_bytes);
        cpu_add_block(&totals);
    }
    return (struct cpu_panel){cpu_end_totals(&totals), lanes * run->pass->word};
}
