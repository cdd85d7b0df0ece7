/* Between device memory and a thread's registers. Types end here. */
#include "kernels/gpu/tile.hpp"
#include "kernels/math/convert.h"
#include "kernels/math/state.h"

template <int SIZE> struct bits_of_size {
    typedef uint64_t type;
};
template <> struct bits_of_size<1> {
    typedef uint8_t type;
};
template <> struct bits_of_size<2> {
    typedef uint16_t type;
};
template <> struct bits_of_size<4> {
    typedef uint32_t type;
};

/* PACKET elements, moved by the widest accesses that there are. It is made of 32-bit pieces where
 * it can be, so that narrow elements stay packed until they are used. */
template <int SIZE> struct alignas(LESSER(SIZE *PACKET, 16)) packet {
    enum { PIECE = SIZE > 4 ? SIZE : LESSER(SIZE *PACKET, 4), PER_PIECE = PIECE / SIZE };
    typedef typename bits_of_size<SIZE>::type element;
    typedef typename bits_of_size<PIECE>::type piece;

    piece pieces[PACKET / PER_PIECE];

    METHOD element get(int i) const
    {
        return (element)(pieces[i / PER_PIECE] >> i % PER_PIECE * SIZE * 8);
    }

    /* Into a packet that began as zeros. */
    METHOD void put(int i, element bits)
    {
        pieces[i / PER_PIECE] |= (piece)((piece)bits << i % PER_PIECE * SIZE * 8);
    }

    static METHOD bool fits(uint64_t address, int64_t stride, int count)
    {
        return count == PACKET &&
               (PACKET == 1 || (stride == SIZE && address % alignof(packet) == 0));
    }
};

/* All of a thread's elements of one input. */
template <int SLOT, int TYPE, int SIZE, bool INTEGERS> struct input {
    typedef packet<SIZE> loaded;

    loaded packets[PACKETS];
    int counts[PACKETS];
    word indices[PACKETS];

    /* Nothing waits for a load until get(), so all of them are in flight together. Lanes must
     * follow positions, so a ragged or misaligned packet is read an element at a time. */
    METHOD void load(const share &mine)
    {
        int64_t stride = mine.packet_stride(SLOT);

        UNROLL
        for (int n = 0; n < PACKETS; n++) {
            spot at = mine.find(SLOT, n);
            uint64_t address = mine.row[SLOT] + at.offset;

            counts[n] = mine.count(at);
            indices[n] = (word)at.index;
            packets[n] = loaded();
            if (loaded::fits(address, stride, counts[n])) {
                packets[n] = *GRED_GLOBAL(const loaded, address);
                continue;
            }
            UNROLL
            for (int i = 0; i < PACKET - (PACKET == 1); i++)
                if (i < counts[n])
                    packets[n].put(
                        i, *GRED_GLOBAL(const typename loaded::element, address + i * stride));
        }
    }

    METHOD bool has(int e) const
    {
        return e % PACKET < counts[e / PACKET];
    }

    METHOD real get(params p, int e) const
    {
        uint64_t bits = packets[e / PACKET].get(e % PACKET);

        if (INTEGERS)
            return real_of(decode_i64(TYPE, bits));

        real x = OF_WIDTH(decode_)(TYPE, bits);

        return REPLACES_NAN && is_nan(x) ? (real)p->nan_value : x;
    }

    METHOD word index(params p, const share &mine, int e) const
    {
        uword steps = WIDTH > 1 ? 0 : e % PACKET;

        return (word)(indices[e / PACKET] + steps * (uword)mine.reduced->weight +
                      (uword)p->index_offset);
    }
};

typedef packet<OUT_SIZE> out_packet;

/* The bits of an output whose old value, if beta needs it, is at `address`. */
template <bool INTEGER>
GRED_INLINE out_packet::element encode(params p, real value, uint64_t address)
{
    if (SCALED) {
        double old = p->beta == 0
                         ? 0
                         : decode_f64(OUT_TYPE, *GRED_GLOBAL(const out_packet::element, address));
        double scaled = scale_result(p, INTEGER ? (double)bits_of(value) : (double)value, old);

        return (out_packet::element)encode_f64(OUT_TYPE, scaled, p->truncate);
    }
    if (INTEGER)
        return (out_packet::element)encode_i64(OUT_TYPE, bits_of(value), p->truncate);
    return (out_packet::element)OF_WIDTH(encode_)(OUT_TYPE, value, p->truncate);
}

GRED_INLINE void store_packet(params p, const share &mine, int n, const real (&values)[PACKET])
{
    spot at = mine.find(GRED_OUT, n);
    uint64_t address = mine.row[GRED_OUT] + at.offset;
    int64_t stride = mine.packet_stride(GRED_OUT);
    int count = mine.count(at);
    out_packet out = out_packet();

    UNROLL
    for (int i = 0; i < PACKET; i++)
        if (!SCALED || i < count)
            out.put(i, encode<false>(p, values[i], address + i * stride));
    if (out_packet::fits(address, stride, count)) {
        *GRED_GLOBAL(out_packet, address) = out;
        return;
    }
    UNROLL
    for (int i = 0; i < PACKET - (PACKET == 1); i++)
        if (i < count)
            *GRED_GLOBAL(out_packet::element, address + i * stride) = out.get(i);
}

template <class Fold> GRED_INLINE state load_state(uint64_t address)
{
    state s = Fold::identity();

    UNROLL
    for (int f = 0; f < Fold::fields; f++)
        s.field[f] = *GRED_GLOBAL(const real, address + f * sizeof(real));
    return s;
}

/* A client's states are longer than their fields; the rest is zeros. */
template <class Fold> GRED_INLINE void store_state(uint64_t address, int size, state s)
{
    UNROLL
    for (int f = 0; f < Fold::fields; f++)
        *GRED_GLOBAL(word, address + f * sizeof(word)) =
            bits_of(f < Fold::reals && is_nan(s.field[f]) ? not_a_number() : s.field[f]);
    for (int at = Fold::fields * sizeof(word); at < size; at += sizeof(word))
        *GRED_GLOBAL(word, address + at) = 0;
}

/* Ends a fold: each row's state goes to the workspace, or its result to the outputs. */
template <class Fold>
GRED_INLINE void store_rows(params p, const share &mine, const state (&rows)[WIDTH])
{
    typedef bits_of_size<INDEX_SIZE>::type index_bits;

    if (!mine.has_rows || mine.sharer || mine.warp)
        return;
    UNROLL
    for (int w = 0; w < WIDTH; w++) {
        uint64_t out = mine.address_of_row(GRED_OUT, w);

        if (OUT_TYPE == GRED_STATE) {
            store_state<Fold>(out + mine.chunk * mine.work->chunk_stride, mine.work->size[GRED_OUT],
                              rows[w]);
            continue;
        }

        result r = Fold::finish(p, rows[w]);

        if (OUT_TYPE != 0)
            *GRED_GLOBAL(out_packet::element, out) =
                encode<(Fold::traits & GRED_YIELDS_INTEGERS) != 0>(p, r.value, out);
        if (INDEX_SIZE != 0)
            *GRED_GLOBAL(index_bits, mine.address_of_row(GRED_AUX, w)) =
                (index_bits)(int64_t)r.index;
    }
}
