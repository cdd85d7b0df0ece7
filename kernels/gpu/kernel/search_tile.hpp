/*
 * The sums of a tile of the table's rows with all of a block's queries. Both go through shared
 * memory, a piece of their length at a time, while the loads of the next piece are in flight.
 *
 * A warp takes some of the rows, and one bench of queries. A thread holds 16 bytes of neighbouring
 * chains for each of four rows and each query of the bench, as in a matrix product.
 */
#include "kernels/gpu/kernel/search_seats.hpp"

#if defined(PASS_SEARCH)

enum {
    CHAINS = 16 / sizeof(term),
    CHAIN_LANES = GRED_CHAINS / CHAINS,
    THREAD_ROWS = 4,
    ROWS_APART = 32 / CHAIN_LANES, /* those of a thread */
    BENCH_THREADS = BLOCK / (SEATS / BENCH),
    TILE_ROWS = BENCH_THREADS / CHAIN_LANES * THREAD_ROWS,

    /* With few queries, 16 KiB of the table should be in flight. With many, registers are short. */
    PIECE = SEATS == GPU_MANY_QUERIES                              ? 16 * CHAINS
            : (X_SIZE == 2 || EXACT) && Y_SIZE <= 4 && CHAINS == 4 ? 128
                                                                   : 64
};

static_assert(TILE_ROWS <= GPU_SEARCH_TILE, "a shortlist would have no room for a tile's finds");

struct alignas(16) chain_packet {
    term at[CHAINS];
};

/* The padding puts neighbouring rows in different banks. */
struct pieces {
    chain_packet rows[TILE_ROWS][PIECE / CHAINS + CHAIN_LANES], queries[SEATS][PIECE / CHAINS];
};

/* What follows from this is computed anew each time, instead of being kept in registers. */
GRED_INLINE uint32_t own_thread()
{
    return (uint32_t)opaque(threadIdx.x) % BLOCK;
}

/* A row or a query. */
struct line {
    uint64_t address;
    int64_t step;
    bool exists;
};

/* A thread's share of a piece of LINES lines, on its way to shared memory. */
template <int TYPE, int SIZE, int LINES> struct transit {
    enum {
        LENGTH = 16 / SIZE < CHAINS ? (int)CHAINS : 16 / SIZE,
        PER_LINE = PIECE / LENGTH,
        COUNT = (LINES * PER_LINE + BLOCK - 1) / BLOCK
    };

    packet<SIZE, LENGTH> packets[COUNT];

    static METHOD bool is_whole(uint64_t address, int64_t step, int depth)
    {
        return address % 16 == 0 && step == SIZE && depth % LENGTH == 0;
    }

    /* Calls visit(n, line, column) for each of the thread's packets. */
    template <class Visit> static METHOD void each(bool goes_across, const Visit &visit)
    {
        uint32_t thread = own_thread();

        UNROLL
        for (int n = 0; n < COUNT; n++)
            if (n * BLOCK + thread < LINES * PER_LINE)
                visit(n, goes_across ? thread % LINES : thread / PER_LINE + n * (BLOCK / PER_LINE),
                      (goes_across ? thread / LINES + n * (BLOCK / LINES) : thread % PER_LINE) *
                          LENGTH);
    }

    /* The piece begins `at` elements into lines of `depth`. */
    template <class LineAt>
    METHOD void load(bool whole, bool goes_across, int at, int depth, const LineAt &line_at)
    {
        UNROLL
        for (int n = 0; n < COUNT; n++)
            packets[n] = packet<SIZE, LENGTH>();
        if (whole) {
            each(false, [&](int n, int number, int column) INLINED {
                line from = line_at(number);

                if (from.exists && at + column < depth)
                    packets[n].load(from.address + (uint32_t)(at + column) * SIZE);
            });
            return;
        }
        each(goes_across, [&](int n, int number, int column) INLINED {
            line from = line_at(number);

            if (from.exists)
                packets[n] = gather<SIZE, LENGTH>(from.address + (at + column) * from.step,
                                                  opaque(from.step), depth - at - column);
        });
    }

    template <int PITCH>
    METHOD void store(bool goes_across, chain_packet (&lines)[LINES][PITCH]) const
    {
        each(goes_across, [&](int n, int number, int column) INLINED {
            UNROLL
            for (int part = 0; part < LENGTH / CHAINS; part++) {
                chain_packet terms;

                UNROLL
                for (int c = 0; c < CHAINS; c++)
                    terms.at[c] = decode_term(TYPE, packets[n].get(part * CHAINS + c));
                lines[number][column / CHAINS + part] = terms;
            }
        });
    }
};

