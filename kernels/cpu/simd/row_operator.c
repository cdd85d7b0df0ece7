/*
 * The kernels of one row operator. The build compiles this file once for each ROW in lib/work.h,
 * each instruction set VARIANT and each WORD_BITS. Its tiles hold words.
 */
#include "kernels/cpu/simd/row_terms.h"
#include "kernels/cpu/simd/single_chunk.h"

/* How the rows of a chunk lie. Where speed matters, this is a constant. */
enum lie { OUTER, INNER, SEGMENTS };

GRED_INLINE int64_t begin_of(const struct cpu_chunk *chunk, enum lie lie, int64_t line)
{
    return lie == SEGMENTS ? chunk->starts[line] : 0;
}

GRED_INLINE int64_t end_of(const struct cpu_chunk *chunk, enum lie lie, int64_t line)
{
    return lie == SEGMENTS ? chunk->starts[line + 1] : line_length(&chunk->x);
}

/* ---- Terms ---- */

GRED_INLINE bool has_plain_exponents(params p, const struct cpu_chunk *chunk)
{
    mask general = splat_word(0);

    for (int64_t lane = 0; lane < chunk->x.lanes; lane += LANES)
        general |= needs_general_exponent(p, load((const scalar *)chunk->maxima + lane)) &
                   first_lanes(chunk->x.lanes - lane);
    return !any_lane(general);
}

GRED_INLINE void prefetch_inputs(const struct cpu_chunk *chunk, int64_t line, int64_t at)
{
    prefetch(chunk->x.ahead, line, at);
    if (HAS_Y)
        prefetch(chunk->y.ahead, line, at);
}

/* Stores may run over into the next line. */
GRED_INLINE void store_terms(params p, const struct cpu_chunk *chunk, bool plain, enum lie lie)
{
    bool is_inner = lie != OUTER;

    for (int64_t line = 0; line < line_count(&chunk->x); line++) {
        real maximum = splat(((const scalar *)chunk->maxima)[is_inner ? line : 0]);
        int64_t at = begin_of(chunk, lie, line), end = end_of(chunk, lie, line);
        int64_t rest = (end - at) & (LANES - 1);

#pragma GCC unroll 2
        for (; at + LANES <= end; at += LANES) {
            maximum = is_inner ? maximum : load((const scalar *)chunk->maxima + at);
            prefetch_inputs(chunk, line, at);
            store(word_in(&chunk->terms, line, at),
                  term_at(p, chunk, plain, maximum, line, at, LANES));
        }
        if (rest) {
            maximum = is_inner ? maximum : load((const scalar *)chunk->maxima + at);
            prefetch_inputs(chunk, line, at);
            store(word_in(&chunk->terms, line, at),
                  term_at(p, chunk, plain, maximum, line, at, rest));
        }
    }
}

/* The branches give the compiler a constant for each loop. */
static void terms_kernel(params options, const struct cpu_chunk *given)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    bool plain = !HAS_EXP_TERMS || has_plain_exponents(&p, &chunk);

    if (HAS_EXP_TERMS && chunk.starts && plain)
        store_terms(&p, &chunk, true, SEGMENTS);
    else if (!plain)
        store_terms(&p, &chunk, false, chunk.starts ? SEGMENTS : chunk.x.is_inner ? INNER : OUTER);
    else if (chunk.x.is_inner)
        store_terms(&p, &chunk, true, INNER);
    else
        store_terms(&p, &chunk, true, OUTER);
}

static void chunk_state_kernel(const void *maxima, struct cpu_panel states, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        state terms = get_state(states, lane, MEMBER(ROW, term_fields));

        put_state(states, lane, row_chunk_state(load((const scalar *)maxima + lane), terms),
                  MEMBER(ROW, chunk_fields));
    }
}

/* ---- Outputs ---- */

#if ROW_TRAITS & GRED_HAS_OUTPUT

static void factors_kernel(params p, struct cpu_panel rows, const void *maxima,
                           struct cpu_panel out, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        factors f = row_factors(p, get_state(rows, lane, MEMBER(ROW, chunk_fields)),
                                load((const scalar *)maxima + lane));

        put_state(out, lane, state_of_2(f.first, f.second), 2);
    }
}

