/*
 * topk. The THREADS_PER_ROW threads of a row each scan RUN positions of a chunk and hold their best
 * few. Then, in rounds, each offers its best one that could still win; the offers are sorted, and
 * merged into the row's list in shared memory. It ends when no thread has an offer, mostly in three
 * or four rounds. A thread whose few have all been taken scans again.
 */
#include "kernels/gpu/kernel/x_input.hpp"
#include "kernels/math/candidates.h"

#if defined(PASS_SELECT)

enum {
    NUMBER = FOLD_TRAITS & GRED_READS_INTEGERS ? GRED_I64
             : WORD_BITS == 32                 ? GRED_F32
                                               : GRED_F64,
    LONGEST_LIST = GPU_LIST_PER_THREAD * THREADS_PER_ROW,
    HELD = 4,
    LOADS_IN_FLIGHT = 8
};

GRED_INLINE int thread_in_row(const thread_context &self)
{
    return self.warp * LANES_PER_ROW + self.lane;
}

/* Member by member: a choice between whole structs would put them in scratch memory. */
GRED_INLINE candidate either(bool first, candidate a, candidate b)
{
    return {first ? a.key : b.key, first ? a.rank : b.rank};
}

/* A pass reads elements, or the candidates of the pass before. */
GRED_INLINE candidate candidate_at(params p, const thread_context &self, int64_t position)
{
    element x;

    if (X_TYPE == GRED_STATE)
        return *GRED_GLOBAL(const candidate, self.row[GRED_X] + position * sizeof(candidate));
    x.load(self, 0, position);
    return either(x.is_chosen, candidate_of(p, NUMBER, (uword)bits_of(x.value(p)), x.index),
                  no_candidate());
}

/* A thread's best candidates, in order. */
struct thread_best {
    candidate held[HELD];

    METHOD void insert(candidate c)
    {
        UNROLL
        for (int i = 0; i < HELD; i++) {
            candidate other = held[i];
            bool wins = beats(c, other);

            held[i] = either(wins, c, other);
            c = either(wins, other, c);
        }
    }

    METHOD void drop_first()
    {
        UNROLL
        for (int i = 1; i < HELD; i++)
            held[i - 1] = held[i];
        held[HELD - 1] = no_candidate();
    }

    /* Takes the best of those that `ceiling` beats. */
    METHOD void scan(params p, const thread_context &self, candidate ceiling)
    {
        int64_t first = self.chunk * TILE_POSITIONS, left = self.positions - first;
        int length = !self.has_rows ? 0 : left < TILE_POSITIONS ? (int)left : (int)TILE_POSITIONS;

        UNROLL
        for (int i = 0; i < HELD; i++)
            held[i] = no_candidate();
        for (int at = thread_in_row(self); at < length; at += LOADS_IN_FLIGHT * THREADS_PER_ROW) {
            candidate next[LOADS_IN_FLIGHT];

            /* Past the end it loads the last again, so that no load waits behind a branch. */
            UNROLL
            for (int n = 0; n < LOADS_IN_FLIGHT; n++)
                next[n] =
                    candidate_at(p, self, first + LESSER(at + n * THREADS_PER_ROW, length - 1));
            UNROLL
            for (int n = 0; n < LOADS_IN_FLIGHT; n++)
                if (at + n * THREADS_PER_ROW < length && beats(next[n], held[HELD - 1]) &&
                    beats(ceiling, next[n]))
                    insert(next[n]);
        }
    }
};

/* The last steps of a bitonic sort. Runs of length `run` end up in alternating order. */
GRED_INLINE void sort_runs(const thread_context &self, candidate *list, int length, int run)
{
    for (int distance = run / 2; distance > 0; distance /= 2) {
        for (int pair = thread_in_row(self); pair < length / 2; pair += THREADS_PER_ROW) {
            int low = 2 * pair - (pair & (distance - 1));
            candidate a = list[low], b = list[low + distance];

            if (beats(b, a) == !(low & run)) {
                list[low] = b;
                list[low + distance] = a;
            }
        }
        __syncthreads();
    }
}

/*
 * Taking the better of the list's nth last and the nth offer gives a bitonic list with all the
 * best.
 */