typedef transit<X_TYPE, X_SIZE, TILE_ROWS> row_transit;
typedef transit<Y_TYPE, Y_SIZE, SEATS> query_transit;

GRED_INLINE subtotal sum_of_neighbour(subtotal x, int distance)
{
    if constexpr (EXACT)
        return (subtotal)shuffle_xor((int)x, distance);
    else
        return (subtotal)from_neighbour((real)x, distance);
}

/* Two neighbouring lanes add up two sums, and each gets one of them. */
GRED_INLINE subtotal split_between_lanes(subtotal first, subtotal second, int distance)
{
    bool later = threadIdx.x & distance;

    return (later ? second : first) + sum_of_neighbour(later ? first : second, distance);
}

/* Ends a block of pairs. A lane gets the sum of the row whose number is the lane's, modulo 4. */
GRED_INLINE real total_of(const term (&chains)[THREAD_ROWS][CHAINS])
{
    subtotal low =
        split_between_lanes(sum_of_chains<CHAINS>(chains[0]), sum_of_chains<CHAINS>(chains[1]), 1);
    subtotal high =
        split_between_lanes(sum_of_chains<CHAINS>(chains[2]), sum_of_chains<CHAINS>(chains[3]), 1);
    subtotal sum = split_between_lanes(low, high, 2);

    if constexpr (CHAIN_LANES > THREAD_ROWS)
        sum += sum_of_neighbour(sum, 4);
    return (real)sum + 0;
}

/*
 * Merges the sum of a block with those before it, which wait for their partners as the carries of a
 * binary counter do. After the last block this returns the sum of the whole row.
 */
GRED_INLINE real with_earlier_blocks(real sum, const seat &s, int place, int block, bool is_last)
{
    uint64_t waiting = s.finds + s.room * sizeof(candidate) + place * sizeof(double);

    NO_UNROLL
    for (; block & 1 || (is_last && block); block /= 2, waiting += GPU_WAITING_BYTES)
        if (block & 1)
            sum = *GRED_GLOBAL(const real, waiting) + sum;
    if (!is_last)
        *GRED_GLOBAL(real, waiting) = sum;
    return sum;
}

/* A thread's place in the tile. */
struct tile_place {
    int lane, first_row, first_seat;

    METHOD tile_place()
    {
        uint32_t thread = own_thread(), on_bench = thread % BENCH_THREADS;

        lane = thread % CHAIN_LANES;
        first_row = on_bench / 32 * (THREAD_ROWS * ROWS_APART) + thread % 32 / CHAIN_LANES;
        first_seat = thread / BENCH_THREADS * BENCH;
    }

    /* The row whose totals it gets. */
    METHOD int own_row() const
    {
        return first_row + lane % THREAD_ROWS * ROWS_APART;
    }
};

struct tile_chains {
    term xy[BENCH][THREAD_ROWS][CHAINS];
    term xx[CHAINS]; /* of the row whose number is the thread's, divided by CHAIN_LANES */

    METHOD void take_squares(const pieces &piece, int steps)
    {
        uint32_t thread = own_thread();

        NO_UNROLL
        for (int at = thread % CHAIN_LANES; at < steps * CHAIN_LANES; at += CHAIN_LANES) {
            chain_packet x = piece.rows[thread / CHAIN_LANES][at];

            UNROLL
            for (int c = 0; c < CHAINS; c++)
                xx[c] = add_product(xx[c], x.at[c], x.at[c]);
        }
    }

    template <bool IS_DISTANCE> METHOD void take(const pieces &piece, int steps)
    {
        tile_place me;

        NO_UNROLL
        for (int at = me.lane; at < steps * CHAIN_LANES; at += CHAIN_LANES) {
            chain_packet x[THREAD_ROWS];

            UNROLL
            for (int r = 0; r < THREAD_ROWS; r++)
                x[r] = piece.rows[me.first_row + r * ROWS_APART][at];
            UNROLL
            for (int q = 0; q < BENCH; q++) {
#ifdef __GFX11__
                /* ROCm 6 would find the differences for all the queries first, and spill them. */
                if (IS_DISTANCE)
                    __builtin_amdgcn_sched_barrier(0);
#endif
                chain_packet y = piece.queries[me.first_seat + q][at];

                UNROLL
                for (int i = 0; i < THREAD_ROWS * CHAINS; i++) {
                    int r = i / CHAINS, c = i % CHAINS;
                    term a = x[r].at[c], b = y.at[c];

                    if (IS_DISTANCE)
                        a = b = a - b;
                    xy[q][r][c] = add_product(xy[q][r][c], a, b);
                }
            }
        }
    }
};

#endif
