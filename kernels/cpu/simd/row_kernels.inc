/*
 * The kernels of the row operator named by ROW. simd_words.c includes this once for each. Their
 * tiles hold words.
 */
#define OWN(member) MEMBER(ROW, member)

#ifndef TERM_SHORTCUT
#define TERM_SHORTCUT OWN(term)
#endif

/* `count` is LANES, or what is left of a line. */
GRED_INLINE real OWN(term_at)(params p, const struct cpu_chunk *chunk, bool ordinary, real maximum,
                              int64_t line, int64_t at, int64_t count)
{
    real x = load_from(&chunk->x, line, at, count), y = load_from(&chunk->y, line, at, count);

    return ordinary ? TERM_SHORTCUT(p, x, y, maximum) : OWN(term)(p, x, y, maximum);
}

GRED_INLINE void OWN(prefetch_inputs)(const struct cpu_chunk *chunk, int64_t line, int64_t at)
{
    prefetch(chunk->x.ahead, line, at);
    if (OWN(inputs) == 2)
        prefetch(chunk->y.ahead, line, at);
}

/* Stores may run over into the next line. */
GRED_INLINE void OWN(store_terms)(params p, const struct cpu_chunk *chunk, bool ordinary,
                                  bool is_inner)
{
    int64_t length = line_length(&chunk->x), rest = length & (LANES - 1);

    for (int64_t line = 0; line < line_count(&chunk->x); line++) {
        real maximum = splat(((const scalar *)chunk->maxima)[is_inner ? line : 0]);
        int64_t at = 0;

#pragma GCC unroll 2
        for (; at + LANES <= length; at += LANES) {
            maximum = is_inner ? maximum : load((const scalar *)chunk->maxima + at);
            OWN(prefetch_inputs)(chunk, line, at);
            store(word_in(&chunk->terms, line, at),
                  OWN(term_at)(p, chunk, ordinary, maximum, line, at, LANES));
        }
        if (rest) {
            maximum = is_inner ? maximum : load((const scalar *)chunk->maxima + at);
            OWN(prefetch_inputs)(chunk, line, at);
            store(word_in(&chunk->terms, line, at),
                  OWN(term_at)(p, chunk, ordinary, maximum, line, at, rest));
        }
    }
}

/* The branches give the compiler a constant for each loop. */
static void OWN(terms_kernel)(params options, const struct cpu_chunk *given)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;

    if (!is_ordinary(&p, &chunk, OWN(needs_max)))
        OWN(store_terms)(&p, &chunk, false, chunk.x.is_inner);
    else if (chunk.x.is_inner)
        OWN(store_terms)(&p, &chunk, true, true);
    else
        OWN(store_terms)(&p, &chunk, true, false);
}

/* Without a maximum the terms are cheap, and are added as they are made. */
GRED_INLINE void OWN(add_single_row)(params options, const struct cpu_chunk *given,
                                     struct cpu_panel sum)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    struct sum_single_row row;
    int64_t at = 0;

    for (int64_t block = 0; at + BLOCK_WORDS <= chunk.x.count; block++) {
        real terms[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++, at += LANES)
            terms[i] = OWN(term_at)(&p, &chunk, true, splat(0), 0, at, LANES);
        row.blocks[block][0] = sum_fold_block(&p, terms, LANES).field[0];
    }
    NO_UNROLL
    for (int i = 0; at < chunk.x.count; i++, at += LANES)
        row.tail[i] =
            OWN(term_at)(&p, &chunk, true, splat(0), 0, at, gred_min(chunk.x.count - at, LANES));
    sum_finish_single_row(options, &row, chunk.x.count, sum);
}

static void OWN(fold_single_row_kernel)(params p, const struct cpu_chunk *chunk,
                                        struct cpu_panel sum)
{
    if (OWN(needs_max))
        add_single_row_exps(p, OWN(term_fields) > 1, chunk, sum);
    else
        OWN(add_single_row)(p, chunk, sum);
}

GRED_INLINE void OWN(output_at)(params p, const struct cpu_chunk *chunk, factors f,
                                const struct cpu_tile *out, int64_t line, int64_t at, int64_t count)
{
    if (!OWN(needs_max))
        OWN(prefetch_inputs)(chunk, line, at);
    store(word_in(out, line, at), OWN(output)(p, load_from(&chunk->x, line, at, count),
                                              load_from(&chunk->y, line, at, count),
                                              load(word_in(&chunk->terms, line, at)), f));
}

GRED_INLINE void OWN(store_outputs)(params p, const struct cpu_chunk *chunk,
                                    struct cpu_panel by_lane, const struct cpu_tile *out,
                                    bool is_inner)
{
    int64_t length = line_length(&chunk->x), rest = length & (LANES - 1);

    for (int64_t line = 0; line < line_count(&chunk->x); line++) {
        factors f = factors_of_row(by_lane, is_inner ? line : 0);
        int64_t at = 0;

#pragma GCC unroll 2
        for (; at + LANES <= length; at += LANES)
            OWN(output_at)
        (p, chunk, is_inner ? f : factors_of_rows(by_lane, at), out, line, at, LANES);
        if (rest)
            OWN(output_at)
            (p, chunk, is_inner ? f : factors_of_rows(by_lane, at), out, line, at, rest);
    }
}

static void OWN(output_kernel)(params options, const struct cpu_chunk *given,
                               struct cpu_panel by_lane, void *results)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    const struct cpu_tile out = {.data = results, .pitch = chunk.terms.pitch};

    if (chunk.x.is_inner)
        OWN(store_outputs)(&p, &chunk, by_lane, &out, true);
    else
        OWN(store_outputs)(&p, &chunk, by_lane, &out, false);
}

static void OWN(chunk_state_kernel)(const void *maxima, struct cpu_panel states, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        state terms = get_state(states, lane, OWN(term_fields));

        put_state(states, lane, OWN(chunk_state)(load((const scalar *)maxima + lane), terms),
                  OWN(chunk_fields));
    }
}

static void OWN(factors_kernel)(params p, struct cpu_panel rows, const void *maxima,
                                struct cpu_panel out, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        factors f = OWN(factors)(p, get_state(rows, lane, OWN(chunk_fields)),
                                 load((const scalar *)maxima + lane));

        put_state(out, lane, state_of_2(f.first, f.second), 2);
    }
}

static const struct cpu_row_kernels OWN(kernels) = {
    .terms = OWN(terms_kernel),
    .fold_single_row = OWN(fold_single_row_kernel),
    .chunk_state = OWN(chunk_state_kernel),
    .factors = OWN(factors_kernel),
    .output = OWN(output_kernel),
};

#undef OWN
#undef ROW
#undef TERM_SHORTCUT
