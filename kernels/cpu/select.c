/*
 * Selects the top k. Each row of a band keeps its k best in a heap, with the worst of them on top.
 * That one sets a threshold, and a SIMD kernel skips all the elements that are worse, which soon
 * are nearly all. It also skips those that a mask leaves out.
 */
#include "kernels/cpu/run.h"
#include "kernels/math/candidates.h"
#include "lib/copy.h"

/* With a smaller k, sorting a whole band of rows takes less time than scanning one tile. */
#define PAUSES_FROM_K 16

struct selection {
    struct cpu_run *run;
    int k;
    bool ties_lose;   /* to earlier elements, so the threshold can be one step higher */
    candidate *heaps; /* k for each row */
    char *thresholds; /* a word for each row */
};

/* ---- Heaps ---- */

static void replace_worst(candidate *heap, int count, candidate c)
{
    int at = 0;

    for (int child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && beats(heap[child], heap[child + 1]);
        if (!beats(c, heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = c;
}

static void sort_best_first(candidate *heap, int count)
{
    while (--count > 0) {
        candidate worst = heap[0];

        replace_worst(heap, count, heap[count]);
        heap[count] = worst;
    }
}

/* ---- Selecting ---- */

static uint64_t get_word(const struct cpu_run *run, const char *words, int64_t at)
{
    uint32_t narrow;
    uint64_t wide;

    if (run->pass->word == 4)
        return *(uint32_t *)memcpy(&narrow, words + at * 4, 4);
    return *(uint64_t *)memcpy(&wide, words + at * 8, 8);
}

static void put_word(const struct cpu_run *run, char *words, int64_t at, uint64_t bits)
{
    if (run->pass->word == 4)
        memcpy(words + at * 4, &(uint32_t){(uint32_t)bits}, 4);
    else
        memcpy(words + at * 8, &bits, 8);
}

/* While a heap has room, or has NaN on top, its threshold lets everything pass. */
static void raise_threshold(const struct selection *selection, int64_t lane)
{
    const struct cpu_run *run = selection->run;
    candidate worst = selection->heaps[lane * selection->k];
    bool is_lowest = worst.key <= LAST_NAN_KEY;

    if (is_lowest)
        worst = (candidate){run->reads == GRED_I64 ? LOWEST_KEY : HIGHEST_KEY, 0};
    else if (selection->ties_lose && worst.key != HIGHEST_KEY)
        worst = (candidate){worst.key + 1, (worst.key + 1 < 0) != run->params->smallest};
    put_word(run, selection->thresholds, lane, bits_of_candidate(run->params, run->reads, worst));
}

static void offer(const struct selection *selection, int64_t lane, candidate c)
{
    candidate *heap = selection->heaps + lane * selection->k;

    if (beats(c, heap[0])) {
        replace_worst(heap, selection->k, c);
        raise_threshold(selection, lane);
    }
}

static void scan_tile(const struct selection *selection, const struct cpu_tile *tile,
                      const struct cpu_side *mask, int64_t index)
{
    const struct cpu_run *run = selection->run;
    int64_t word = run->pass->word, weight = gred_reduced_dims(run->work)->weight;
    int64_t length = tile->is_inner ? tile->count : tile->lanes;
    struct cpu_sieve sieve = {.threshold_step = !tile->is_inner,
                              .integers = run->reads == GRED_I64,
                              .smallest = run->params->smallest};

    for (int64_t line = 0; line < (tile->is_inner ? tile->lanes : tile->count); line++) {
        const char *words = (const char *)tile->data + line * tile->pitch * word;
        const char *chosen = mask->data ? mask->data + line * mask->pitch : NULL;

        if (chosen && mask->repeats && !*chosen)
            continue;
        for (int64_t at = 0; at < length; at++) {
            sieve.thresholds = selection->thresholds + (tile->is_inner ? line : at) * word;
            sieve.chosen = chosen && !mask->repeats ? chosen + at : NULL;
            sieve.ahead = tile->ahead;
            sieve.ahead.first += (uintptr_t)(line * tile->ahead.pitch + at * tile->ahead.item);
            at += run->kernels->find_passing(words + at * word, length - at, &sieve);
            if (at < length)
                offer(selection, tile->is_inner ? line : at,
                      candidate_of(run->params, run->reads, get_word(run, words, at),
                                   index + (tile->is_inner ? at : line) * weight));
        }
    }
}

static void scan_elements(const struct selection *selection, int64_t first, int64_t end)
{
    struct cpu_run *run = selection->run;
    int64_t longest = gred_max(2 * CPU_TILE_BYTES / run->pass->word / run->lanes, 1);
    char *mark = run->scratch;

    for (struct cpu_tile tile; first < end && !run->is_abandoned;
         first += tile.count, run->scratch = mark) {
        struct gred_place place = gred_locate_position(run->work, first);

        cpu_read_tile(run, GRED_X, first, gred_min(gred_min(end - first, place.run), longest),
                      &tile);

        struct cpu_side mask = cpu_read_side(run, GRED_WHERE, first, &tile);

        scan_tile(selection, &tile, &mask, place.index);
    }
}

static void scan_candidates(const struct selection *selection, int64_t first, int64_t end)
{
    struct cpu_run *run = selection->run;

    for (int64_t lane = 0; lane < run->lanes; lane++) {
        const candidate *row = (void *)(run->band[GRED_X] + lane * run->lane_stride[GRED_X]);

        for (int64_t at = first; at < end && !run->is_abandoned; at++) {
            offer(selection, lane, row[at]);
            if ((at + 1) % GRED_MAX_K == 0)
                cpu_offer_pause(run, GRED_MAX_K);
        }
    }
}

/* ---- Results ---- */

/* The row operator's outputs for the winners. Its kernels see each as a row of one element. */
static char *scores_of(struct cpu_run *run, int64_t lane, const candidate *winners, int k)
{
    const char *state = run->band[GRED_PER_ROW] + lane * run->lane_stride[GRED_PER_ROW];
    int fields = gred_folds[run->pass->fold].fields, word = run->pass->word;
    struct cpu_panel rows = cpu_take_panel(run, fields, k), factors = cpu_take_panel(run, 2, k);
    struct cpu_chunk chunk = {
        .x = {.data = cpu_take_words(run, k), .pitch = k, .lanes = k, .count = 1}};
    char *scores = cpu_take_words(run, k);
    int32_t *chunks = cpu_take_words(run, k);

    chunk.y = chunk.terms = chunk.x;
    chunk.maxima = chunk.x.data;
    for (int f = 0; f < fields; f++)
        gred_copy_run(rows.data + f * rows.pitch, word, state + f * word, 0, k, word);
    for (int i = 0; i < k; i++)
        put_word(run, chunk.x.data, i, logit_of_candidate(run->params, run->reads, winners[i]));

    if (gred_row_operators[run->pass->row].traits & GRED_REUSES_TERMS) {
        chunk.maxima = cpu_take_words(run, k);
        chunk.terms.data = cpu_take_words(run, k);
        for (int i = 0; i < k; i++) {
            chunks[i] = chunk_of_candidate(run->work, winners[i]);
            put_word(run, chunk.maxima, i,
                     run->params->smallest
                         ? get_word(run, state,
                                    (int64_t)fields * state_with_maximum(run->params, chunks[i]))
                         : get_word(run, chunk.x.data, first_in_chunk(chunks, i)));
        }
        run->row->terms(run->params, &chunk);
    }
    run->row->factors(run->params, rows, chunk.maxima, factors, k);
    run->row->output(run->params, &chunk, factors, scores);
    return scores;
}

static char *values_of(struct cpu_run *run, const candidate *winners, int k)
{
    char *values = cpu_take_words(run, k);

    for (int i = 0; i < k; i++)
        put_word(run, values, i, bits_of_candidate(run->params, run->reads, winners[i]));
    return values;
}

static void write_winners(struct cpu_run *run, int64_t lane, const candidate *winners, int k)
{
    const struct gred_work *work = run->work;
    const int64_t *steps = gred_reduced_dims(work)[work->reduced_rank].stride;
    char *words = run->row ? scores_of(run, lane, winners, k) : values_of(run, winners, k);
    int64_t *indices = cpu_take_words(run, 2 * k); /* 8 bytes for each */

    for (int i = 0; i < k; i++)
        indices[i] = reported_index(run->params, run->reads, winners[i]);
    for (int64_t done = 0; done < k;) {
        struct gred_place at = gred_locate_on_k_axis(work, done);

        cpu_write_line(run, GRED_OUT, words + done * run->pass->word,
                       run->band[GRED_OUT] + lane * run->lane_stride[GRED_OUT] +
                           at.offset[GRED_OUT],
                       steps[GRED_OUT], at.run);
        if (work->dtype[GRED_INDICES])
            run->io->store(GRED_I64, indices + done, work->dtype[GRED_INDICES],
                           run->band[GRED_INDICES] + lane * run->lane_stride[GRED_INDICES] +
                               at.offset[GRED_INDICES],
                           steps[GRED_INDICES], at.run, false);
        done += at.run;
    }
}

void cpu_select(struct cpu_run *run, int64_t chunk)
{
    const struct gred_work *work = run->work;
    int64_t first = chunk * work->chunk, end = gred_min(first + work->chunk, work->positions);
    int64_t count = run->lanes * work->k;
    struct selection selection = {.run = run,
                                  .k = work->k,
                                  .ties_lose = work->reduced_rank == 1 && !run->params->tie_last,
                                  .thresholds = cpu_take_words(run, run->lanes)};

    selection.heaps = cpu_take_words(run, count * (int64_t)sizeof(candidate) / run->pass->word);
    for (int64_t i = 0; i < count; i++)
        selection.heaps[i] = no_candidate();
    for (int64_t lane = 0; lane < run->lanes; lane++)
        raise_threshold(&selection, lane);
    (work->dtype[GRED_X] == GRED_STATE ? scan_candidates : scan_elements)(&selection, first, end);

    char *mark = run->scratch;

    /* The heaps of an abandoned slice may have places that no element has filled. */
    for (int64_t lane = 0; lane < run->lanes && !run->is_abandoned; lane++, run->scratch = mark) {
        candidate *winners = selection.heaps + lane * work->k;

        if (work->dtype[GRED_OUT] == GRED_STATE) {
            memcpy(run->band[GRED_OUT] + lane * run->lane_stride[GRED_OUT] +
                       chunk * work->chunk_stride,
                   winners, (size_t)work->size[GRED_OUT]);
        } else {
            sort_best_first(winners, work->k);
            write_winners(run, lane, winners, work->k);
            if (work->k > PAUSES_FROM_K)
                cpu_offer_pause(run, work->k);
        }
    }
}
