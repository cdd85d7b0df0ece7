/*
 * The sides of x: its mask and its weights. They are often broadcast, so they have addresses and
 * packets of their own, and a thread loads a value that its elements share only once.
 *
 *   SIDE_ADDRESSING           how a position is found; see launch.h
 *   SIDE_SPAN                 so many consecutive positions lie at the innermost stride
 *   WHERE_REPEATS, Y_REPEATS  the directions in which each is known to have the stride 0
 */
#include "kernels/gpu/kernel/load_store.hpp"

/* Bytes from a row's first value to the one at `position`. */
template <int SLOT> GRED_INLINE int64_t side_offset(const thread_context &self, int64_t position)
{
#if SIDE_ADDRESSING == GPU_FLAT
    return position * self.inner.stride[SLOT];
#elif SIDE_ADDRESSING == GPU_DIGITS
    uint32_t high = (uint32_t)position / (uint32_t)self.inner.extent;
    uint32_t low = (uint32_t)position - high * (uint32_t)self.inner.extent;

    return high * self.outer.stride[SLOT] + low * self.inner.stride[SLOT];
#elif SIDE_ADDRESSING == GPU_NESTED
    return find_location<SLOT>(self, position).offset;
#else
    return locate<SLOT>(self.work, position).offset;
#endif
}

/* A thread's distinct values of one side. Those that stand for nothing but filler are 0. */
template <int SLOT, int SIZE, int REPEATS> struct side {
    enum {
        IS_FLAT = SIDE_ADDRESSING == GPU_FLAT,
        ALONG = (REPEATS & GPU_REPEATS_ALONG_RUNS) != 0,
        ROWS = REPEATS & GPU_REPEATS_ACROSS_ROWS ? 1 : WIDTH,

        /* The positions that a packet covers, and its values: of several rows, or else of one. */
        SPAN = ALONG      ? (IS_FLAT ? STEPS * RUN : SIDE_SPAN)
               : ROWS > 1 ? 1
                          : LESSER(SIDE_SPAN, WIDTH > 1 ? 16 / SIZE : PACKET),
        LENGTH = ALONG ? ROWS : ROWS * SPAN,
        COUNT = STEPS * RUN / SPAN,
        VALUES = COUNT * LENGTH
    };
    typedef packet<SIZE, LENGTH> values;
    typedef typename values::element element;

    values packets[COUNT];

    /* Which of the values belongs to the thread's element e. */
    static METHOD constexpr int number_of(int e)
    {
        return e / WIDTH / SPAN * LENGTH + (ROWS > 1 ? e % WIDTH : e / WIDTH % LENGTH);
    }

    METHOD element get(int number) const
    {
        return packets[number / LENGTH].get(number % LENGTH);
    }

    /* has(e) says whether the thread's element e is no filler. */
    template <class Has> METHOD void load(const thread_context &self, const Has &has)
    {
        int64_t step = TILES > 1 ? opaque(self.inner.stride[SLOT]) : self.inner.stride[SLOT];
        int64_t stride = ROWS > 1 ? self.row_dim.stride[SLOT] : step; /* within a packet */
        uint64_t addresses[COUNT];
        bool whole = stride == SIZE;

        UNROLL
        for (int n = 0; n < COUNT; n++) {
            int first = n * SPAN * WIDTH, last = ROWS > 1 ? first : first + (SPAN - 1) * WIDTH;

            addresses[n] =
                self.row[SLOT] +
                side_offset<SLOT>(self, self.first_position + (IS_FLAT ? 0 : distance_to(first)));
            whole &= !has(first) || (has(last) && addresses[n] % alignof(values) == 0);
            packets[n] = values();
        }
        if (IS_FLAT && ROWS > 1 && COUNT > 1)
            whole &= step % alignof(values) == 0;

        if (LENGTH > 1 && whole) {
            UNROLL
            for (int n = 0; n < COUNT; n++)
                if (has(n * SPAN * WIDTH))
                    packets[n].load(addresses[n] + flat_offset(n, ROWS > 1 ? step : SIZE));
            return;
        }

        element loose[VALUES];

        UNROLL
        for (int v = 0; v < VALUES; v++) {
            int n = v / LENGTH, i = v % LENGTH;
            uint64_t address = addresses[n] + flat_offset(n, step) + i * stride;

            loose[v] = has((n * SPAN + (ROWS > 1 ? 0 : i)) * WIDTH)
                           ? *GRED_GLOBAL(const element, address)
                           : 0;
        }
        UNROLL
        for (int v = 0; v < VALUES; v++)
            packets[v / LENGTH].put(v % LENGTH, loose[v]);
    }

    /* With a single stride, every packet's address is reckoned from the first one's. */
    static METHOD int64_t flat_offset(int n, int64_t step)
    {
        return IS_FLAT ? distance_to(n * SPAN * WIDTH) * step : 0;
    }
};

/* The mask, which becomes a bit for each value once it has arrived. */
struct mask_side : side<GRED_WHERE, 1, WHERE_REPEATS> {
    int bits[(VALUES + 31) / 32];

    METHOD void compress()
    {
        UNROLL
        for (int v = 0; v < VALUES; v += LENGTH < 4 ? 1 : 4) {
            uint32_t some = get(v) != 0;

            /* The top bit of each byte that is not 0, and then those four side by side. */
            if (LENGTH >= 4) {
                uint32_t four = packets[v / LENGTH].pieces[v % LENGTH / 4];

                some = ((((four & 0x7f7f7f7f) + 0x7f7f7f7f) | four) & 0x80808080) * 0x204081 >> 28;
            }
            bits[v / 32] = (int)(some << v % 32) | (v % 32 ? bits[v / 32] : 0);
        }
        forget();
    }

    /* Makes the compiler test the bits again, instead of holding each answer in a register. */
    METHOD void forget()
    {
        UNROLL
        for (int v = 0; v < VALUES; v += 32)
            bits[v / 32] = opaque_int(bits[v / 32]);
    }

    METHOD bool chooses(int e) const
    {
        return (uint32_t)bits[number_of(e) / 32] >> number_of(e) % 32 & 1;
    }
};

typedef side<GRED_Y, Y_SIZE, Y_REPEATS> weights_side;
