#include "kernels/cpu/pairs/pairs.h"
#include "lib/copy.h"
#include "lib/dtype.h"

/* The integers up to this are all exact in f32. */
#define EXACT_IN_F32 (1 << 24)

/* No term of these 8-bit integers, and no square of one, is greater. */
static int64_t greatest_term(const struct gred_work *work)
{
    const struct gred_dtype_info *x = gred_dtype_info((gred_dtype)work->dtype[GRED_X]),
                                 *y = gred_dtype_info((gred_dtype)work->dtype[GRED_Y]);
    int64_t high = gred_max(x->highest, y->highest), low = gred_min(x->lowest, y->lowest);
    int64_t size = work->params.metric == GRED_METRIC_L2 ? high - low : gred_max(high, -low);

    return size * size;
}

struct cpu_arithmetic cpu_arithmetic_of(const struct cpu_variant *variant,
                                        const struct gred_pass *pass)
{
    if (gred_pass_is_exact(pass)) {
        int64_t block = gred_pow2_floor(EXACT_IN_F32 / greatest_term(&pass->work));

        return (struct cpu_arithmetic){variant->narrow->pairs, GRED_F32, 4,
                                       gred_min(block, GRED_PAIR_BLOCK), true};
    }
    if (pass->word == 4)
        return (struct cpu_arithmetic){variant->narrow->pairs, GRED_F32, 4, GRED_PAIR_BLOCK, false};
    return (struct cpu_arithmetic){variant->wide->pairs, GRED_F64, 8, GRED_PAIR_BLOCK, false};
}

/* ---- Lines ---- */

bool cpu_next_quads(struct cpu_quads *quads, int64_t lines, int64_t most)
{
    int64_t quarter = lines / CPU_PARTS, first = quads->first + quads->count;

    if (first < quarter) {
        *quads = (struct cpu_quads){first, gred_min(most, quarter - first), quarter};
        return true;
    }
    first = gred_max(first, quarter * CPU_PARTS);
    *quads = (struct cpu_quads){first, gred_min(most, lines - first), 0};
    return first < lines;
}

struct cpu_lines cpu_copy_lines(const struct cpu_run *run, int number, char *to,
                                const struct cpu_strided *lines, struct cpu_quads quads, int64_t at,
                                int64_t length)
{
    struct cpu_lines from = cpu_lines_at(lines, quads, at);
    int64_t pitch = length * (!number ? 1 : number == GRED_F32 ? 4 : 8);
    struct cpu_lines copy = {to, pitch, quads.spacing ? quads.count * pitch : 0, number};
    int64_t together = from.pitch == length * lines->step ? quads.count : 1;

    for (int part = 0; part < (quads.spacing ? CPU_PARTS : 1); part++) {
        for (int64_t quad = 0; quad < quads.count; quad += together) {
            const char *line = from.data + part * from.part + quad * from.pitch;
            char *words = to + part * copy.part + quad * pitch;

            if (number)
                run->io->load(number, words, lines->dtype, line, lines->step, together * length);
            else
                gred_copy_run(words, 1, line, lines->step, together * length, 1);
        }
    }
    return copy;
}

/* ---- The sums of blocks: a stack, in which subtrees of equal size merge at once ---- */

struct cpu_totals cpu_begin_totals(struct cpu_run *run, const struct cpu_arithmetic *arithmetic,
                                   int64_t count, int64_t blocks)
{
    int64_t levels = arithmetic->is_exact ? 3 : 64 - __builtin_clzll((uint64_t)blocks | 1);
    int64_t pitch = gred_round_up(count, CPU_MOST_LANES) * arithmetic->word;
    char *bottom = cpu_take_bytes(run, levels * pitch);

    /* Exact totals are kept in f64, in the place of two levels. */
    if (arithmetic->is_exact || !blocks)
        memset(bottom, 0, (size_t)pitch << arithmetic->is_exact);
    return (struct cpu_totals){
        arithmetic, count, 0, bottom, bottom + (arithmetic->is_exact ? 2 * pitch : 0), pitch};
}

static void merge_top(struct cpu_totals *totals)
{
    totals->next -= totals->pitch;
    totals->arithmetic->kernels->add(totals->next - totals->pitch, totals->next, totals->count);
}

void cpu_add_block(struct cpu_totals *totals)
{
    if (totals->arithmetic->is_exact) {
        totals->arithmetic->kernels->add_to_f64((void *)totals->bottom, totals->next,
                                                totals->count);
        return;
    }
    totals->next += totals->pitch;
    for (int64_t blocks = ++totals->blocks; blocks % 2 == 0; blocks /= 2)
        merge_top(totals);
}

char *cpu_end_totals(struct cpu_totals *totals)
{
    while (!totals->arithmetic->is_exact && totals->next > totals->bottom + totals->pitch)
        merge_top(totals);
    return totals->bottom;
}
