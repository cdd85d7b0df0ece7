/*
 * Short rows that follow each other without gaps, and so begin at unaligned addresses. The block
 * copies all of its rows as one range between device memory and shared memory, in aligned 16-byte
 * accesses (quads). Each thread then finds its own elements in shared memory.
 */
#include "kernels/gpu/kernel/tile.hpp"

static_assert(ACCESS != GPU_PACKED || ROUNDS * ELEMENTS * X_SIZE >= 16,
              "a thread would move nothing");

/* The output uses the area of the input, which is as large. */
template <int SLOT> GRED_INLINE quad *area_of()
{
    __shared__ quad area[BLOCK * ROUNDS * ELEMENTS * X_SIZE / 16 + 1];

    return area;
}

GRED_INLINE void sync_packed_rows()
{
    if (ACCESS == GPU_PACKED)
        __syncthreads();
}

template <int SLOT, class Element> struct packed_rows {
    enum { SIZE = sizeof(Element), QUADS = ROUNDS * ELEMENTS * SIZE / 16 };

    uint64_t origin; /* the aligned address that the area's first byte stands for */
    int begin, end;  /* of the data in the area */
    int row_bytes;

    METHOD packed_rows(const thread_context &self)
    {
        row_bytes = (int)self.positions * SIZE;

        uint64_t address = self.row[SLOT] - self.row_in_block * row_bytes;

        begin = address % 16;
        end = begin + self.rows_in_block * row_bytes;
        origin = address - begin;
    }

    static METHOD quad *area()
    {
        return area_of < SLOT == GRED_Y ? GRED_Y : GRED_X > ();
    }

    static METHOD Element &element_at(int at)
    {
        return *(Element *)((char *)area() + at);
    }

    /* The thread's element e. Filler has a place too, which holds the next row or nothing. */
    METHOD Element &element(const thread_context &self, int e) const
    {
        return element_at(begin + self.row_in_block * row_bytes +
                          (self.lane * RUN + distance_to(e)) * SIZE);
    }

    METHOD bool holds_quad(int at) const
    {
        return at >= begin && at + 16 <= end;
    }

    /*
     * The first and the last quad may partly belong to another block. So 16 threads move the
     * elements of each, one at a time.
     */
    METHOD bool has_loose_element(int &at) const
    {
        int quad_at = threadIdx.x < 16 ? 0 : end / 16 * 16, within = threadIdx.x % 16 * SIZE;

        at = quad_at + within;
        return threadIdx.x < 32 && within < 16 && at >= begin && at < end && !holds_quad(quad_at);
    }

    METHOD void fetch() const
    {
        quad quads[QUADS] = {};
        int at;

        UNROLL
        for (int n = 0; n < QUADS; n++)
            if (holds_quad((n * BLOCK + threadIdx.x) * 16))
                load_16_bytes(&quads[n], origin + threadIdx.x * 16 + n * BLOCK * 16);
        if (has_loose_element(at))
            element_at(at) = *GRED_GLOBAL(const Element, origin + at);
        UNROLL
        for (int n = 0; n < QUADS; n++)
            if (holds_quad((n * BLOCK + threadIdx.x) * 16))
                area()[n * BLOCK + threadIdx.x] = quads[n];
    }

    METHOD void flush() const
    {
        int at;

        UNROLL
        for (int n = 0; n < QUADS; n++) {
            quad next = area()[n * BLOCK + threadIdx.x];

            if (holds_quad((n * BLOCK + threadIdx.x) * 16))
                store_16_bytes(origin + threadIdx.x * 16 + n * BLOCK * 16, &next);
        }
        if (has_loose_element(at))
            *GRED_GLOBAL(Element, origin + at) = element_at(at);
    }
};
