/*
 * The GPU kernel, in HIP that is also CUDA. The build puts this file and all that it includes into
 * the daemon as one text, which is compiled at run time with the defines of strategy.c:
 *
 *   PASS_FOLD, PASS_MERGE, PASS_NORMALIZE, PASS_APPLY, PASS_SELECT or PASS_ZERO
 *   FOLD, and for the softmax family ROW and TERM_FOLD; SUMMARY for stats
 *   WORD_BITS, the types and sizes of the operands, SCALED, TEMPERED, REPLACES_NAN
 *   the geometry of tile.hpp, ADDRESSING, KEPT and ACCESS; ALONE
 *
 * The compiler's child adds TABLE_ONLY where a kernel cannot point into its own argument.
 */
#include "kernels/gpu/kernel/lanes.hpp"

#include "kernels/gpu/kernel/load_store.hpp"
#include "kernels/gpu/kernel/running_max.hpp"
#include "kernels/gpu/kernel/tree.hpp"
#include "kernels/math/row_operators.h"

DEFINE_FOLD(Fold, FOLD);

/* -0 enters each plain sum as its identity. For -infinity, see chunk.hpp. */
#ifdef ROW
constexpr filling X_FILLING = MEMBER(ROW, needs_max) ? WITH_MINUS_INFINITY : UNFILLED;
#else
constexpr filling X_FILLING = Fold::fields == 1 && Fold::reals == 1 ? WITH_MINUS_ZERO : UNFILLED;
#endif

typedef input<GRED_X, X_TYPE, X_SIZE, (Fold::traits & GRED_READS_INTEGERS) != 0, X_FILLING> x_input;

#include "kernels/gpu/kernel/element.hpp"

template <class Fold, class Input>
GRED_INLINE void fold_input(params p, const thread_context &self, const Input &x,
                            state (&rows)[WIDTH])
{
    if constexpr ((int)Fold::number == GRED_FOLD_extremum && ADDRESSING == GPU_FLAT &&
                  STEPS * RUN >= 4) {
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            rows[w] = running_max_of(p, x, w);
        fold_threads<Fold, WARPS>(p, self, rows);
    } else {
        fold_rows<Fold, WARPS>(
            p, self, [&](int e) INLINED { return Input::FILLED || x.has(e); },
            [&](int e) INLINED { return Fold::enter(p, x.get(p, e), x.index(p, e)); }, rows);
    }
}

#if defined(PASS_ZERO)

GRED_INLINE void run(params p, const thread_context &self)
{
    for (int at = 0; self.has_rows && at < self.work->size[GRED_OUT]; at += OUT_SIZE)
        *GRED_GLOBAL(out_packet::element, self.row[GRED_OUT] + at) = 0;
}

#elif defined(PASS_SELECT)

#include "kernels/gpu/kernel/select.hpp"

#elif defined(SUMMARY)

#include "kernels/gpu/kernel/summary.hpp"

#elif defined(PASS_MERGE)

GRED_INLINE void run(params p, const thread_context &self)
{
    state states[ELEMENTS], rows[WIDTH];
    addressing<GRED_X, sizeof(real), sizeof(real)> at;

    at.find(self);
    UNROLL
    for (int e = 0; e < ELEMENTS; e++)
        states[e] = at.count(e) > 0 ? load_state<Fold>(at.address(e)) : Fold::identity();
    fold_rows<Fold, WARPS>(
        p, self, [](int) INLINED { return true; }, [&](int e) INLINED { return states[e]; }, rows);
    store_rows<Fold>(p, self, rows);
}

#elif !defined(ROW)

GRED_INLINE void run(params p, const thread_context &self)
{
    x_input x[ROUNDS];

    x_input::fetch(self);
    sync_packed_rows();
    UNROLL
    for (int round = 0; round < ROUNDS; round++)
        x[round].load(self.in_round(round));
    UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        state rows[WIDTH];

        fold_input<Fold>(p, self, x[round], rows);
        store_rows<Fold>(p, self.in_round(round), rows);
    }
}

#else

#include "kernels/gpu/kernel/chunk.hpp"

