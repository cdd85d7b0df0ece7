/*
 * The queries of a block of a search, which may be those of several jobs, and their shortlists.
 * A score is compared with a bound first, and few pass that. Those few are appended to the query's
 * finds. When some query's finds are nearly full, the block sorts them in, which raises the bounds.
 */
#include "kernels/gpu/kernel/pair_terms.hpp"
#include "kernels/gpu/search.h"
#include "kernels/math/candidates.h"

#if defined(PASS_SEARCH)

enum { SEATS = BLOCK_ROWS, BENCH = GPU_BENCH(SEATS) };

struct seat {
    uint64_t query, where, best, finds; /* addresses; each is 0 if there is no such thing */
    int64_t query_step, where_step;
    candidate bar; /* the kth best so far */
    real bound, squares;
    int k; /* 0 if the seat is empty */
    int metric;
    uint32_t found, room;
    bool is_listed;     /* `best` has been written */
    bool rounds_to_f32; /* its scores are reported as f32 */
};

/* A block's chunk of the table. */
struct table_chunk {
    uint64_t address;
    int64_t pitch, step, first_row;
    int rows, depth;
    bool is_whole;    /* every row consists of aligned packets */
    bool goes_across; /* neighbouring rows lie closer together than a row's elements */
};

/* What a block's threads have in common. It is in shared memory, to leave the registers to sums. */
struct seating {
    seat seats[SEATS];
    table_chunk table;
    int tile; /* its first row, within the chunk */
    real row_squares[GPU_SEARCH_TILE];
    uint32_t has_cosines, has_loose_queries;
    uint32_t is_crowded; /* some seat may have no room for the finds of another tile */
};

GRED_INLINE gred_params ranking_of(const seat &s)
{
    gred_params p = {};

    p.smallest = s.metric == GRED_METRIC_L2;
    return p;
}

/* Between these, roots and their products are far from the limits of an f32. */
GRED_INLINE bool is_moderate(real squares)
{
    return squares > (real)0x1p-60 && squares < (real)0x1p60;
}

/*
 * A sum that is no greater than the bound cannot win. Distances are negated for that, and the bound
 * of a cosine is yet to be multiplied by the norm of the row. A bound of NaN lets everything pass.
 *
 * A block meets its rows in order, so they lose ties, unless the bar is from a later chunk. That
 * case, and a cosine, get a margin that is far more than the roundings of a score can come to.
 */
GRED_INLINE void set_bar(const seating &all, seat &s, candidate bar)
{
    gred_params p = ranking_of(s);
    real score = (real)f64_of_bits(bits_of_candidate(&p, GRED_F64, bar));
    real bound = p.smallest ? -score : score, margin = (real)0x1p-20;

    if (s.metric == GRED_METRIC_COSINE) {
        bound = is_moderate(s.squares) ? (score - margin) * root(s.squares) : not_a_number();
    } else if (index_in_row(bar) >= all.table.first_row + all.table.rows) {
        bound -= LIBM(fabs)(bound) * margin + (real)0x1p-126;
        bound = bound > -infinity() ? bound : not_a_number();
    }
    s.bar = bar;
    s.bound = bound;
}

GRED_INLINE candidate candidate_in(uint64_t list, int place)
{
    candidate c;

    load_16_bytes(&c, list + place * sizeof c);
    return c;
}

GRED_INLINE void put_candidate(uint64_t list, int place, candidate c)
{
    store_16_bytes(list + place * sizeof c, &c);
}

/* Seats a query of `entry`, with one of its shortlists. */
GRED_INLINE void take_seat(seat &s, const gpu_entry *entry, int64_t query, int64_t list)
{
    const gred_work *work = &entry->work;
    auto address = [&](int slot) INLINED {
        return entry->address[slot] + query * work->dims[GRED_QUERY_DIM].stride[slot];
    };

    s.query = address(GRED_Y);
    s.query_step = work->dims[GRED_DEPTH_DIM].stride[GRED_Y];
    s.where = work->dtype[GRED_WHERE] ? address(GRED_WHERE) : 0;
    s.where_step = work->dims[GRED_TABLE_DIM].stride[GRED_WHERE];
    s.best = address(GRED_OUT) + list * work->chunk_stride;
    s.finds = address(GRED_PER_ROW) + list * work->own[GPU_SEARCH_ROOM_BYTES];
    s.k = work->k;
    s.metric = work->params.metric;
    s.room = (uint32_t)work->own[GPU_SEARCH_FINDS];
    s.is_listed = work->own[GPU_SEARCH_RESUMES] != 0;
    s.rounds_to_f32 = work->own[GPU_SEARCH_ROUNDS_TO_F32] != 0;
}

