/* Merges the states that an earlier pass, or an earlier job, has written. */
#include "kernels/gpu/kernel/load_store.hpp"

#if defined(PASS_MERGE) && !(FOLD_TRAITS & GRED_IS_SUMMARY)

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

#endif
