/*
 * Folds elements, or merges states, for a summary fold. Each part of the state is folded in turn,
 * from elements that stay in registers.
 */
#include "kernels/gpu/kernel/summary_parts.hpp"
#include "kernels/gpu/kernel/x_input.hpp"

#if (defined(PASS_FOLD) || defined(PASS_MERGE)) && FOLD_TRAITS & GRED_IS_SUMMARY

struct summaries {
    state moments[WIDTH], least[WIDTH], greatest[WIDTH], counts[WIDTH];
};

/* A fold that ran before must be done with its shared memory. */
GRED_INLINE void before_folding_again()
{
    if (WARPS > 1)
        __syncthreads();
}

#ifdef PASS_MERGE

typedef addressing<GRED_X, sizeof(real), sizeof(real)> state_addressing;

template <class Part>
GRED_INLINE void merge_part(params p, const thread_context &self, const state_addressing &at,
                            int field, state (&rows)[WIDTH])
{
    state states[ELEMENTS];

    UNROLL
    for (int e = 0; e < ELEMENTS; e++)
        states[e] = at.count(e) > 0 ? load_state<Part>(at.address(e) + field * sizeof(real))
                                    : Part::identity();
    fold_rows<Part, WARPS>(
        p, self, [](int) INLINED { return true; }, [&](int e) INLINED { return states[e]; }, rows);
    before_folding_again();
}

GRED_INLINE void summarize(params p, const thread_context &self, summaries &rows)
{
    state_addressing at;

    at.find(self);
    merge_part<Moments>(p, self, at, SUMMARY_MOMENTS, rows.moments);
    merge_part<Extremum>(p, self, at, SUMMARY_LEAST, rows.least);
    merge_part<Extremum>(p, self, at, SUMMARY_GREATEST, rows.greatest);
    UNROLL
    for (int kind = 0; kind < SUMMARY_COUNTS; kind++) {
        state totals[WIDTH];

        merge_part<Count>(p, self, at, SUMMARY_ZEROS + kind, totals);
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            rows.counts[w].field[kind] = totals[w].field[0];
    }
}

#else

struct finite_input : x_input {
    METHOD real get(params p, int e) const
    {
        return finite_or_nan(x_input::get(p, e));
    }
};

GRED_INLINE state moments_of_run(params p, const x_input &x, int w, int first)
{
    auto counts = [&](int n) INLINED {
        return x.has(n * WIDTH + (MASKED ? w : 0)) && is_finite(x.get(p, n * WIDTH + w));
    };
    auto leaf = [&](int n) INLINED { return Moments::enter(p, x.get(p, n * WIDTH + w), 0); };
    bool all_count = RUN > 1;

    /* Then the counts in the states are constants, and most of a merge vanishes. */
    UNROLL
    for (int n = first; n < first + RUN; n++)
        all_count &= counts(n);
    if (all_count)
        return fold_in_thread<Moments, RUN>(p, leaf, first);
    return fold_in_thread<Moments, RUN>(
        p, [&](int n) INLINED { return pick_state(counts(n), leaf(n), Moments::identity()); },
        first);
}

/* A tile is so small that all three counts fit one word. */
GRED_INLINE void count_specials(params p, const thread_context &self, const x_input &x,
                                state (&rows)[WIDTH])
{
    enum { BITS = 21 };
    static_assert(TILE_POSITIONS < 1 << BITS, "a count could overflow");

    fold_rows<Count, WARPS>(
        p, self, [&](int e) INLINED { return x.has(e); },
        [&](int e) INLINED {
            real value = x.get(p, e);

            return state_of(real_of((word)(value == 0) | (word)is_nan(value) << BITS |
                                    (word)(magnitude(value) == infinity()) << 2 * BITS));
        },
        rows);
    UNROLL
    for (int w = 0; w < WIDTH; w++) {
        word all = bits_of(rows[w].field[0]);

        UNROLL
        for (int kind = 0; kind < SUMMARY_COUNTS; kind++)
            rows[w].field[kind] = real_of(all >> kind * BITS & ((1 << BITS) - 1));
    }
}

GRED_INLINE void summarize(params p, const thread_context &self, summaries &rows)
{
    gred_params down = params_for_part(p, SUMMARY_LEAST), up = params_for_part(p, SUMMARY_GREATEST);
    finite_input x;

    x.load(self);
    x.choose();
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows.moments[w] = fold_in_warp<Moments>(
            p, self, [&](int step) INLINED { return moments_of_run(p, x, w, step * RUN); });
    fold_warps<Moments, WARPS, 1>(p, self, rows.moments);
    fold_input<Extremum>(&down, self, x, rows.least);
    before_folding_again();
    fold_input<Extremum>(&up, self, x, rows.greatest);
    count_specials(p, self, x, rows.counts);
}

#endif

GRED_INLINE void store_summary(params p, const thread_context &self, uint64_t out, summary_state s)
{
    if (OUT_TYPE == GRED_STATE)
        store_summary_state(out + self.chunk * self.work->chunk_stride, self.work->size[GRED_OUT],
                            s);
    else
        store_record(out, summary_finish(p, s).member);
}

GRED_INLINE void run(params p, const thread_context &self)
{
    summaries rows = {};

    summarize(p, self, rows);
    if (!self.has_rows || self.lane || self.warp)
        return;
    merge_earlier_tiles<Moments>(p, self, rows.moments);
    merge_earlier_tiles<Extremum, SUMMARY_LEAST>(p, self, rows.least);
    merge_earlier_tiles<Extremum, SUMMARY_GREATEST>(p, self, rows.greatest);
    merge_earlier_tiles<Counts>(p, self, rows.counts);
    if (self.tile < self.tiles() - 1)
        return;
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        store_summary(p, self, self.address_of_row(GRED_OUT, w),
                      {rows.moments[w], rows.least[w], rows.greatest[w], rows.counts[w]});
}

#endif
