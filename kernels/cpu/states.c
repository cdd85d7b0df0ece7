/* Moves the states of a band between panels and the job's memory, and writes their results. */
#include "kernels/cpu/run.h"
#include "lib/copy.h"

void cpu_read_states(struct cpu_run *run, int slot, int64_t offset, struct cpu_panel to)
{
    int64_t word = run->pass->word;

    for (int f = 0; f < gred_folds[run->pass->fold].fields; f++)
        gred_copy_run(to.data + f * to.pitch, word, run->band[slot] + offset + f * word,
                      run->lane_stride[slot], run->lanes, word);
}

void cpu_store_states(struct cpu_run *run, int slot, int64_t offset, struct cpu_panel states)
{
    int64_t word = run->pass->word, fields = gred_folds[run->pass->fold].fields, zero = 0;
    int64_t size = run->work->size[slot];
    bool are_dense = run->lane_stride[slot] == size;

    /* Most of a state is padding, which one fill writes far sooner than a pass for each word. */
    if (are_dense)
        memset(run->band[slot] + offset, 0, (size_t)(run->lanes * size));
    run->fold->canonicalize_nans(states, run->lanes);
    for (int64_t f = 0; f < (are_dense ? fields : size / word); f++)
        gred_copy_run(run->band[slot] + offset + f * word, run->lane_stride[slot],
                      f < fields ? states.data + f * states.pitch : (char *)&zero,
                      f < fields ? word : 0, run->lanes, word);
}

static void write_results(struct cpu_run *run, struct cpu_panel states)
{
    const struct gred_work *work = run->work;
    struct cpu_panel results = cpu_take_panel(run, 2, run->lanes);

    run->fold->finish(run->params, states, results, run->lanes);
    if (work->dtype[GRED_OUT])
        cpu_write_line(run, GRED_OUT, results.data, run->band[GRED_OUT], run->lane_stride[GRED_OUT],
                       run->lanes);
    if (work->dtype[GRED_INDICES]) {
        void *indices = cpu_take_words(run, 2 * run->lanes); /* 8 bytes for each */

        run->io->load(GRED_I64, indices, run->pass->word == 4 ? GRED_I32 : GRED_I64,
                      results.data + results.pitch, run->pass->word, run->lanes);
        cpu_store_line(run, GRED_INDICES, GRED_I64, indices, run->band[GRED_INDICES],
                       run->lane_stride[GRED_INDICES], run->lanes);
    }
}

static void write_records(struct cpu_run *run, struct cpu_panel states)
{
    enum { WORD = 8 };
    int count = run->work->size[GRED_OUT] / WORD;
    struct cpu_panel members = cpu_take_panel(run, count, run->lanes);

    run->fold->finish(run->params, states, members, run->lanes);
    for (int64_t m = 0; m < count; m++)
        gred_copy_run(run->band[GRED_OUT] + m * WORD, run->lane_stride[GRED_OUT],
                      members.data + m * members.pitch, WORD, run->lanes, WORD);
}

void cpu_write_states(struct cpu_run *run, int64_t offset, struct cpu_panel states)
{
    if (run->work->dtype[GRED_OUT] == GRED_STATE)
        cpu_store_states(run, GRED_OUT, offset, states);
    else if (gred_folds[run->pass->fold].traits & (GRED_IS_SUMMARY | GRED_YIELDS_RECORD))
        write_records(run, states);
    else
        write_results(run, states);
}