GRED_INLINE void take_offers(const thread_context &self, candidate *list, int length,
                             candidate *offers)
{
    int me = thread_in_row(self);

    for (int run = 2; run <= THREADS_PER_ROW; run *= 2)
        sort_runs(self, offers, THREADS_PER_ROW, run);
    if (beats(offers[me], list[length - 1 - me]))
        list[length - 1 - me] = offers[me];
    __syncthreads();
    sort_runs(self, list, length, length);
}

GRED_INLINE void select_best(params p, const thread_context &self, int k, candidate *list)
{
    __shared__ candidate offers[BLOCK_ROWS][THREADS_PER_ROW];
    __shared__ int any_offer;
    int me = thread_in_row(self), length = THREADS_PER_ROW;
    thread_best own;

    while (length < k)
        length *= 2;
    for (int place = me; place < length; place += THREADS_PER_ROW)
        list[place] = no_candidate();
    own.scan(p, self, {HIGHEST_KEY, HIGHEST_KEY});

    for (int round = 1;; round++) {
        if (threadIdx.x == 0)
            any_offer = 0;
        __syncthreads();

        /* The list only gets better, so a thread that has no offer once never has one again. */
        candidate offer = own.held[0];
        bool could_win = beats(offer, list[k - 1]);

        offers[self.row_in_block][me] = either(could_win, offer, no_candidate());
        if (could_win)
            any_offer = 1;
        __syncthreads();
        if (!any_offer)
            return;
        take_offers(self, list, length, offers[self.row_in_block]);
        own.drop_first();
        if (round % HELD == 0 && beats(offer, list[k - 1]))
            own.scan(p, self, offer);
    }
}

#ifdef ROW

/* The row operator's output for the winner at `place` in the list. */
GRED_INLINE real score_of(params p, const thread_context &self, const candidate *list,
                          const int32_t *chunks, int place)
{
    real x = real_of(logit_of_candidate(p, NUMBER, list[place])), maximum = 0;

    if (REUSES_TERMS && p->smallest)
        maximum =
            *GRED_GLOBAL(const real, self.row[GRED_PER_ROW] + state_with_maximum(p, chunks[place]) *
                                                                  Fold::fields * sizeof(real));
    else if (REUSES_TERMS)
        maximum = real_of(logit_of_candidate(p, NUMBER, list[first_in_chunk(chunks, place)]));
    return row_output(p, x, 0, row_term(p, x, 0, maximum),
                      row_factors(p, load_state<Fold>(self.row[GRED_PER_ROW]), maximum));
}

#endif

GRED_INLINE void store_winners(params p, const thread_context &self, int k, const candidate *list)
{
    typedef bits_of_size<INDEX_SIZE>::type index_bits;

#ifdef ROW
    __shared__ int32_t chunks[BLOCK_ROWS][LONGEST_LIST];

    for (int place = thread_in_row(self); place < k && self.has_rows; place += THREADS_PER_ROW)
        if (REUSES_TERMS)
            chunks[self.row_in_block][place] = chunk_of_candidate(self.work, list[place]);
    __syncthreads();
#endif
    for (int place = thread_in_row(self); place < k && self.has_rows; place += THREADS_PER_ROW) {
        gred_place at = gred_locate_on_k_axis(self.work, place);
        uint64_t out = self.row[GRED_OUT] + at.offset[GRED_OUT];
#ifdef ROW
        real value = score_of(p, self, list, chunks[self.row_in_block], place);
#else
        real value = real_of(bits_of_candidate(p, NUMBER, list[place]));
#endif

        *GRED_GLOBAL(out_packet::element, out) = encode<(int)NUMBER == GRED_I64>(p, value, out);
        if (INDEX_SIZE != 0)
            *GRED_GLOBAL(index_bits, self.row[GRED_INDICES] + at.offset[GRED_INDICES]) =
                (index_bits)reported_index(p, NUMBER, list[place]);
    }
}

GRED_INLINE void run(params p, const thread_context &self)
{
    __shared__ candidate lists[BLOCK_ROWS][LONGEST_LIST];
    candidate *list = lists[self.row_in_block];
    uint64_t out = self.row[GRED_OUT] + self.chunk * self.work->chunk_stride;
    int k = self.work->k;

    select_best(p, self, k, list);
    if (OUT_TYPE != GRED_STATE) {
        store_winners(p, self, k, list);
        return;
    }
    for (int place = thread_in_row(self); place < k && self.has_rows; place += THREADS_PER_ROW)
        *GRED_GLOBAL(candidate, out + place * sizeof(candidate)) = list[place];
}

#endif
