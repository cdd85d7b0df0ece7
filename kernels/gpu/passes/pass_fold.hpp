/* Folds elements to states, or to results. */
#include "kernels/gpu/kernel/x_input.hpp"

#if defined(PASS_FOLD) && !defined(ROW) && !(FOLD_TRAITS & GRED_IS_SUMMARY)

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

        x[round].choose();
        fold_input<Fold>(p, self, x[round], rows);
        store_rows<Fold>(p, self.in_round(round), rows);
    }
}

#endif
