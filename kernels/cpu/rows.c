/*
 * Runs a row operator. For each chunk it finds the maximum, makes the terms and folds them. Then it
 * may write an output for each element.
 *
 * A chunk is one tile if it can be. But an outer reduction needs long lines to be read quickly, and
 * a chunk of many long lines fits no cache. Such a chunk is read once for each step, in smaller
 * tiles that are called strips.
 */
#include "kernels/cpu/run.h"

static const struct gred_row_info *info_of(const struct cpu_run *run)
{
    return &gred_row_operators[run->pass->row];
}

/* How many of the `length` positions from `first` on lie within the row. */
static int64_t count_from(const struct cpu_run *run, int64_t first, int64_t length)
{
    return gred_min(length, run->work->positions - first);
}

/* Terms that are not saved go to the top of the scratch stack, which is still in the cache. */
static void open_strip(struct cpu_run *run, int64_t first, struct cpu_saved saved,
                       struct cpu_chunk *strip)
{
    int64_t count = count_from(run, first, run->strip);
    int64_t before = first % GRED_ROW_CHUNK * run->lanes * run->pass->word;

    strip->first = first;
    strip->starts = NULL;
    strip->maxima = saved.maxima;
    strip->terms = (struct cpu_tile){.data = saved.terms ? (char *)saved.terms + before
                                                         : cpu_take_words(run, run->lanes * count),
                                     .pitch = run->is_inner ? count : run->lanes,
                                     .lanes = run->lanes,
                                     .count = count,
                                     .is_inner = run->is_inner};
}

static void read_inputs(struct cpu_run *run, int64_t first, struct cpu_chunk *strip)
{
    cpu_read_tile(run, GRED_X, first, strip->terms.count, &strip->x);
    if (info_of(run)->inputs == 2)
        cpu_read_tile(run, GRED_Y, first, strip->terms.count, &strip->y);
    else
        strip->y = strip->x;
}

static void read_inputs_of_terms(struct cpu_run *run, int64_t first, struct cpu_chunk *strip)
{
    if (info_of(run)->traits & GRED_TERMS_IGNORE_X) {
        cpu_read_tile(run, GRED_Y, first, strip->terms.count, &strip->y);
        strip->x = strip->y;
    } else {
        read_inputs(run, first, strip);
    }
}

/* What the mask leaves out is read as -inf, whose term is not 0 if that is the maximum. */
static bool has_false_terms(const struct cpu_run *run, const struct cpu_chunk *strip)
{
    return run->fills && !run->kernels->are_finite(strip->maxima, run->lanes);
}

/* This is the longest step on a tile, so a pause is offered both before and after it. */
static void make_terms(struct cpu_run *run, const struct cpu_chunk *strip)
{
    cpu_offer_pause(run, 0);
    run->row->terms(run->params, strip);
    if (has_false_terms(run, strip))
        cpu_fill(run, strip->first, &strip->terms, &strip->terms, 0);
    cpu_offer_pause(run, 0);
}

/* ---- The steps. Each folds a strip to states. ---- */

typedef void strip_step(struct cpu_run *run, const struct cpu_chunk *strip, struct cpu_panel out);

static void find_maxima(struct cpu_run *run, const struct cpu_chunk *strip, struct cpu_panel out)
{
    struct cpu_tile x = strip->x;

    x.ahead.item = 0; /* prefetching is left to the terms, whose arithmetic hides the wait */
    run->kernels->folds[GRED_FOLD_row_max]->fold[CPU_WORDS](run->params, &x, out, run->scratch);
}

static void add_terms(struct cpu_run *run, const struct cpu_chunk *strip, struct cpu_panel out)
{
    make_terms(run, strip);
    run->kernels->folds[info_of(run)->term_fold]->fold[CPU_WORDS](run->params, &strip->terms, out,
                                                                  run->scratch);
}

/* The strip must have its terms already. */
static void add_second_terms(struct cpu_run *run, const struct cpu_chunk *strip,
                             struct cpu_panel out)
{
    struct cpu_tile second = strip->terms;

    second.data = cpu_take_words(run, second.lanes * second.count);
    run->fold->second_terms(run->params, strip, second.data);
    run->kernels->folds[GRED_FOLD_sum]->fold[CPU_WORDS](run->params, &second, out, run->scratch);
}

static void remake_and_add_second_terms(struct cpu_run *run, const struct cpu_chunk *strip,
                                        struct cpu_panel out)
{
    make_terms(run, strip);
    add_second_terms(run, strip, out);
}

