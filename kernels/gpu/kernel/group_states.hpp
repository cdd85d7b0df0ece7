/*
 * The state of a group, for each sort of operator:
 *
 *   fold_groups()    folds each group of a turn
 *   merge_parts()    calls Merger::merge<Fold>(first field) for each fold that the state is made of
 *   load_group(), store_group(), finish_group()
 *
 * A state's indices are ranks, which order ties as positions do.
 */
#include "kernels/gpu/kernel/chunk.hpp"
#include "kernels/gpu/kernel/group_members.hpp"
#include "kernels/gpu/kernel/summary_parts.hpp"

#if defined(PASS_GROUPS) && PHASE != GPU_GROUPS_CELLS

GRED_INLINE int64_t index_of_member(params p, const thread_context &self, int64_t rank)
{
    return rank < 0 || rank >= self.inner.valid ? -1 : member_at(self, rank) + p->index_offset;
}

#if FOLD_TRAITS & GRED_IS_SUMMARY

typedef summary_state group_state;

GRED_INLINE state fold_extremes(params p, const thread_context &self, const turn &now, int part)
{
    gred_params own = params_for_part(p, part);
    state s = fold_members<Extremum>(&own, self, now, [&](real x, real, word rank) INLINED {
        return Extremum::enter(&own, finite_or_nan(x), rank);
    });

    __syncthreads();
    return s;
}

GRED_INLINE group_state fold_groups(params p, const thread_context &self, const turn &now)
{
    auto moment = [&](real x, real, word) INLINED {
        return pick_state(is_finite(x), Moments::enter(p, x, 0), Moments::identity());
    };
    auto count = [](real x, real, word) INLINED {
        return state_of_3(one_if(x == 0), one_if(is_nan(x)), one_if(magnitude(x) == infinity()));
    };

    return {fold_members<Moments>(p, self, now, moment), fold_extremes(p, self, now, SUMMARY_LEAST),
            fold_extremes(p, self, now, SUMMARY_GREATEST),
            fold_members<Counts>(p, self, now, count)};
}

template <class Merger> GRED_INLINE void merge_parts(const Merger &merger)
{
    merger.template merge<Moments>(SUMMARY_MOMENTS);
    merger.template merge<Extremum>(SUMMARY_LEAST);
    merger.template merge<Extremum>(SUMMARY_GREATEST);
    merger.template merge<Counts>(SUMMARY_ZEROS);
}

GRED_INLINE group_state load_group(uint64_t address)
{
    return {load_state<Moments>(address),
            load_state<Extremum>(address + SUMMARY_LEAST * sizeof(word)),
            load_state<Extremum>(address + SUMMARY_GREATEST * sizeof(word)),
            load_state<Counts>(address + SUMMARY_ZEROS * sizeof(word))};
}

GRED_INLINE void store_group(uint64_t address, group_state s)
{
    store_summary_state(address, 0, s);
}

GRED_INLINE void finish_group(params p, const thread_context &self, int64_t group, group_state s)
{
    enum { ARGMIN = 4, ARGMAX };
    summary_result r = summary_finish(p, s);

    r.member[ARGMIN] = real_of(index_of_member(p, self, bits_of(r.member[ARGMIN])));
    r.member[ARGMAX] = real_of(index_of_member(p, self, bits_of(r.member[ARGMAX])));
    store_record(self.row[GRED_OUT] + group * self.work->group_stride, r.member);
}

#else

typedef state group_state;

#ifdef ROW

/* A group that fits a cell is one chunk of a row operator, and so is a piece. */
GRED_INLINE real find_maximum(params p, const thread_context &self, const turn &now)
{
    auto enter = [&](real x, real, word) INLINED { return RowMax::enter(p, x, 0); };

    return RowMax::finish(p, fold_members<RowMax, true>(p, self, now, enter)).value;
}

GRED_INLINE state fold_chunks(params p, const thread_context &self, const turn &now, real maximum)
{
    auto enter = [&](real x, real, word)
                     INLINED { return Terms::enter(p, row_term(p, x, 0, maximum), 0); };

    return row_chunk_state(
        maximum, (fold_members<Terms, PHASE == GPU_GROUPS_NORMALIZE>(p, self, now, enter)));
}

GRED_INLINE group_state fold_groups(params p, const thread_context &self, const turn &now)
{
    return fold_chunks(p, self, now, find_maximum(p, self, now));
}

#else

#if FOLD_TRAITS & GRED_CARRIES
typedef without_carry<Fold> InCell;
#else
typedef Fold InCell;
#endif

GRED_INLINE group_state fold_groups(params p, const thread_context &self, const turn &now)
{
    return fold_members<InCell>(p, self, now, [&](real x, real weight, word rank) INLINED {
#if FOLD_TRAITS & GRED_WEIGHS
        return Fold::weigh(p, x, weight);
#else
        return Fold::enter(p, x, rank);
#endif
    });
}

#endif

template <class Merger> GRED_INLINE void merge_parts(const Merger &merger)
{
    merger.template merge<Fold>(0);
}

GRED_INLINE group_state load_group(uint64_t address)
{
    return load_state<Fold>(address);
}

GRED_INLINE void store_group(uint64_t address, group_state s)
{
    store_state<Fold>(address, 0, s);
}

GRED_INLINE void finish_group(params p, const thread_context &self, int64_t group, group_state s)
{
    typedef bits_of_size<INDEX_SIZE>::type index_bits;

    uint64_t out = self.row[GRED_OUT] + group * self.work->group_stride;
    uint64_t index = self.row[GRED_INDICES] + group * self.work->index_group_stride;
    result r = Fold::finish(p, s);

    if (OUT_TYPE != 0)
        *GRED_GLOBAL(out_packet::element, out) =
            encode<(Fold::traits & GRED_YIELDS_INTEGERS) != 0>(p, r.value, out);
    if (INDEX_SIZE != 0)
        *GRED_GLOBAL(index_bits, index) = (index_bits)index_of_member(p, self, r.index);
}

#endif
#endif
