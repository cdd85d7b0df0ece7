/* Checks the entries of a list; see lib/list_rules.h. */
#include "kernels/cpu/run.h"
#include "lib/list_rules.h"
#include "lib/planner.h"

#define BLOCK_ENTRIES 1024
#define ENTRY_WEIGHT 3

gred_status cpu_plan_check(struct gred_planner *planner, struct gred_pass *pass)
{
    pass->weight = ENTRY_WEIGHT;
    pass->work.chunk =
        gred_pow2_floor(cpu_partitioner_of(planner->partitioner)->slice_elements / ENTRY_WEIGHT);
    pass->slice_rows = pass->slice_chunks = 1;
    return gred_planner_append(planner, pass);
}

/* Returns the position of the first bad entry of a block, or its end. */
static int64_t check_block(const struct cpu_run *run, int64_t first, int64_t end)
{
    union {
        int64_t integers[BLOCK_ENTRIES + 1];
        double reals[BLOCK_ENTRIES + 1];
    } block;
    const struct gred_work *work = run->work;
    int rule = (int)work->phase;
    bool holds_reals = rule == GRED_RULE_Q || rule == GRED_RULE_EDGES;
    int64_t from = gred_max(first - 1, 0), step = gred_reduced_dims(work)->stride[GRED_X];

    run->io->load(holds_reals ? GRED_F64 : GRED_I64, &block, work->dtype[GRED_X],
                  cpu_operand(run, GRED_X) + from * step, step, end - from);
    for (int64_t at = first - from, previous = 0; at < end - from; previous = at++)
        if (holds_reals ? gred_real_breaks(rule, block.reals[previous], block.reals[at])
                        : gred_integer_breaks(rule, block.integers[previous], block.integers[at],
                                              work->own[GRED_CHECK_LIMIT]))
            return from + at;
    return end;
}

/* The other slices of the pass may raise it at the same time. */
static void raise_verdict(int64_t *verdict, int64_t to)
{
    int64_t seen = __atomic_load_n(verdict, __ATOMIC_RELAXED);

    while (seen < to && !__atomic_compare_exchange_n(verdict, &seen, to, true, __ATOMIC_RELAXED,
                                                     __ATOMIC_RELAXED))
        continue;
}

void cpu_check_list(struct cpu_run *run, struct gred_slice slice)
{
    const struct gred_work *work = run->work;
    int64_t first = slice.first_chunk * work->chunk;
    int64_t end = gred_min(first + work->chunk, work->positions);

    for (; first < end; first += BLOCK_ENTRIES) {
        int64_t block_end = gred_min(first + BLOCK_ENTRIES, end);
        int64_t bad = check_block(run, first, block_end);

        if (bad < block_end) {
            raise_verdict((int64_t *)(void *)cpu_operand(run, GRED_OUT),
                          gred_verdict_on(bad, work->positions));
            return;
        }
    }
}
