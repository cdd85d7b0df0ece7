/*
 * Where a thread's elements lie in one operand. Packets are numbered n, and elements e:
 *
 *   count(n)          elements of the packet that are data; may be below 0 or above PACKET
 *   address(e), index(e)
 *   whole             each packet is empty, or else full, contiguous and aligned
 *   whole_address(n)  if so, the packet's address
 *
 * Lanes must follow positions, so no head can be peeled off a misaligned row. A thread whose
 * packets are not whole moves single elements instead, and the first-level cache makes up for it.
 * Where that would be the rule in a large job, strategy.c chooses packets of one element.
 */
#include "kernels/gpu/tile.hpp"

#if ADDRESSING == GPU_FLAT

/* All of it follows from the first element, which leaves the registers to the data. */
template <int SLOT, int SIZE, int ALIGNMENT> struct whereabouts {
    uint64_t first;
    int64_t step, beside;
    uword first_index, weight;
    int left;
    bool whole;

    METHOD void find(const share &mine)
    {
        int64_t positions = mine.has_rows ? mine.positions - mine.first_position : 0;

        step = ACCESS == GPU_STRIDED ? mine.inner.stride[SLOT] : SIZE;
        beside = mine.beside.stride[SLOT];
        first = mine.row[SLOT] + mine.first_position * step;
        weight = (uword)mine.inner.weight;
        first_index = (uword)mine.first_position * weight;
        left = (int)(positions < 0 ? 0 : positions < WARP_POSITIONS ? positions : WARP_POSITIONS);
        forget();
        whole = PACKET == 1 ||
                (first % ALIGNMENT == 0 && (WIDTH > 1 ? beside == SIZE && step % ALIGNMENT == 0
                                                      : step == SIZE && left % PACKET == 0));
    }

    /* Before asking for all the counts again. */
    METHOD void forget()
    {
        left = afresh(left);
    }

    METHOD int count(int n) const
    {
        return (left - distance_to(n * PACKET)) * WIDTH;
    }

    METHOD uint64_t address(int e) const
    {
        return first + distance_to(e) * step + e % WIDTH * beside;
    }

    METHOD uint64_t whole_address(int n) const
    {
        return first + distance_to(n * PACKET) * (PACKET > WIDTH ? SIZE : step);
    }

    METHOD uword index(int e) const
    {
        return first_index + distance_to(e) * weight;
    }
};

#else

struct spot {
    int64_t offset, index;
    int64_t run; /* positions that are data from here on, at the innermost stride */
};

#if ADDRESSING == GPU_NESTED

template <int SLOT> GRED_INLINE spot find_spot(const share &mine, int64_t position)
{
    int64_t outer = position >> (__ffsll((int64_t)mine.inner.span) - 1);
    int64_t inner = position & (mine.inner.span - 1);

    return {outer * mine.outer.stride[SLOT] + inner * mine.inner.stride[SLOT],
            outer * mine.outer.weight + inner * mine.inner.weight, mine.inner.valid - inner};
}

#else

/*
 * A loop with divisions, too long to have once for each packet. Were the slot an argument, the
 * offsets would become an array in scratch memory.
 */
template <int SLOT>
static __device__ __attribute__((noinline)) spot locate(const gred_work *work, int64_t position)
{
    gred_place place = gred_locate_position(work, position);

    return {place.offset[SLOT], place.index, place.run};
}

template <int SLOT> GRED_INLINE spot find_spot(const share &mine, int64_t position)
{
    return locate<SLOT>(mine.work, position);
}

#endif

template <int SLOT, int SIZE, int ALIGNMENT> struct whereabouts {
    uint64_t addresses[PACKETS];
    int counts[PACKETS];
    uword indices[PACKETS], weight;
    int64_t stride; /* within a packet */
    bool whole;

    METHOD void find(const share &mine)
    {
        stride = WIDTH > 1 ? mine.beside.stride[SLOT] : mine.inner.stride[SLOT];
        weight = WIDTH > 1 ? 0 : (uword)mine.inner.weight;
        whole = PACKET == 1 || stride == SIZE;

        int64_t first_position = opaque(mine.first_position);

        UNROLL
        for (int n = 0; n < PACKETS; n++) {
            int64_t position = first_position + distance_to(n * PACKET);
            spot at = find_spot<SLOT>(mine, position);
            bool is_data = mine.has_rows && position < mine.positions && at.run > 0;

            addresses[n] = mine.row[SLOT] + at.offset;
            indices[n] = (uword)at.index;
            counts[n] = is_data ? PACKET : 0;
            if (PACKET > WIDTH && is_data && at.run < PACKET)
                counts[n] = (int)at.run;
            if (PACKET > 1)
                whole &= counts[n] == 0 || (counts[n] == PACKET && addresses[n] % ALIGNMENT == 0);
        }
    }

    METHOD void forget()
    {
    }

    METHOD int count(int n) const
    {
        return counts[n];
    }

    METHOD uint64_t address(int e) const
    {
        return addresses[e / PACKET] + e % PACKET * stride;
    }

    METHOD uint64_t whole_address(int n) const
    {
        return addresses[n];
    }

    METHOD uword index(int e) const
    {
        return indices[e / PACKET] + e % PACKET * weight;
    }
};

#endif
