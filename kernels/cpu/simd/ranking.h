/* For topk: keeps the k best states of the fold FOLD in order, for a row in each lane. */
#ifndef GRED_CPU_RANKING_H
#define GRED_CPU_RANKING_H

#include "kernels/cpu/simd/fold_tree.h"

/* Among the smallest, a NaN comes last. Any key of this size is still a NaN's. */
GRED_INLINE state enter_ranking(params p, real x, word index)
{
    state s = fold_enter(p, x, index);
    word key = bits_of(s.field[EXTREMUM_KEY]);

    if (!(FOLD_TRAITS & GRED_READS_INTEGERS) && p->smallest)
        key = pick_word(key == WORD_MAX, splat_word(KEY_OF_OMITTED + 1), key);
    return with_field(s, EXTREMUM_KEY, real_of(key));
}

/* Each element sinks through the ranks, and takes along whichever state it displaces. */
static void rank_kernel(params options, const struct cpu_tile *given, int64_t earlier, int k,
                        struct cpu_panel ranks)
{
    struct gred_params p = *options;
    const struct cpu_tile tile = *given;

    p.step = p.smallest ? GRED_STEP_MIN : GRED_STEP_PLAIN;
    for (int64_t line = 0; line < tile.count; line++) {
        int64_t filled = gred_min(earlier + line, k);
        word index = splat_word((integer)(tile.index + line * tile.weight));
        struct cpu_panel last = cpu_rank_of(ranks, gred_min(filled, k - 1));

        for (int64_t lane = 0; lane < tile.lanes; lane += LANES) {
            real x = load_part(CPU_WORDS, (const char *)word_in(&tile, line, lane),
                               gred_min(tile.lanes - lane, LANES));
            state s = enter_ranking(&p, x, index);

            /* Early in a row, some lane has a winner too often for this to be predicted. */
            if (earlier + line > 2 * LANES * k &&
                !any_lane(extremum_beats(s, get_state(last, lane, FIELDS))))
                continue;
            for (int64_t rank = 0; rank < filled; rank++) {
                state held = get_state(cpu_rank_of(ranks, rank), lane, FIELDS);
                mask wins = extremum_beats(s, held);

                put_state(cpu_rank_of(ranks, rank), lane, pick_state(wins, s, held), FIELDS);
                s = pick_state(wins, held, s);
            }
            if (filled < k)
                put_state(last, lane, s, FIELDS);
        }
    }
}

#endif