/* One row's factors in every lane, and those of LANES rows from `first` on. */
GRED_INLINE factors factors_of_row(struct cpu_panel panel, int64_t row)
{
    return factors_of(splat(((const scalar *)(void *)panel.data)[row]),
                      splat(((const scalar *)(void *)(panel.data + panel.pitch))[row]));
}

GRED_INLINE factors factors_of_rows(struct cpu_panel panel, int64_t first)
{
    state both = get_state(panel, first, 2);

    return factors_of(both.field[0], both.field[1]);
}

/* A final output is the job's own: it has only one NaN, and no room past the end of a line. */
GRED_INLINE void output_at(params p, const struct cpu_chunk *chunk, factors f,
                           const struct cpu_tile *out, bool is_final, int64_t line, int64_t at,
                           int64_t count)
{
    real value =
        row_output(p, load_from(&chunk->x, line, at, count), load_from(&chunk->y, line, at, count),
                   load(word_in(&chunk->terms, line, at)), f);

    if (!HAS_EXP_TERMS)
        prefetch_inputs(chunk, line, at);
    if (is_final)
        value = pick(is_nan(value), not_a_number(), value);
    if (is_final && count < LANES)
        store_first(word_in(out, line, at), value, count);
    else
        store(word_in(out, line, at), value);
}

GRED_INLINE void store_outputs(params p, const struct cpu_chunk *chunk, struct cpu_panel by_lane,
                               const struct cpu_tile *out, bool is_final, enum lie lie)
{
    bool is_inner = lie != OUTER;

    for (int64_t line = 0; line < line_count(&chunk->x); line++) {
        factors f = factors_of_row(by_lane, is_inner ? line : 0);
        int64_t at = begin_of(chunk, lie, line), end = end_of(chunk, lie, line);
        int64_t rest = (end - at) & (LANES - 1);

#pragma GCC unroll 2
        for (; at + LANES <= end; at += LANES)
            output_at(p, chunk, is_inner ? f : factors_of_rows(by_lane, at), out, is_final, line,
                      at, LANES);
        if (rest)
            output_at(p, chunk, is_inner ? f : factors_of_rows(by_lane, at), out, is_final, line,
                      at, rest);
    }
}

static void final_output_kernel(params options, const struct cpu_chunk *given,
                                struct cpu_panel by_lane, void *results, int64_t pitch)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    const struct cpu_tile out = {.data = results, .pitch = pitch};

    if (chunk.x.is_inner)
        store_outputs(&p, &chunk, by_lane, &out, true, INNER);
    else
        store_outputs(&p, &chunk, by_lane, &out, true, OUTER);
}

static void output_kernel(params options, const struct cpu_chunk *given, struct cpu_panel by_lane,
                          void *results)
{
    const struct gred_params p = *options;
    const struct cpu_chunk chunk = *given;
    const struct cpu_tile out = {.data = results, .pitch = chunk.terms.pitch};

    if (HAS_EXP_TERMS && chunk.starts)
        store_outputs(&p, &chunk, by_lane, &out, false, SEGMENTS);
    else if (chunk.x.is_inner)
        store_outputs(&p, &chunk, by_lane, &out, false, INNER);
    else
        store_outputs(&p, &chunk, by_lane, &out, false, OUTER);
}

#endif

#if (ROW_TRAITS & GRED_EXP_OUTPUT) == GRED_EXP_OUTPUT

static void left_out_kernel(params p, const struct cpu_panel *rows, void *out, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES)
        store((scalar *)out + lane,
              row_left_out(p, rows ? get_state(*rows, lane, MEMBER(ROW, chunk_fields))
                                   : row_of_no_group()));
}

#endif

const struct cpu_row_kernels CPU_ROW_TABLE(ROW) = {
    .terms = terms_kernel,
    .fold_single_row = HAS_EXP_TERMS   ? add_single_row_exps
                       : HAS_PLAIN_SUM ? add_single_row
                                       : NULL,
    .chunk_state = chunk_state_kernel,
#if ROW_TRAITS & GRED_HAS_OUTPUT
    .factors = factors_kernel,
    .output = output_kernel,
    .final_output = final_output_kernel,
#endif
#if (ROW_TRAITS & GRED_EXP_OUTPUT) == GRED_EXP_OUTPUT
    .left_out = left_out_kernel,
#endif
};
