/* Reads the lists of a job. A client may change them at any time, so nothing is read twice. */
#include "kernels/gpu/kernel/load_store.hpp"

template <int SIZE> GRED_INLINE uint64_t load_bits(uint64_t address)
{
    typedef typename bits_of_size<SIZE>::type bits;

    return *GRED_GLOBAL(const bits, address);
}

template <int SLOT, int TYPE, int SIZE>
GRED_INLINE int64_t list_entry(const thread_context &self, int64_t number)
{
    uint64_t address = self.row[SLOT] + number * gred_list_in(self.work, SLOT)->stride;

    return opaque(decode_i64(TYPE, load_bits<SIZE>(address)));
}

/* Where a group begins, clamped to the one reduced axis. Group G begins where the last one ends. */
GRED_INLINE int64_t group_start(const thread_context &self, int64_t group)
{
    return saturate(list_entry<GRED_OFFSETS, OFFSETS_TYPE, OFFSETS_SIZE>(self, group), 0,
                    self.inner.valid);
}

/* The position that has a rank on that axis. Offsets count ranks; only labels make them differ. */
GRED_INLINE int64_t member_at(const thread_context &self, int64_t rank)
{
    if (!LABELS_TYPE)
        return rank;

    uint32_t member = *GRED_GLOBAL(const uint32_t, self.row[GRED_LABELS] + rank * 4);

    return member < (uint32_t)self.inner.valid ? member : 0;
}
