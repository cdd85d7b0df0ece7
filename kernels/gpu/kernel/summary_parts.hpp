/* The folds that the state of a summary is made of, and how it lies in memory. */
#include "kernels/gpu/kernel/load_store.hpp"

#if FOLD_TRAITS & GRED_IS_SUMMARY

DEFINE_FOLD(Moments, MEMBER(FOLD, moments_fold));
DEFINE_FOLD(Extremum, extremum);
DEFINE_FOLD(Count, int_sum);

/* The three counts as one state. */
struct Counts : Count {
    enum { fields = SUMMARY_COUNTS };

    static METHOD state merge(params, state a, state b)
    {
        UNROLL
        for (int kind = 0; kind < SUMMARY_COUNTS; kind++)
            a.field[kind] = real_of(bits_of(a.field[kind]) + bits_of(b.field[kind]));
        return a;
    }
};

GRED_INLINE void store_summary_state(uint64_t out, int size, summary_state s)
{
    enum { WORD = sizeof(word) };

    store_state<Moments>(out, SUMMARY_LEAST * WORD, s.moments);
    store_state<Extremum>(out + SUMMARY_LEAST * WORD, 0, s.least);
    store_state<Extremum>(out + SUMMARY_GREATEST * WORD, 0, s.greatest);
    store_state<Counts>(out + SUMMARY_ZEROS * WORD, size - SUMMARY_ZEROS * WORD, s.counts);
}

#endif
