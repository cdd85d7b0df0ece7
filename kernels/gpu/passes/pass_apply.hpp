/* Writes a row operator's output for each element, given the state of each whole row. */
#include "kernels/gpu/kernel/chunk.hpp"

#if defined(PASS_APPLY)

GRED_INLINE void run(params p, const thread_context &self)
{
    chunk held = {};
    state rows[WIDTH];

    held.load(self);
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] = self.has_rows ? load_state<Fold>(self.address_of_row(GRED_PER_ROW, w))
                                : Fold::identity();
    held.x.choose();
    if (REUSES_TERMS)
        held.take_terms(p, self);
    held.store(p, self, rows);
}

#endif
