/* Folds an outer tile, in which each line of memory has one position of all the rows. */
#ifndef GRED_CPU_FOLD_OUTER_H
#define GRED_CPU_FOLD_OUTER_H

#include "kernels/cpu/simd/fold_block.h"

/* Folds `count` positions of up to LANES rows. */
GRED_INLINE state fold_lines(params p, enum cpu_source source, struct cpu_tile *tile,
                             const char *from, int64_t rows, int64_t count, uword index)
{
    int64_t pitch = tile->pitch * size_of(source), line = 0;
    unsigned_integer step = (unsigned_integer)tile->weight;
    state stack[STACK_DEPTH], top = fold_identity();

    for (; line + 8 <= count; line += 8, from += 8 * pitch, index += 8 * step) {
        prefetch_next(&tile->ahead, 8 * rows, 8 * LANES);
        top = push_onto(p, stack + 3, line >> 3,
                        fold_eight(p, source, from, pitch, rows, index, step));
    }
    if (line < count)
        prefetch_next(&tile->ahead, (count - line) * rows, 8 * LANES);
    NO_UNROLL
    for (; line < count; line++, from += pitch, index += step)
        top = push_onto(p, stack, line, fold_enter(p, load_part(source, from, rows), (word)index));
    return drain(p, stack, count, top);
}

/* Folds fewer than eight lines of whole vectors: the last line, then a pair, then four. */
GRED_INLINE state fold_few(params p, enum cpu_source source, const char *from, int64_t pitch,
                           int64_t count, uword index, unsigned_integer step)
{
#ifdef NEUTRAL
    real x[8];

    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = i < count ? load_vector(source, from + i * pitch) : splat(NEUTRAL);
    return fold_vectors(p, source, x, index, step);
#else
    state s = fold_identity(), v[4];

    UNROLL
    for (int lines = 1; lines < 8; lines *= 2) {
        int64_t first = count & -(2 * lines);

        if (!(count & lines))
            continue;
        UNROLL
        for (int i = 0; i < lines; i++)
            v[i] = fold_enter(p, load_vector(source, from + (first + i) * pitch),
                              (word)(index + step * (unsigned_integer)(first + i)));
        s = fold_merge(p, merge_all(p, v, lines), s);
    }
    return s;
#endif
}

/* The vectors in a step of a sweep. Where they are cheap, several share the cost of the loop. */
enum { STEP_VECTORS = FIELDS == 1 ? 2 : 1 };

/* Folds up to eight lines that are at least a step long. The last step may overlap another. */
GRED_INLINE void sweep_lines(params options, enum cpu_source source, struct cpu_tile *tile,
                             const struct sweep *given, bool eight)
{
    enum { STEP = STEP_VECTORS * LANES };
    const struct gred_params p = *options;
    const struct sweep sweep = *given;
    struct cpu_prefetch ahead = tile->ahead;
    int64_t size = size_of(source), pitch = tile->pitch * size, last = tile->lanes - STEP;
    unsigned_integer step = (unsigned_integer)tile->weight;
    uword index = (uword)splat_word((integer)sweep.index);
    int64_t count = eight ? 8 : sweep.count, lead = tile->lead, line_bytes = tile->lanes * size;

    NO_UNROLL
    for (int64_t next = 0; next < last + STEP; next += STEP) {
        int64_t lane = gred_min(next, last);
        state s[STEP_VECTORS];

        prefetch_next(&ahead, count * STEP, 8 * STEP);
        if (lead) {
            /* Near their ends, the streams go on in the lines of the next sweep. */
            int64_t beyond = lane * size + lead < line_bytes ? 0 : count * pitch - line_bytes;

            UNROLL
            for (int i = 0; i < count; i++)
                prefetch_stream(sweep.from + i * pitch + lane * size, lead + beyond, STEP * size);
        }
        UNROLL
        for (int i = 0; i < STEP_VECTORS; i++) {
            const char *from = sweep.from + (lane + i * LANES) * size;

            s[i] = eight ? fold_eight(&p, source, from, pitch, LANES, index, step)
                         : fold_few(&p, source, from, pitch, count, index, step);
        }
        merge_and_store(&p, &sweep, lane, s, STEP_VECTORS);
    }
    skip_prefetch(&tile->ahead, count * tile->lanes);
}