#if defined(PASS_FOLD)

#include "kernels/gpu/kernel/answers.hpp"

GRED_INLINE void run(params p, const thread_context &self)
{
    chunk held = {};
    state rows[WIDTH];

    held.load_for_terms(self);
    fold_with_extras(p, self, held, rows);
    store_rows<Fold>(p, self, rows);
}

#elif defined(PASS_APPLY)

GRED_INLINE void run(params p, const thread_context &self)
{
    chunk held = {};
    state rows[WIDTH];

    held.load(self);
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] = self.has_rows ? load_state<Fold>(self.address_of_row(GRED_PER_ROW, w))
                                : Fold::identity();
    if (OWN(output_from_terms))
        held.take_terms(p, self);
    held.store(p, self, rows);
}

#elif TILES == 1

GRED_INLINE void run(params p, const thread_context &self)
{
    chunk held[ROUNDS] = {};

    chunk::fetch(self);
    sync_packed_rows();
    UNROLL
    for (int round = 0; round < ROUNDS; round++)
        held[round].load(self.in_round(round));
    sync_packed_rows();
    UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        state rows[WIDTH];

        held[round].fold(p, self, rows);
        held[round].store(p, self.in_round(round), rows);
    }
    sync_packed_rows();
    if constexpr (ACCESS == GPU_PACKED)
        packed_output(self).flush();
}

#else

/*
 * A row of several tiles. The block folds them from the last to the first and writes them from the
 * first to the last: one is still in its registers, and the others come from the cache.
 */
GRED_INLINE void run(params p, const thread_context &self)
{
    __shared__ real exchanged[Fold::fields][TILES];
    int tiles = self.tiles();
    chunk held = {};
    state row[1];

    for (int tile = tiles - 1; tile >= 0; tile--) {
        held.load_for_terms(self.in_tile(tile));
        held.fold(p, self, row);
        UNROLL
        for (int f = 0; f < Fold::fields; f++)
            if (threadIdx.x == 0)
                exchanged[f][tile] = row[0].field[f];
        __syncthreads();
    }

    row[0] = Fold::identity();
    UNROLL
    for (int f = 0; f < Fold::fields; f++)
        if (self.lane < tiles)
            row[0].field[f] = exchanged[f][self.lane];
    row[0] = fold_lanes<Fold, 1, TILES>(p, self, row[0]);

    held.load_the_rest(self);
    for (int tile = 0;;) {
        held.store(p, self.in_tile(tile), row);
        if (++tile == tiles)
            return;
        held.load(self.in_tile(tile));
        if (OWN(output_from_terms)) {
            held.take_terms(p, self);
            __syncthreads();
        }
    }
}

#endif
#endif

/*
 * Left alone, NVRTC takes so many registers for a large softmax that too few loads are in flight.
 * For other kernels it may spill to fit one more block, which a small pass has no use for.
 */
#if !defined(__CUDA_ARCH__)
#define BOUNDS BLOCK
#elif !ALONE
#define BOUNDS BLOCK, 1
#elif defined(ROW) && WORD_BITS == 32 && BLOCK <= 256 && TILES == 1 && \
    STEPS * RUN * WIDTH * ROUNDS <= 32 && ADDRESSING == GPU_FLAT
#define BOUNDS BLOCK, 768 / BLOCK
#else
#define BOUNDS BLOCK
#endif

extern "C" __global__ void __launch_bounds__(BOUNDS) gred_kernel(const IN_PLACE gpu_launch launch)
{
    thread_context self = find_context(ADDRESS_OF_ARGUMENT(gpu_launch, launch));
    gred_params p = self.work->params;

    /* Known at compile time, this spares every exponent a division. */
    if (!TEMPERED)
        p.temperature = 1;
#if TILES > 1 && !defined(PASS_NORMALIZE)
    /* A row of a few tiles is folded here, which spares the job a pass that merges a few states. */
    for (int tile = 0; tile < self.tiles(); tile++) {
        run(&p, self.in_tile(tile));
        __syncthreads();
    }
#else
    run(&p, self);
#endif
}