/* For sums that have passed the bound. */
GRED_INLINE void offer(seating &all, seat &s, int64_t row, real xy, real xx)
{
    if (s.where && !*GRED_GLOBAL(const uint8_t, s.where + row * s.where_step))
        return;

    gred_params p = ranking_of(s);
    double score = s.metric == GRED_METRIC_COSINE ? cosine_of(xy, xx, s.squares) : (double)xy;
    candidate c =
        match_of(&p, GRED_F64, bits_of_f64(s.rounds_to_f32 ? (double)(float)score : score), row);

    if (!beats(c, s.bar))
        return;

    uint32_t place = atomicAdd(&s.found, 1u);

    put_candidate(s.finds, (int)place, c);
    if (place + GPU_SEARCH_TILE >= s.room)
        atomicMax(&all.is_crowded, 1u);
}

/* Sorts each run of `span` candidates, best first. */
GRED_INLINE void sort_spans(candidate *list, int length, int span)
{
    for (int run = 2; run <= span; run *= 2) {
        for (int distance = run / 2; distance > 0; distance /= 2) {
            for (int pair = threadIdx.x; pair < length / 2; pair += BLOCK) {
                int low = 2 * pair - (pair & (distance - 1));
                candidate a = list[low], b = list[low + distance];

                if (beats(b, a) == !(low & run & (span - 1))) {
                    list[low] = b;
                    list[low + distance] = a;
                }
            }
            __syncthreads();
        }
    }
}

GRED_INLINE bool is_unsorted(const seat &s)
{
    return s.k && (s.found || !s.is_listed);
}

/*
 * Sorts every seat's finds into its best, for as many seats at once as `room` holds. The whole
 * block calls this after a barrier, and it ends with one.
 */
GRED_INLINE void sort_in_finds(seating &all, candidate *room)
{
    int bits = 0, end = 0;

    NO_UNROLL
    for (int n = 0; n < SEATS; n++) {
        const seat &s = all.seats[n];

        end = is_unsorted(s) ? n + 1 : end;
        while (is_unsorted(s) && 1 << bits < s.k + (int)s.found)
            bits++;
    }

    int span = 1 << bits, at_once = GPU_SEARCH_SORTED >> bits;

    for (int first = 0; first < end; first += at_once) {
        int length = LESSER(at_once, end - first) << bits;

        for (int i = threadIdx.x; i < length; i += BLOCK) {
            const seat &s = all.seats[first + (i >> bits)];
            int place = i & (span - 1);
            bool is_best = place < s.k;

            room[i] = no_candidate();
            if (is_unsorted(s) && (is_best ? s.is_listed : place - s.k < (int)s.found))
                room[i] = candidate_in(is_best ? s.best : s.finds, is_best ? place : place - s.k);
        }
        __syncthreads();
        sort_spans(room, length, span);
        for (int i = threadIdx.x; i < length; i += BLOCK) {
            seat &s = all.seats[first + (i >> bits)];
            int place = i & (span - 1);

            if (is_unsorted(s) && place < s.k)
                put_candidate(s.best, place, room[i]);
            if (is_unsorted(s) && place == s.k - 1)
                set_bar(all, s, room[i]);
        }
        __syncthreads();
    }
    if ((int)threadIdx.x < end) {
        all.seats[threadIdx.x].found = 0;
        all.seats[threadIdx.x].is_listed = true;
    }
    if (end && threadIdx.x == 0)
        all.is_crowded = 0;
    __syncthreads();
}

#endif