/* Takes a step on each strip of a range, and merges their states as those of `fold`. */
static void fold_strips(struct cpu_run *run, strip_step *step, enum gred_fold fold,
                        struct cpu_saved saved, int64_t first, int64_t length, struct cpu_panel out)
{
    int64_t half = length / 2;
    char *mark = run->scratch;

    if (length <= run->strip) {
        struct cpu_chunk strip;

        open_strip(run, first, saved, &strip);
        read_inputs_of_terms(run, first, &strip);
        step(run, &strip, out);
    } else {
        fold_strips(run, step, fold, saved, first, half, out);
        if (first + half < run->work->positions) {
            struct cpu_panel later = cpu_take_states(run);

            fold_strips(run, step, fold, saved, first + half, half, later);
            run->kernels->folds[fold]->merge(run->params, out, later, run->lanes);
        }
    }
    run->scratch = mark;
}

/* `whole` is the chunk as one tile, or NULL if it has several strips. */
static void set_maxima(struct cpu_run *run, int64_t first, struct cpu_saved saved,
                       const struct cpu_chunk *whole)
{
    /* The last step also writes a second field, which lands in free scratch. */
    struct cpu_panel maxima = {saved.maxima, run->scratch - (char *)saved.maxima};

    if (!(info_of(run)->traits & GRED_EXP_TERMS))
        return;
    if (whole)
        find_maxima(run, whole, maxima);
    else
        fold_strips(run, find_maxima, GRED_FOLD_row_max, saved, first, GRED_ROW_CHUNK, maxima);
    run->kernels->folds[GRED_FOLD_row_max]->finish(run->params, maxima, maxima, run->lanes);
}

/* ---- Chunks ---- */

static struct cpu_saved take_maxima(struct cpu_run *run)
{
    return (struct cpu_saved){.maxima = cpu_take_words(run, run->lanes)};
}

void cpu_fold_chunk(struct cpu_run *run, int64_t first, struct cpu_panel out)
{
    struct cpu_saved saved = run->saved ? run->saved[first / GRED_ROW_CHUNK] : take_maxima(run);
    const struct gred_fold_info *fold = &gred_folds[run->pass->fold];
    struct cpu_panel last_field = {out.data + (fold->fields - 1) * out.pitch, out.pitch};

    if (run->strip < GRED_ROW_CHUNK) {
        set_maxima(run, first, saved, NULL);
        fold_strips(run, add_terms, info_of(run)->term_fold, saved, first, GRED_ROW_CHUNK, out);
        if (fold->traits & GRED_SUMS_SECOND_TERM)
            fold_strips(run, remake_and_add_second_terms, GRED_FOLD_sum, saved, first,
                        GRED_ROW_CHUNK, last_field);
    } else {
        struct cpu_chunk whole;

        open_strip(run, first, saved, &whole);
        read_inputs_of_terms(run, first, &whole);

        bool is_single = run->is_inner && run->lanes == 1 && run->row->fold_single_row;

        if (run->fetches_by_band) /* which it does while it writes the outputs */
            whole.x.ahead = whole.y.ahead = (struct cpu_prefetch){.first = (uintptr_t)whole.y.data};
        if (is_single)
            run->row->fold_single_row(run->params, &whole, out);
        if (!is_single || has_false_terms(run, &whole)) {
            set_maxima(run, first, saved, &whole);
            add_terms(run, &whole, out);
        }
        if (fold->traits & GRED_SUMS_SECOND_TERM)
            add_second_terms(run, &whole, last_field);
    }
    run->row->chunk_state(saved.maxima, out, run->lanes);
    if (fold->traits & GRED_GATHERS_TARGET)
        cpu_gather_targets(run, first, last_field);
}

/* Whether the last vector of a line runs into the next. */
static bool lines_run_over(const struct cpu_run *run, const struct cpu_tile *tile)
{
    return tile->pitch & (run->kernels->lanes - 1) && (tile->lanes > 1 || !tile->is_inner);
}

bool cpu_has_false_outputs(const struct cpu_run *run, struct cpu_panel factors, int64_t rows)
{
    return run->fills && !(run->kernels->are_finite(factors.data, rows) &&
                           run->kernels->are_finite(factors.data + factors.pitch, rows));
}

static void mend_outputs(struct cpu_run *run, int64_t first, struct cpu_panel rows,
                         const struct cpu_tile *out)
{
    struct cpu_side mask = cpu_read_side(run, GRED_WHERE, first, out);
    void *values = cpu_take_words(run, run->lanes);

    run->row->left_out(run->params, &rows, values, run->lanes);
    run->kernels->fill(out, out, &mask, values, true);
}

