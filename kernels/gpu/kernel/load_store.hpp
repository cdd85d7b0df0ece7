/* Moves elements between device memory and a thread's registers, and converts their types. */
#include "kernels/gpu/kernel/addressing.hpp"
#include "kernels/gpu/kernel/packed_rows.hpp"
#include "kernels/gpu/kernel/tree.hpp"
#include "kernels/math/convert.h"
#include "kernels/math/state.h"
#include "kernels/math/temperature.h"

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

/* LENGTH elements, moved by the widest accesses that there are. It is made of 32-bit pieces where
 * it can be, so that narrow elements stay packed until they are used. */
template <int SIZE, int LENGTH = PACKET> struct alignas(LESSER(SIZE *LENGTH, 16)) packet {
    enum { PIECE = SIZE > 4 ? SIZE : LESSER(SIZE *LENGTH, 4), PER_PIECE = PIECE / SIZE };
    typedef typename bits_of_size<SIZE>::type element;
    typedef typename bits_of_size<PIECE>::type piece;

    piece pieces[LENGTH / PER_PIECE];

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
        if constexpr (sizeof(packet) < 16) {
            *this = *GRED_GLOBAL(const packet, address);
        } else {
            UNROLL
            for (int at = 0; at < sizeof(packet); at += 16)
                load_16_bytes(pieces + at / PIECE, address + at);
        }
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

/*
 * A row operator skips its work on a group of this many elements if all of them are filler. None of
 * its packets is longer than a group.
 */
enum { GROUP = LESSER(ELEMENTS, 8) };

template <class Addressing> GRED_INLINE bool is_filler(const Addressing &at, int first)
{
    return ADDRESSING == GPU_FLAT && first > 0 && at.count(first / PACKET) <= 0;
}

/* What filler may be read as, so that it need not be told from data afterwards. */
enum filling { UNFILLED, WITH_MINUS_ZERO, WITH_MINUS_INFINITY };

/* The bits of that value, or 0 if the type has no such number. */
GRED_INLINE constexpr uint64_t filler_bits(filling with, int type, int size)
{
    int fraction_bits = type == GRED_F16 ? 10 : type == GRED_BF16 ? 7 : type == GRED_F32 ? 23 : 52;

    if (with == UNFILLED || type < GRED_F16 || type > GRED_F64)
        return 0;
    return ~0ull << (with == WITH_MINUS_ZERO ? size * 8 - 1 : fraction_bits);
}

/* All of a thread's elements of one input. */
template <int SLOT, int TYPE, int SIZE, bool INTEGERS, filling FILLING> struct input {
    typedef typename packet<SIZE>::element element;

    static constexpr element FILLER = (element)filler_bits(FILLING, TYPE, SIZE);
    static constexpr bool FILLED = FILLER != 0;

    addressing<SLOT, SIZE, alignof(packet<SIZE>)> at;
    packet<SIZE> packets[PACKETS];

    /* The block calls this once before any load(), with a barrier between the two. */
    static METHOD void fetch(const thread_context &self)
    {
        if constexpr (ACCESS == GPU_PACKED)
            packed_rows<SLOT, element>(self).fetch();
    }

    /* Issues all the loads before it waits for any. */
    METHOD void load(const thread_context &self)
    {
        at.find(self);
#if ACCESS == GPU_PACKED
        packed_rows<SLOT, element> rows(self);

        UNROLL
        for (int e = 0; e < ELEMENTS; e++)
            packets[e].pieces[0] = !FILLED || has(e) ? rows.element(self, e) : (element)FILLER;
#else
        if (at.whole) {
            UNROLL
            for (int n = 0; n < PACKETS; n++) {
                packets[n] = packet<SIZE>();
                UNROLL
                for (int i = 0; i < PACKET; i++)
                    packets[n].put(i, FILLER);
                if (at.count(n) > 0)
                    packets[n].load(at.whole_address(n));
            }
            return;
        }

        element loose[ELEMENTS];

        UNROLL
        for (int e = 0; e < ELEMENTS; e++)
            loose[e] = has(e) ? *GRED_GLOBAL(const element, at.address(e)) : (element)FILLER;
        UNROLL
        for (int e = 0; e < ELEMENTS; e++) {
            if (e % PACKET == 0)
                packets[e / PACKET] = packet<SIZE>();
            packets[e / PACKET].put(e % PACKET, loose[e]);
        }
#endif
    }

    METHOD bool has(int e) const
    {
        return e % PACKET < at.count(e / PACKET);
    }

    static METHOD real decode(params p, uint64_t bits)
    {
        if (INTEGERS)
            return real_of(decode_i64(TYPE, bits));

        real x = OF_WIDTH(decode_)(TYPE, bits);

        return REPLACES_NAN && is_nan(x) ? (real)p->nan_value : x;
    }

    METHOD element bits(int e) const
    {
        return (element)packets[e / PACKET].get(e % PACKET);
    }

    METHOD real get(params p, int e) const
    {
        return decode(p, packets[e / PACKET].get(e % PACKET));
    }

    METHOD word index(params p, int e) const
    {
        return (word)(at.index(e) + (uword)p->index_offset);
    }
};

/* The job's options, with the temperature of the thread's row if each has its own. */
GRED_INLINE gred_params params_of_row(params p, const thread_context &self)
{
    typedef bits_of_size<TEMPERATURES_SIZE>::type bits;
    static_assert(!TEMPERATURES_TYPE || WIDTH == 1, "a thread's rows would share a temperature");

    gred_params own = *p;

    if (TEMPERATURES_TYPE != 0 && self.has_rows)
        own.temperature = row_temperature(
            decode_f64(TEMPERATURES_TYPE, *GRED_GLOBAL(const bits, self.row[GRED_TEMPERATURES])),
            sizeof(real));
    return own;
}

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

typedef addressing<GRED_OUT, OUT_SIZE, alignof(out_packet)> out_addressing;
typedef packed_rows<GRED_OUT, out_packet::element> packed_output;

GRED_INLINE void store_packet(const thread_context &self, const out_addressing &at, int n,
                              out_packet out)
{
#if ACCESS == GPU_PACKED
    if (at.count(n) > 0)
        packed_output(self).element(self, n) = out.get(0);
#else
    if (at.whole) {
        if (at.count(n) > 0)
            out.store(at.whole_address(n));
        return;
    }
    UNROLL
    for (int i = 0; i < PACKET; i++)
        if (i < at.count(n))
            *GRED_GLOBAL(out_packet::element, at.address(n * PACKET + i)) = out.get(i);
#endif
}

/* value(e) is the result for the thread's element e. */
template <class Value>
GRED_INLINE void store_elements(params p, const thread_context &self, const Value &value)
{
    out_addressing at;

    at.find(self);
    UNROLL
    for (int first = 0; first < ELEMENTS; first += GROUP) {
        if (is_filler(at, first))
            break;
        UNROLL
        for (int n = first / PACKET; n < (first + GROUP) / PACKET; n++) {
            out_packet out = out_packet();

            UNROLL
            for (int i = 0; i < PACKET; i++)
                if (!SCALED || i < at.count(n))
                    out.put(i, encode<false>(p, value(n * PACKET + i), at.address(n * PACKET + i)));
            store_packet(self, at, n, out);
        }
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

GRED_INLINE real canonical(real x)
{
    return is_nan(x) ? not_a_number() : x;
}

/* A client's states are longer than their fields; the rest is zeros. */
template <class Fold> GRED_INLINE void store_state(uint64_t address, int size, state s)
{
    UNROLL
    for (int f = 0; f < Fold::fields; f++)
        *GRED_GLOBAL(word, address + f * sizeof(word)) =
            bits_of(f < Fold::reals ? canonical(s.field[f]) : s.field[f]);
    for (int at = Fold::fields * sizeof(word); at < size; at += sizeof(word))
        *GRED_GLOBAL(word, address + at) = 0;
}

/* Stores one number for each of the thread's rows at once, if their places allow it. */
template <int SIZE, class Bits>
GRED_INLINE bool store_row_packet(const thread_context &self, uint64_t address, const Bits &bits)
{
    packet<SIZE> all = packet<SIZE>();

    if (self.row_dim.stride[GRED_OUT] != SIZE || address % alignof(packet<SIZE>))
        return false;
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        all.put(w, bits(w));
    all.store(address);
    return true;
}

/* The same for the states of a sum that also has a count or a total weight. */
template <class Fold>
GRED_INLINE bool store_state_packet(const thread_context &self, const state (&rows)[WIDTH])
{
    enum { SIZE = Fold::fields * sizeof(word) };
    uint64_t address = self.row[GRED_OUT] + self.chunk * self.work->chunk_stride;
    packet<sizeof(word), WIDTH *Fold::fields> all = {};

    if (self.row_dim.stride[GRED_OUT] != SIZE || address % 16)
        return false;
    UNROLL
    for (int i = 0; i < WIDTH * Fold::fields; i++) {
        real field = rows[i / Fold::fields].field[i % Fold::fields];

        all.put(i, bits_of(i % Fold::fields < Fold::reals ? canonical(field) : field));
    }
    all.store(address);
    return true;
}

template <class Fold>
GRED_INLINE void store_result(params p, uint64_t out, uint64_t indices, result r)
{
    typedef bits_of_size<INDEX_SIZE>::type index_bits;

    if (OUT_TYPE != 0)
        *GRED_GLOBAL(out_packet::element, out) =
            encode<(Fold::traits & GRED_YIELDS_INTEGERS) != 0>(p, r.value, out);
    if (INDEX_SIZE != 0)
        *GRED_GLOBAL(index_bits, indices) = (index_bits)(int64_t)r.index;
}

GRED_INLINE void store_record(uint64_t out, const real *members)
{
    UNROLL
    for (int i = 0; i < RECORD_WORDS; i++)
        *GRED_GLOBAL(word, out + i * sizeof(word)) = bits_of(members[i]);
}

template <class Fold> GRED_INLINE void store_result(params, uint64_t out, uint64_t, state record)
{
    store_record(out, record.field);
}

/* Ends a tile's fold. After the last tile, each row's state goes to the workspace, or its result to
 * the outputs. */
template <class Fold>
GRED_INLINE void store_rows(params p, const thread_context &self, state (&rows)[WIDTH])
{
    if (!self.has_rows || self.lane || self.warp)
        return;
    merge_earlier_tiles<Fold>(p, self, rows);
    if (self.tile < self.tiles() - 1)
        return;
    if constexpr (WIDTH > 1 && Fold::fields == 1 && Fold::reals == 1 && !SCALED) {
        auto total = [&](int w) INLINED { return bits_of(canonical(rows[w].field[0])); };
        auto value = [&](int w)
                         INLINED { return encode<false>(p, Fold::finish(p, rows[w]).value, 0); };
        uint64_t states = self.row[GRED_OUT] + self.chunk * self.work->chunk_stride;

        if (OUT_TYPE == GRED_STATE ? store_row_packet<sizeof(word)>(self, states, total)
                                   : store_row_packet<OUT_SIZE>(self, self.row[GRED_OUT], value))
            return;
    } else if constexpr ((WEIGHS || (MASKED && Fold::traits & GRED_CARRIES)) &&
                         OUT_TYPE == GRED_STATE && WIDTH > 1 &&
                         WIDTH * Fold::fields * sizeof(word) % 16 == 0) {
        if (store_state_packet<Fold>(self, rows))
            return;
    }
    UNROLL
    for (int w = 0; w < WIDTH; w++) {
        uint64_t out = self.address_of_row(GRED_OUT, w);

        if (OUT_TYPE == GRED_STATE)
            store_state<Fold>(out + self.chunk * self.work->chunk_stride, self.work->size[GRED_OUT],
                              rows[w]);
        else
            store_result<Fold>(p, out, self.address_of_row(GRED_INDICES, w),
                               Fold::finish(p, rows[w]));
    }
}
