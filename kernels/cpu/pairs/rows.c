/* Runs vecdot, squared-distance and cosine: each chunk of each row to a state of the fold. */
#include "kernels/cpu/pairs/pairs.h"

/* The most rows of a band, and the fewest for which they are worth a lane each. */
#define INNER_BAND 4096
#define OUTER_BAND 1024
#define LEAST_COLUMNS 16

/* The elements of one input that a tile aims at. Copies must stay in the first-level cache. */
#define TILE_ELEMENTS 16384
#define COPIED_ELEMENTS 2048
#define MOST_QUADS 64

/* Lines of pairs, each of which is to have a sum. */
struct paired {
    struct cpu_strided of[GRED_WHERE + 1];
    int64_t lines, length;
};

struct summing {
    struct cpu_run *run;
    struct cpu_arithmetic arithmetic;
    int fields;
};

/* Returns the sums in the order of the quads' lines. */
static struct cpu_panel sum_quads(const struct summing *summing, const struct paired *paired,
                                  const bool copies[2], struct cpu_quads quads)
{
    struct cpu_run *run = summing->run;
    const struct cpu_arithmetic *arithmetic = &summing->arithmetic;
    int64_t lanes = gred_round_up(CPU_PARTS * quads.count, CPU_LINES_AT_ONCE);
    int64_t most = CPU_PARTS * quads.count * gred_min(arithmetic->block, paired->length);
    struct cpu_totals totals = cpu_begin_totals(run, arithmetic, summing->fields * lanes,
                                                gred_ceil_div(paired->length, arithmetic->block));
    char *words[2] = {cpu_take_words(run, most), cpu_take_words(run, most)};
    char *mask = run->work->dtype[GRED_WHERE] ? cpu_take_bytes(run, most) : NULL;

    for (int64_t at = 0; at < paired->length; at += arithmetic->block) {
        int64_t length = gred_min(arithmetic->block, paired->length - at);
        struct cpu_lines lines[2];

        for (int slot = GRED_X; slot <= GRED_Y; slot++)
            lines[slot] = copies[slot] ? cpu_copy_lines(run, arithmetic->number, words[slot],
                                                        &paired->of[slot], quads, at, length)
                                       : cpu_lines_at(&paired->of[slot], quads, at);
        if (mask)
            cpu_copy_lines(run, 0, mask, &paired->of[GRED_WHERE], quads, at, length);
        if (cpu_leaves_out(run->work))
            arithmetic->kernels->leave_out(run->params, words[GRED_X], words[GRED_Y], mask,
                                           (quads.spacing ? CPU_PARTS : 1) * quads.count * length);
        arithmetic->kernels->side_by_side(
            &(struct cpu_block){lines[GRED_X], quads.count, length, run->params->metric},
            &lines[GRED_Y], (struct cpu_panel){totals.next, lanes * arithmetic->word});
        cpu_add_block(&totals);
        cpu_offer_pause(run, CPU_PARTS * quads.count * length);
    }
    return (struct cpu_panel){cpu_end_totals(&totals), lanes * run->pass->word};
}

GRED_INLINE void take_every_fourth(char *restrict to, const char *restrict from, int64_t count,
                                   int64_t word)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * word, from + CPU_PARTS * i * word, (size_t)word);
}

static void put_in_order(const struct summing *summing, struct cpu_quads quads,
                         struct cpu_panel from, struct cpu_panel to)
{
    int64_t word = summing->run->pass->word;

    for (int f = 0; f < summing->fields; f++) {
        for (int part = 0; part < (quads.spacing ? CPU_PARTS : 1); part++) {
            char *first = to.data + f * to.pitch + (quads.first + part * quads.spacing) * word;

            if (word == 4)
                take_every_fourth(first, from.data + f * from.pitch + part * word, quads.count, 4);
            else
                take_every_fourth(first, from.data + f * from.pitch + part * word, quads.count, 8);
        }
    }
}

static void sum_lines(const struct summing *summing, const struct paired *paired,
                      struct cpu_panel sums)
{
    struct cpu_run *run = summing->run;
    const struct cpu_arithmetic *arithmetic = &summing->arithmetic;
    const struct cpu_strided *x = &paired->of[GRED_X], *y = &paired->of[GRED_Y];
    bool copies[2];
    char *mark = run->scratch;

    for (int slot = GRED_X; slot <= GRED_Y; slot++)
        copies[slot] = cpu_leaves_out(run->work) ||
                       !cpu_lie_ready(arithmetic, &paired->of[slot], paired->length);
    copies[GRED_Y] |= y->dtype != arithmetic->number && (copies[GRED_X] || y->dtype != x->dtype);

    int64_t elements = copies[GRED_X] || copies[GRED_Y] ? COPIED_ELEMENTS : TILE_ELEMENTS;
    int64_t most = gred_pow2_floor(elements / CPU_PARTS / gred_max(paired->length, 1));