/* If the output holds words in lines like the strip's, they need not go through scratch memory. */
static bool write_in_place(struct cpu_run *run, const struct cpu_chunk *strip,
                           struct cpu_panel factors)
{
    if (run->work->dtype[GRED_OUT] != run->yields || run->params->scaled || run->bypasses_cache ||
        run->transposed || run->fills)
        return false;

    struct gred_place place = gred_locate_position(run->work, strip->first);
    int64_t step = gred_reduced_dims(run->work)->stride[GRED_OUT];
    int64_t lane_stride = run->lane_stride[GRED_OUT], word = run->pass->word;

    if ((run->is_inner ? step : lane_stride) != word ||
        !cpu_is_regular(run, GRED_OUT, &place, strip->terms.count))
        return false;
    cpu_offer_pause(run, run->lanes * strip->terms.count);
    run->row->final_output(run->params, strip, factors,
                           run->band[GRED_OUT] + place.offset[GRED_OUT],
                           (run->is_inner ? lane_stride : step) / word);
    return true;
}

/*
 * Writes the outputs of one chunk. It computes again whichever of the chunk's maxima and terms were
 * not `saved`.
 */
static void write_outputs(struct cpu_run *run, int64_t first, const struct cpu_saved *saved,
                          struct cpu_panel rows)
{
    char *start = run->scratch;
    struct cpu_saved own = saved ? *saved : take_maxima(run);
    struct cpu_panel factors = cpu_take_panel(run, 2, run->lanes);
    bool needs_terms = info_of(run)->traits & GRED_REUSES_TERMS;
    bool whole = run->strip == GRED_ROW_CHUNK;
    int64_t end = first + count_from(run, first, GRED_ROW_CHUNK);
    char *mark = run->scratch;

    for (int64_t at = first; at < end; at += run->strip, run->scratch = mark) {
        struct cpu_chunk strip;

        open_strip(run, at, own, &strip);
        if (own.terms)
            strip.x = strip.y = strip.terms;
        else
            read_inputs(run, at, &strip);
        if (at == first && needs_terms && !saved)
            set_maxima(run, first, own, whole ? &strip : NULL);
        if (at == first)
            run->row->factors(run->params, rows, own.maxima, factors, run->lanes);
        if (needs_terms && !own.terms)
            make_terms(run, &strip);
        if (write_in_place(run, &strip, factors))
            continue;

        /* The results replace the terms, if those are in the cache and each is read first. */
        struct cpu_tile out = strip.terms;

        if ((own.terms && !whole) || lines_run_over(run, &out))
            out.data = cpu_take_words(run, out.lanes * out.count);
        run->row->output(run->params, &strip, factors, out.data);
        if (cpu_has_false_outputs(run, factors, run->lanes))
            mend_outputs(run, at, rows, &out);
        cpu_write_tile(run, at, &out);
    }
    run->scratch = start;
}

void cpu_normalize(struct cpu_run *run)
{
    struct cpu_saved saved[CPU_SAVED_WORDS / GRED_ROW_CHUNK];
    struct cpu_panel rows = cpu_take_states(run);
    int64_t positions = run->work->positions, chunks = gred_ceil_div(positions, GRED_ROW_CHUNK);
    bool saves_terms =
        info_of(run)->traits & GRED_REUSES_TERMS && run->lanes * positions <= CPU_SAVED_WORDS;

    for (int64_t c = 0; c < chunks; c++) {
        saved[c] = take_maxima(run);
        if (saves_terms)
            saved[c].terms = cpu_take_words(
                run, run->lanes * count_from(run, c * GRED_ROW_CHUNK, GRED_ROW_CHUNK));
    }
    run->fetches_by_band = run->strip == GRED_ROW_CHUNK &&
                           !(info_of(run)->traits & GRED_EXP_TERMS) &&
                           positions * run->work->size[GRED_X] <= CPU_FETCHED_BYTES;
    run->saved = saved;
    cpu_fold_range(run, 0, run->work->chunk, rows);
    run->saved = NULL;
    for (int64_t c = 0; c < chunks; c++)
        write_outputs(run, c * GRED_ROW_CHUNK, &saved[c], rows);
}

void cpu_apply(struct cpu_run *run, int64_t first, int64_t length)
{
    struct cpu_panel rows = cpu_take_states(run);
    int64_t end = first + count_from(run, first, length);

    cpu_read_states(run, GRED_PER_ROW, 0, rows);
    for (; first < end; first += GRED_ROW_CHUNK)
        write_outputs(run, first, NULL, rows);
}
