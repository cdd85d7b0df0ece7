/* Folds the terms of whole rows and writes the outputs of a row operator, in one kernel. */
#include "kernels/gpu/kernel/chunk.hpp"

#if defined(PASS_NORMALIZE) && TILES == 1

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
        gred_params own = round ? params_of_row(p, self.in_round(round)) : *p;
        state rows[WIDTH];

        held[round].x.choose();
        held[round].fold(&own, self, rows);
        held[round].store(&own, self.in_round(round), rows);
    }
    sync_packed_rows();
    if constexpr (ACCESS == GPU_PACKED)
        packed_output(self).flush();
}

#elif defined(PASS_NORMALIZE)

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
        held.x.choose();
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
        held.x.choose();
        if (REUSES_TERMS) {
            held.take_terms(p, self);
            __syncthreads();
        }
    }
}

#endif