/* Sweeps over the rows once for every few lines. */
GRED_INLINE void fold_outer(params p, enum cpu_source source, struct cpu_tile tile,
                            struct cpu_panel out, char *scratch, sweep_kernel *run_sweep)
{
    int64_t size = size_of(source), pitch = tile.pitch * size, height = sweep_height(&tile, size);
    char *earlier[STACK_DEPTH];

    for (int64_t number = 0, line = 0; line < tile.count; number++, line += height) {
        struct sweep sweep = {.earlier = earlier, .to = out};

        stack_sweep(&sweep, number, line + height >= tile.count, tile.lanes, FIELDS, scratch);
        if (IDEMPOTENT && number && tile.count - line > 2)
            line = gred_min(line, tile.count - 8); /* the last sweep may overlap another */
        sweep.from = (const char *)tile.data + line * pitch;
        sweep.index = tile.index + line * tile.weight;
        sweep.count = gred_min(height, tile.count - line);
        if (IS_MEMORY_BOUND && sweep.count <= 8 && tile.lanes >= STEP_VECTORS * LANES) {
            run_sweep(p, &tile, &sweep);
            continue;
        }
        for (int64_t lane = 0; lane < tile.lanes; lane += LANES) {
            state s = fold_lines(p, source, &tile, sweep.from + lane * size,
                                 gred_min(tile.lanes - lane, LANES), sweep.count,
                                 (uword)splat_word((integer)sweep.index));

            merge_and_store(p, &sweep, lane, &s, 1);
        }
    }
}

/*
 * ---- Short lines, in several parts at once ----
 *
 * Reading eight short lines side by side throws the hardware's prefetcher off. Here each part is
 * read straight through, so the whole stack is in `scratch`: by level, then step, then part.
 */

GRED_INLINE void push_lines(params p, enum cpu_source source, const struct cpu_tile *tile,
                            const char *const part[CPU_PARTS], int64_t line, bool last,
                            struct cpu_panel out, real *scratch)
{
    int64_t steps = gred_ceil_div(tile->lanes, LANES);

    NO_UNROLL
    for (int64_t step = 0; step < steps; step++, scratch += CPU_PARTS) {
        int64_t lane = gred_min(step * LANES, tile->lanes - LANES);
        int64_t at = (line * tile->pitch + lane) * size_of(source);
        real *level = scratch;
        state s[CPU_PARTS];

        UNROLL
        for (int i = 0; i < CPU_PARTS; i++) {
            prefetch_stream(part[i] + at, tile->lead, 1);
            s[i] = fold_enter(p, load_vector(source, part[i] + at), splat_word(0));
        }
        for (int64_t bits = line; bits & (last ? -1 : 1); bits >>= 1, level += steps * CPU_PARTS) {
            UNROLL
            for (int i = 0; i < CPU_PARTS; i++)
                s[i] = bits & 1 ? fold_merge(p, state_of(load(level + i)), s[i]) : s[i];
        }
        UNROLL
        for (int i = 0; i < CPU_PARTS; i++) {
            if (last)
                put_state(out, i * tile->lanes + lane, s[i], 1);
            else
                store(level + i, s[i].field[0]);
        }
    }
}

GRED_INLINE void fold_parts(params options, enum cpu_source source, const struct cpu_tile *given,
                            const int64_t offsets[CPU_PARTS], struct cpu_panel out, void *scratch)
{
    const struct gred_params p = *options;
    const struct cpu_tile tile = *given;
    const char *part[CPU_PARTS];

    UNROLL
    for (int i = 0; i < CPU_PARTS; i++)
        part[i] = (const char *)tile.data + offsets[i];
    for (int64_t line = 0; line < tile.count - 1; line++)
        push_lines(&p, source, &tile, part, line, false, out, scratch);
    push_lines(&p, source, &tile, part, tile.count - 1, true, out, scratch);
}

#endif
