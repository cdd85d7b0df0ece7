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
#include "kernels/gpu/kernel/tile.hpp"

struct location {
    int64_t offset, index;
    int64_t run; /* positions that are data from here on, at the innermost stride */
};

/*
 * This is a loop with divisions, too long to inline for each packet. If the slot were an argument,
 * the offsets would become an array in scratch memory.
 */
template <int SLOT>
static __device__ __attribute__((noinline)) location locate(const gred_work *work, int64_t position)
{
    gred_place place = gred_locate_position(work, position);

    return {place.offset[SLOT], place.index, place.run};
}

#if ADDRESSING == GPU_FLAT

/* Every address follows from the first element's, which leaves the registers to the data. */
template <int SLOT, int SIZE, int ALIGNMENT> struct addressing {
    uint64_t first;
    int64_t step, row_step;
    uword first_index, weight;
    int left;
    bool whole;

    METHOD void find(const thread_context &self)
    {
        int64_t positions = self.has_rows ? self.positions - self.first_position : 0;

        step = ACCESS == GPU_STRIDED ? self.inner.stride[SLOT] : SIZE;
        row_step = self.row_dim.stride[SLOT];
        first = self.row[SLOT] + self.first_position * step;
        weight = (uword)self.inner.weight;
        first_index = (uword)self.first_position * weight;
        left = (int)(positions < 0 ? 0 : positions < WARP_POSITIONS ? positions : WARP_POSITIONS);
        forget();
        whole = PACKET == 1 ||
                (first % ALIGNMENT == 0 && (WIDTH > 1 ? row_step == SIZE && step % ALIGNMENT == 0
                                                      : step == SIZE && left % PACKET == 0));
    }

    /* Makes the compiler compute the counts again, instead of holding them in registers. */
    METHOD void forget()
    {
        left = opaque_int(left);
    }

    METHOD int count(int n) const
    {
        return (left - distance_to(n * PACKET)) * WIDTH;
    }

    METHOD uint64_t address(int e) const
    {
        return first + distance_to(e) * step + e % WIDTH * row_step;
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

#if ADDRESSING == GPU_NESTED

template <int SLOT> GRED_INLINE location find_location(const thread_context &self, int64_t position)
{
    int64_t outer = position >> (__ffsll((int64_t)self.inner.span) - 1);
    int64_t inner = position & (self.inner.span - 1);

    return {outer * self.outer.stride[SLOT] + inner * self.inner.stride[SLOT],
            outer * self.outer.weight + inner * self.inner.weight, self.inner.valid - inner};
}

#else

template <int SLOT> GRED_INLINE location find_location(const thread_context &self, int64_t position)
{
    return locate<SLOT>(self.work, position);
}

#endif

template <int SLOT, int SIZE, int ALIGNMENT> struct addressing {
    uint64_t addresses[PACKETS];
    int counts[PACKETS];
    uword indices[PACKETS], weight;
    int64_t stride; /* within a packet */
    bool whole;

    METHOD void find(const thread_context &self)
    {
        stride = WIDTH > 1 ? self.row_dim.stride[SLOT] : self.inner.stride[SLOT];
        weight = WIDTH > 1 ? 0 : (uword)self.inner.weight;
        whole = PACKET == 1 || stride == SIZE;

        int64_t first_position = opaque(self.first_position);

        UNROLL
        for (int n = 0; n < PACKETS; n++) {
            int64_t position = first_position + distance_to(n * PACKET);
            location at = find_location<SLOT>(self, position);
            bool is_data = self.has_rows && position < self.positions && at.run > 0;

            addresses[n] = self.row[SLOT] + at.offset;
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
