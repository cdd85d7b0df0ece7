/* Between device memory and a thread's registers. Types end here. */
#include "kernels/gpu/whereabouts.hpp"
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

    METHOD void load(uint64_t address)
    {
        if constexpr (sizeof(packet) == 16)
            load_16_bytes(pieces, address);
        else
            *this = *GRED_GLOBAL(const packet, address);
    }

    METHOD void store(uint64_t address) const
    {
        if constexpr (sizeof(packet) < 16) {
            *GRED_GLOBAL(packet, address) = *this;
        } else {
            UNROLL
            for (int at = 0; at < sizeof(packet); at += 16)
                store_16_bytes(address + at, pieces + at / PIECE);
        }
    }
};

/* All of a thread's elements of one input. */
template <int SLOT, int TYPE, int SIZE, bool INTEGERS> struct input {
    typedef typename packet<SIZE>::element element;

    whereabouts<SLOT, SIZE, alignof(packet<SIZE>)> at;
    packet<SIZE> packets[PACKETS];

    /* No load is waited for before all have been issued. */
    METHOD void load(const share &mine)
    {
        at.find(mine);
        if (at.whole) {
            UNROLL
            for (int n = 0; n < PACKETS; n++) {
                packets[n] = packet<SIZE>();
                if (at.count(n) > 0)
                    packets[n].load(at.whole_address(n));
            }
            return;
        }

        element loose[ELEMENTS];

        UNROLL
        for (int e = 0; e < ELEMENTS; e++)
            loose[e] = has(e) ? *GRED_GLOBAL(const element, at.address(e)) : 0;
        UNROLL
        for (int e = 0; e < ELEMENTS; e++) {
            if (e % PACKET == 0)
                packets[e / PACKET] = packet<SIZE>();
            packets[e / PACKET].put(e % PACKET, loose[e]);
        }
    }

    METHOD bool has(int e) const
    {
        return e % PACKET < at.count(e / PACKET);
    }

    METHOD real get(params p, int e) const
    {
        uint64_t bits = packets[e / PACKET].get(e % PACKET);

        if (INTEGERS)
            return real_of(decode_i64(TYPE, bits));

        real x = OF_WIDTH(decode_)(TYPE, bits);

        return REPLACES_NAN && is_nan(x) ? (real)p->nan_value : x;
    }

    METHOD word index(params p, int e) const
    {
        return (word)(at.index(e) + (uword)p->index_offset);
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

/* value(e) is the result for the thread's element e. */
template <class Value>
GRED_INLINE void store_elements(params p, const share &mine, const Value &value)
{
    whereabouts<GRED_OUT, OUT_SIZE, alignof(out_packet)> at;

    at.find(mine);
    UNROLL
    for (int n = 0; n < PACKETS; n++) {
        out_packet out = out_packet();

        UNROLL
        for (int i = 0; i < PACKET; i++)
            if (!SCALED || i < at.count(n))
                out.put(i, encode<false>(p, value(n * PACKET + i), at.address(n * PACKET + i)));
        if (at.whole) {
            if (at.count(n) > 0)
                out.store(at.whole_address(n));
            continue;
        }
        UNROLL
        for (int i = 0; i < PACKET; i++)
            if (i < at.count(n))
                *GRED_GLOBAL(out_packet::element, at.address(n * PACKET + i)) = out.get(i);
    }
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