    for (struct cpu_quads quads = {0};
         cpu_next_quads(&quads, paired->lines, gred_min(most, MOST_QUADS)); run->scratch = mark)
        put_in_order(summing, quads, sum_quads(summing, paired, copies, quads), sums);
}

static struct paired lines_of_band(const struct cpu_run *run, int64_t first, int64_t length)
{
    const struct gred_work *work = run->work;
    struct paired paired = {.lines = run->lanes, .length = length};

    for (int slot = GRED_X; slot <= GRED_WHERE && length; slot++) {
        int64_t step = gred_reduced_dims(work)->stride[slot];

        if (work->dtype[slot])
            paired.of[slot] =
                (struct cpu_strided){run->band[slot] + first * step, run->lane_stride[slot], step,
                                     work->dtype[slot], work->size[slot]};
    }
    return paired;
}

static void skip(struct paired *paired, int64_t lines, int64_t elements)
{
    for (int slot = GRED_X; slot <= GRED_WHERE; slot++)
        if (paired->of[slot].data)
            paired->of[slot].data +=
                lines * paired->of[slot].pitch + elements * paired->of[slot].step;
}

/* One long row fills the quads with its own blocks. */
static void sum_long_row(const struct summing *summing, struct paired row, struct cpu_panel sum)
{
    struct cpu_run *run = summing->run;
    int64_t word = run->pass->word, whole = row.length / GRED_PAIR_BLOCK;
    int64_t count = gred_ceil_div(row.length, GRED_PAIR_BLOCK);
    struct cpu_panel sums = cpu_take_panel(run, summing->fields, count);
    struct paired blocks = row;

    for (int slot = GRED_X; slot <= GRED_WHERE; slot++)
        blocks.of[slot].pitch = GRED_PAIR_BLOCK * row.of[slot].step;
    blocks.lines = whole;
    blocks.length = GRED_PAIR_BLOCK;
    sum_lines(summing, &blocks, sums);
    if (count > whole) {
        skip(&blocks, whole, 0);
        blocks.lines = 1;
        blocks.length = row.length % GRED_PAIR_BLOCK;
        sum_lines(summing, &blocks, (struct cpu_panel){sums.data + whole * word, sums.pitch});
    }

    struct cpu_arithmetic of_sums = {.kernels = run->kernels->pairs, .word = (int)word};
    struct cpu_totals totals = cpu_begin_totals(run, &of_sums, summing->fields, count);

    for (int64_t block = 0; block < count; block++) {
        memset(totals.next, 0, (size_t)totals.pitch);
        for (int f = 0; f < summing->fields; f++)
            memcpy(totals.next + f * word, sums.data + f * sums.pitch + block * word, (size_t)word);
        cpu_add_block(&totals);
    }

    const char *total = cpu_end_totals(&totals);

    for (int f = 0; f < summing->fields; f++)
        memcpy(sum.data + f * sum.pitch, total + f * word, (size_t)word);
}

static struct cpu_panel sum_rows(const struct summing *summing, int64_t first, int64_t length)
{
    struct cpu_run *run = summing->run;
    struct paired paired = lines_of_band(run, first, length);
    struct cpu_panel sums = cpu_take_states(run);
    int64_t long_rows = length >= CPU_PARTS * GRED_PAIR_BLOCK ? run->lanes % CPU_PARTS : 0;

    paired.lines -= long_rows;
    sum_lines(summing, &paired, sums);
    for (int64_t lane = paired.lines; lane < run->lanes; lane++) {
        struct paired row = paired;

        skip(&row, lane, 0);
        sum_long_row(summing, row,
                     (struct cpu_panel){sums.data + lane * run->pass->word, sums.pitch});
    }
    return sums;
}

static void run_band(struct cpu_run *run, int64_t chunk)
{
    const struct gred_work *work = run->work;
    struct summing summing = {run, cpu_arithmetic_of(run->variant, run->pass),
                              gred_folds[run->pass->fold].fields};
    int64_t first = chunk * work->chunk, length = gred_min(work->chunk, work->positions - first);
    struct cpu_panel sums = run->pass->is_outer && run->lanes >= LEAST_COLUMNS
                                ? cpu_sum_columns(run, &summing.arithmetic, first, length)
                                : sum_rows(&summing, first, length);

    if (run->yields == GRED_I64) {
        char *integers = cpu_take_words(run, run->lanes);

        run->io->store(GRED_F64, sums.data, GRED_I64, integers, sizeof(int64_t), run->lanes, true);
        sums.data = integers;
    }
    cpu_write_states(run, chunk * work->chunk_stride, sums);
}

void cpu_run_pairs(struct cpu_run *run, struct gred_slice slice)
{
    run->most_lanes = run->pass->is_outer ? OUTER_BAND : INNER_BAND;
    cpu_for_each_band(run, slice, run_band);
}
