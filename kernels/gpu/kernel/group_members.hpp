/*
 * Moves the members of groups between device memory and the threads that have them as shares.
 *
 * With several COLUMNS, neighbouring lanes have neighbouring rows, and each reaches its own
 * members. With one, their shares lie far apart. So the block moves the whole turn, lane by lane in
 * the order of its ranks, through a tile in shared memory.
 */
#include "kernels/gpu/kernel/group_turns.hpp"
#include "kernels/gpu/kernel/x_input.hpp"

#if defined(PASS_GROUPS) && PHASE != GPU_GROUPS_CELLS

enum { THROUGH_TILE = COLUMNS == 1, TILE_PLACES = TILE_POSITIONS + TILE_POSITIONS / 32 };

/* The gaps put the threads' shares in different banks. */
GRED_INLINE int place_in_tile(int rank)
{
    return rank + (uint32_t)rank / 32;
}

template <class Value, int SLOT> GRED_INLINE Value &in_tile(int rank)
{
    __shared__ Value tile[THROUGH_TILE ? TILE_PLACES : 1];

    return tile[place_in_tile(rank)];
}

template <int SLOT>
GRED_INLINE uint64_t member_address(const thread_context &self, int64_t position)
{
    return self.row[SLOT] + position * self.inner.stride[SLOT];
}

/* A run of members in registers. Those beyond its end are not chosen. */
struct members {
    real x[RUN], weight[RUN];
    bool chosen[RUN];

    /* Takes the ranks first + n * apart that are below first + reach. Loads go before their uses.
     */
    METHOD void load(params p, const thread_context &self, int64_t first, int apart, int reach)
    {
        int64_t at[RUN];
        uint64_t bits[RUN], weight_bits[RUN], mask_bits[RUN];

        UNROLL
        for (int n = 0; n < RUN; n++)
            at[n] = !LABELS_TYPE || n * apart < reach ? member_at(self, first + n * apart) : 0;
        UNROLL
        for (int n = 0; n < RUN; n++) {
            bits[n] = weight_bits[n] = mask_bits[n] = 0;
            if (n * apart >= reach)
                continue;
            bits[n] = load_bits<X_SIZE>(member_address<GRED_X>(self, at[n]));
            if (WEIGHS)
                weight_bits[n] = load_bits<Y_SIZE>(member_address<GRED_Y>(self, at[n]));
            mask_bits[n] = MASKED ? load_bits<1>(member_address<GRED_WHERE>(self, at[n])) : 1;
        }
        UNROLL
        for (int n = 0; n < RUN; n++) {
            x[n] = x_input::decode(p, bits[n]);
            weight[n] = WEIGHS ? OF_WIDTH(decode_)(Y_TYPE, weight_bits[n]) : 0;
            chosen[n] = mask_bits[n] != 0;
        }
    }

    /* Takes one run of the thread's share. */
    METHOD void take(params p, const thread_context &self, const turn &now, int step)
    {
        int from = now.from + step * RUN, count = now.count - step * RUN;

        if constexpr (!THROUGH_TILE) {
            load(p, self, now.first + from, 1, count);
        } else {
            UNROLL
            for (int n = 0; n < RUN; n++) {
                int rank = from + (n < count ? n : 0);

                x[n] = in_tile<real, GRED_X>(rank);
                weight[n] = WEIGHS ? in_tile<real, GRED_Y>(rank) : 0;
                chosen[n] = n < count && (!MASKED || in_tile<bool, GRED_WHERE>(rank));
            }
        }
    }
};

/* Every thread calls this before it takes any member of a turn. */
GRED_INLINE void fetch_members(params p, const thread_context &self, const turn &now)
{
    if constexpr (THROUGH_TILE) {
        for (int from = threadIdx.x % BLOCK; from < now.length; from += RUN * BLOCK) {
            members held;

            held.load(p, self, now.first + from, BLOCK, now.length - from);
            UNROLL
            for (int n = 0; n < RUN; n++) {
                in_tile<real, GRED_X>(from + n * BLOCK) = held.x[n];
                if (WEIGHS)
                    in_tile<real, GRED_Y>(from + n * BLOCK) = held.weight[n];
                if (MASKED)
                    in_tile<bool, GRED_WHERE>(from + n * BLOCK) = held.chosen[n];
            }
        }
        __syncthreads();
    }
}

/*
 * Folds the chosen members of each group of the turn. enter(x, weight, rank) is the state of one.
 * For who gets the result, see fold_shares().
 */
template <class Fold, bool FOR_ALL = false, class Enter>
GRED_INLINE state fold_members(params p, const thread_context &self, const turn &now,
                               const Enter &enter)
{
    state share = fold_share<Fold>(p, now, [&](int step) INLINED {
        word first = (word)(now.first + now.from + step * RUN);
        members held;

        held.take(p, self, now, step);
        return fold_in_thread<Fold, RUN>(
            p,
            [&](int n) INLINED {
                return pick_state(held.chosen[n], enter(held.x[n], held.weight[n], first + n),
                                  Fold::identity());
            },
            0);
    });

    return fold_shares<Fold, FOR_ALL>(p, now, share);
}

GRED_INLINE void store_member(params p, const thread_context &self, int64_t rank, real value)
{
    uint64_t address = member_address<GRED_OUT>(self, member_at(self, rank));

    *GRED_GLOBAL(out_packet::element, address) = encode<false>(p, value, address);
}

/* output(x, chosen) is the result for one of the thread's members. Every thread must call this. */
template <class Output>
GRED_INLINE void store_members(params p, const thread_context &self, const turn &now,
                               const Output &output)
{
    NO_UNROLL
    for (int done = 0; done < now.count; done += RUN) {
        members held;

        held.take(p, self, now, done / RUN);
        UNROLL
        for (int n = 0; n < RUN; n++) {
            real value = output(held.x[n], held.chosen[n]);

            if (done + n >= now.count)
                continue;
            if constexpr (THROUGH_TILE)
                in_tile<real, GRED_X>(now.from + done + n) = value;
            else
                store_member(p, self, now.first + now.from + done + n, value);
        }
    }
    if constexpr (THROUGH_TILE) {
        __syncthreads();
        for (int rank = threadIdx.x % BLOCK; rank < now.length; rank += BLOCK)
            store_member(p, self, now.first + rank, in_tile<real, GRED_X>(rank));
    }
}

#endif
