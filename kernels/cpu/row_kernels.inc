/* The kernels of the row operator named by ROW. simd_words.c includes this once for each. */
#define OWN(member) MEMBER(ROW, member)

/* `count` is LANES, or what is left of a line. Stores may run over into the next line. */
GRED_INLINE void OWN(terms_at)(params p, const struct cpu_chunk *chunk, int64_t line, int64_t at,
                               int64_t count)
{
    real peak = per_lane(chunk, chunk->peaks, line, at);

    prefetch(chunk->x.ahead, line, at);
    if (OWN(inputs) == 2)
        prefetch(chunk->dy.ahead, line, at);
    store(word_in(&chunk->terms, line, at),
          OWN(term)(p, load_from(&chunk->x, line, at, count),
                    load_from(&chunk->dy, line, at, count), peak));
}

GRED_INLINE void OWN(output_at)(params p, const struct cpu_chunk *chunk, struct cpu_panel by_lane,
                                const struct cpu_tile *out, int64_t line, int64_t at, int64_t count)
{
    factors f = factors_of(per_lane(chunk, by_lane.data, line, at),
                           per_lane(chunk, by_lane.data + by_lane.pitch, line, at));
    real y = OWN(output)(p, load_from(&chunk->x, line, at, count),
                         load_from(&chunk->dy, line, at, count),
                         load(word_in(&chunk->terms, line, at)), f);

    store(word_in(out, line, at), pick(is_nan(y), not_a_number(), y));
}

static void OWN(terms_kernel)(params options, const struct cpu_chunk *given)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    int64_t length = line_length(&chunk.x), whole = length - length % LANES;

    for (int64_t line = 0; line < line_count(&chunk.x); line++) {
        for (int64_t at = 0; at < whole; at += LANES)
            OWN(terms_at)(&p, &chunk, line, at, LANES);
        if (whole < length)
            OWN(terms_at)(&p, &chunk, line, whole, length - whole);
    }
}

static void OWN(output_kernel)(params options, const struct cpu_chunk *given,
                               struct cpu_panel by_lane, void *results)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    const struct cpu_tile out = {.data = results, .pitch = chunk.terms.pitch};
    int64_t length = line_length(&chunk.x), whole = length - length % LANES;

    for (int64_t line = 0; line < line_count(&chunk.x); line++) {
        for (int64_t at = 0; at < whole; at += LANES)
            OWN(output_at)(&p, &chunk, by_lane, &out, line, at, LANES);
        if (whole < length)
            OWN(output_at)(&p, &chunk, by_lane, &out, line, whole, length - whole);
    }
}

static void OWN(seal_kernel)(const void *peaks, struct cpu_panel states, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        state terms = get_state(states, lane, OWN(term_fields));

        put_state(states, lane, OWN(seal)(load((const scalar *)peaks + lane), terms),
                  OWN(chunk_fields));
    }
}

static void OWN(factors_kernel)(params p, struct cpu_panel rows, const void *peaks,
                                struct cpu_panel out, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        factors f = OWN(factors)(p, get_state(rows, lane, OWN(chunk_fields)),
                                 load((const scalar *)peaks + lane));

        put_state(out, lane, state_of_2(f.first, f.second), 2);
    }
}

#undef OWN
#undef ROW
