/*
 * The kernels of the fold named by FOLD. simd_words.c includes this once for each fold.
 *
 * The fixed order is a pairwise tree. Its lowest levels are unrolled; above them, finished
 * subtrees wait on a stack that works like a binary counter.
 */
#define OWN(member) MEMBER(FOLD, member)

#ifndef SOURCES
#define SOURCES 0
#endif

#ifndef IDEMPOTENT
#define IDEMPOTENT 0
#endif

#ifndef MERGES_ONLY

/* Only folds that can keep up with memory are worth more code. */
enum { OWN(is_quick) = OWN(fields) == 1 || SOURCES != 0 };

/* ---- The tree ---- */

/* Unlike an assignment, this leaves out the fields that the fold does not have. */
GRED_INLINE void OWN(set)(state *to, state s)
{
    UNROLL
    for (int f = 0; f < OWN(fields); f++)
        to->field[f] = s.field[f];
}

GRED_INLINE state OWN(push_onto)(params p, state *stack, int64_t pushed, state s)
{
    int level = 0;

    for (; pushed >> level & 1; level++)
        s = OWN(merge)(p, stack[level], s);
    OWN(set)(&stack[level], s);
    return s;
}

/* `top` is what the last push returned. */
GRED_INLINE state OWN(drain)(params p, const state *stack, int64_t pushed, state top)
{
    for (pushed &= pushed - 1; pushed; pushed &= pushed - 1)
        top = OWN(merge)(p, stack[__builtin_ctzll((uint64_t)pushed)], top);
    return top;
}

/* Folds a constant power of two of states, lane by lane. */
GRED_INLINE state OWN(merge_all)(params p, state *v, int count)
{
    UNROLL
    for (int level = 0; level < __builtin_ctz((unsigned)count); level++) {
        UNROLL
        for (int i = 0; i < count / 2 >> level; i++)
            v[i] = OWN(merge)(p, v[2 * i], v[2 * i + 1]);
    }
    return v[0];
}

/* Merges neighbouring lanes, or blocks of them: first those of a, then those of b. */
GRED_INLINE state OWN(merge_neighbours)(params p, state a, state b, int level)
{
    state earlier = a, later = b;

    UNROLL
    for (int f = 0; f < OWN(fields); f++) {
        earlier.field[f] = evens(a.field[f], b.field[f], 1 << level < BLOCK_LANES);
        later.field[f] = odds(a.field[f], b.field[f], 1 << level < BLOCK_LANES);
    }
    return OWN(merge)(p, earlier, later);
}

/* Every lane of the result is the fold of all the lanes. */
GRED_INLINE state OWN(merge_within)(params p, state s)
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++)
        s = OWN(merge_neighbours)(p, s, s, level);
    return s;
}

/* Folds the lanes of each of LANES states: lane i of the result is that of v[i]. */
GRED_INLINE state OWN(merge_lanes)(params p, state v[LANES])
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++) {
        UNROLL
        for (int i = 0; i < LANES / 2 >> level; i++)
            v[i] = OWN(merge_neighbours)(p, v[2 * i], v[2 * i + 1], level);
    }
    return v[0];
}

/*
 * The same from the first `count` lanes of each of LANES vectors of elements. One field is
 * cheapest shuffled as it shrinks; several, by shuffling the elements before they enter.
 */
GRED_INLINE state OWN(fold_block)(params p, real x[LANES], int64_t count)
{
    state v[LANES];

#ifdef BLOCK_SHORTCUT
    if (count == LANES && BLOCK_SHORTCUT(p, x, &v[0]))
        return v[0];
#endif
    if (OWN(fields) > 1)
        transpose(x);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        v[i] = OWN(enter)(p, x[i], splat_word(0));
        if (count < LANES)
            v[i] = pick_state(OWN(fields) > 1 ? splat_word(i) < (integer)count : first_lanes(count),
                              v[i], OWN(identity)());
    }
    return OWN(fields) > 1 ? OWN(merge_all)(p, v, LANES) : OWN(merge_lanes)(p, v);
}

/* Eight vectors of elements, folded lane by lane. */
GRED_INLINE state OWN(fold_vectors)(params p, enum cpu_source source, const real x[8], uword index,
                                    unsigned_integer step)
{
    state v[8];

#ifdef SHORTCUT
    if (__builtin_expect(SHORTCUT(p, source, x, index, step, &v[0]), true))
        return v[0];
#endif
    UNROLL
    for (int i = 0; i < 8; i++)
        v[i] = OWN(enter)(p, x[i], (word)(index + step * (unsigned)i));
    return OWN(merge_all)(p, v, 8);
}

/* The same from memory, where they lie `pitch` bytes apart and have `count` elements each. */
GRED_INLINE state OWN(fold_eight)(params p, enum cpu_source source, const char *from, int64_t pitch,
                                  int64_t count, uword index, unsigned_integer step)
{
    real x[8];

    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = load_part(source, from + i * pitch, count);
    return OWN(fold_vectors)(p, source, x, index, step);
}

/* ---- Rows that lie along memory ---- */

GRED_INLINE state OWN(block_at)(params p, enum cpu_source source, const char *const row[LANES],
                                int64_t at, int64_t count)
{
    real x[LANES];

    UNROLL
    for (int i = 0; i < LANES; i++)
        x[i] = load_part(source, row[i] + at * size_of(source), count);
    return OWN(fold_block)(p, x, count);
}

/* `blocks` is a constant. */
GRED_INLINE state OWN(blocks_at)(params p, enum cpu_source source, const char *const row[LANES],
                                 int64_t at, int blocks)
{
    state v[MOST_BLOCKS_TO_A_PUSH];

#ifdef HAS_LOAD_COLUMNS
    if (source != CPU_WORDS) {
        UNROLL
        for (int i = 0; i < blocks / 2; i++) {
            real x[8];

            load_columns(source, row, at + 8 * i, x);
            v[i] = OWN(fold_vectors)(p, source, x, (uword)splat_word(0), 0);
        }
        return OWN(merge_all)(p, v, blocks / 2);
    }
#endif
    UNROLL
    for (int i = 0; i < blocks; i++)
        v[i] = OWN(block_at)(p, source, row, at + i * LANES, LANES);
    return OWN(merge_all)(p, v, blocks);
}

/* A square block at a time; for quick folds, several to a push. */
GRED_INLINE state OWN(along_in_order)(params p, enum cpu_source source, struct cpu_tile *tile,
                                      const char *const row[LANES])
{
    state stack[STACK_DEPTH], top = OWN(identity)();
    int64_t blocks = (int64_t)((uint64_t)tile->count / LANES), rest = tile->count & (LANES - 1);
    int64_t block = 0;

    const int run = blocks_to_a_push(source), level = __builtin_ctz((unsigned)run);

    for (; OWN(is_quick) && block + run <= blocks; block += run) {
        read_ahead(&tile->ahead, run * LANES * LANES, run * LANES * LANES);
        top = OWN(push_onto)(p, stack + level, block >> level,
                             OWN(blocks_at)(p, source, row, block * LANES, run));
    }
    for (; block < blocks; block++) {
        read_ahead(&tile->ahead, LANES * LANES, LANES * LANES);
        top = OWN(push_onto)(p, stack, block, OWN(block_at)(p, source, row, block * LANES, LANES));
    }
    if (rest) {
        read_ahead(&tile->ahead, LANES * rest, LANES * LANES);
        top =
            OWN(push_onto)(p, stack, blocks++, OWN(block_at)(p, source, row, block * LANES, rest));
    }
    return OWN(drain)(p, stack, blocks, top);
}

/* Where order is free, each lane runs down its share of a row, and the lanes meet only once. */
GRED_INLINE state OWN(along_any_order)(params p, enum cpu_source source, struct cpu_tile *tile,
                                       const char *const row[LANES], int64_t rows, int64_t index,
                                       int64_t row_weight)
{
    unsigned_integer weight = (unsigned_integer)tile->weight;
    uword indices = (uword)lane_numbers() * weight + (unsigned_integer)index;
    int64_t size = size_of(source), count = tile->count, eights_end = count & -(8 * LANES);
    state v[LANES];

    if (IDEMPOTENT && eights_end && count - eights_end > 2 * LANES)
        eights_end = count; /* the last eight reach back */

    int64_t turn = tile->far ? TURN_VECTORS * LANES : eights_end;

    UNROLL
    for (int i = 0; i < LANES; i++)
        OWN(set)(&v[i], OWN(identity)());
#ifdef SEARCH
    int64_t found[LANES];

    if (count >= SEARCHED_VECTORS * LANES && SEARCH(p, source, tile, row, rows, found)) {
        NO_UNROLL
        for (int64_t i = 0; i < rows; i++) {
            uword own = indices + (unsigned_integer)(i * row_weight + found[i] * tile->weight);

            OWN(set)
            (&v[i], OWN(fold_eight)(p, source, row[i] + found[i] * size, LANES * size, LANES, own,
                                    weight * LANES));
        }
        count = eights_end = 0;
    }
#endif
    for (int64_t begin = 0; begin < eights_end; begin += turn) {
        NO_UNROLL
        for (int64_t i = 0; i < rows; i++) {
            int64_t end = gred_min(begin + turn, eights_end);
            state s = v[i];

            NO_UNROLL
            for (int64_t next = begin; next < end; next += 8 * LANES) {
                int64_t at = gred_min(next, count - 8 * LANES);
                uword own = indices + (unsigned_integer)(i * row_weight + at * tile->weight);

                read_ahead(&tile->ahead, gred_min(end - next, 8 * LANES), 8 * LANES);
                s = OWN(merge)(p, s,
                               OWN(fold_eight)(p, source, row[i] + at * size, LANES * size, LANES,
                                               own, weight * LANES));
            }
            OWN(set)(&v[i], s);
        }
    }
    rows = eights_end < count ? rows : 0;
    NO_UNROLL
    for (int64_t i = 0; i < rows; i++) {
        uword own = indices + (unsigned_integer)(i * row_weight + eights_end * tile->weight);
        int64_t at = eights_end, rest = count & (LANES - 1);
        state s = v[i];

        read_ahead(&tile->ahead, count - at, 8 * LANES);
        NO_UNROLL
        for (; at + LANES <= count; at += LANES, own += weight * LANES)
            s = OWN(merge)(p, s, OWN(enter)(p, load_vector(source, row[i] + at * size), (word)own));
        if (rest) {
            state last = OWN(enter)(p, load_part(source, row[i] + at * size, rest), (word)own);

            s = OWN(merge)(p, s, pick_state(first_lanes(rest), last, OWN(identity)()));
        }
        OWN(set)(&v[i], s);
    }
    return OWN(merge_lanes)(p, v);
}

/* Dense rows of up to a block, which is read whole. Returns how many it has done: never the last.
 */
GRED_INLINE int64_t OWN(along_tiny)(params p, struct cpu_tile *tile, struct cpu_panel out)
{
    const scalar *rows = tile->data;
    int64_t count = tile->count, lane = 0;

    for (; lane + LANES < tile->lanes; lane += LANES, rows += LANES * count) {
        real x[BLOCK_LANES];
        state v[BLOCK_LANES];

        read_ahead(&tile->ahead, LANES * count, LANES * BLOCK_LANES);
        UNROLL
        for (int i = 0; i < BLOCK_LANES; i++)
            x[i] = gather_blocks(rows + i * count, BLOCK_LANES * count);
        transpose_first(x, BLOCK_LANES);
        UNROLL
        for (int i = 0; i < BLOCK_LANES; i++)
            v[i] = i < 2 || i < count ? OWN(enter)(p, x[i], splat_word(0)) : OWN(identity)();
        put_state(out, lane, OWN(merge_all)(p, v, BLOCK_LANES), OWN(fields));
    }
    return lane;
}

/* See struct spread for which rows share a vector. */
GRED_INLINE void OWN(along)(params p, enum cpu_source source, struct cpu_tile *tile,
                            struct cpu_panel out)
{
    int64_t pitch = tile->pitch * size_of(source), part = rows_in_part(tile, pitch);
    int64_t done = 0;

    if (OWN(fields) == 1 && !(OWN(traits) & GRED_ANY_ORDER) && source == CPU_WORDS && !part &&
        tile->count >= 2 && tile->count <= BLOCK_LANES && tile->pitch == tile->count)
        done = OWN(along_tiny)(p, tile, out);
    for (int64_t number = done / LANES; number * LANES < tile->lanes; number++) {
        struct spread spread = spread_rows(tile, part, number);
        const char *row[LANES];
        state s;

        UNROLL
        for (int i = 0; i < LANES; i++)
            row[i] = (const char *)tile->data + spread.first * pitch + i * (spread.gap * pitch);
        if (spread.rows < LANES) {
            UNROLL
            for (int i = 1; i < LANES; i++)
                row[i] = i < spread.rows ? row[i] : row[0];
        }
        if (OWN(traits) & GRED_ANY_ORDER)
            s = OWN(along_any_order)(p, source, tile, row, spread.rows,
                                     tile->index + spread.first * tile->lane_weight,
                                     spread.gap * tile->lane_weight);
        else
            s = OWN(along_in_order)(p, source, tile, row);
        put_spread_state(out, spread, s, OWN(fields));
    }
}

/*
 * ---- One row, read straight through ----
 *
 * Folding the lanes of LANES consecutive vectors gives one whose lanes are consecutive subtrees.
 * That repeats, level by level, until lane 0 has the whole row.
 */

struct OWN(lone_row) {
    real blocks[CPU_LONE_POSITIONS / (LANES * LANES) + LANES][OWN(fields)];
    real tail[LANES]; /* the elements after the last whole block */
};

GRED_INLINE struct cpu_panel OWN(block_of)(struct OWN(lone_row) * row, int64_t block)
{
    return (struct cpu_panel){(char *)row->blocks[block], sizeof(real)};
}

static __attribute__((noinline, unused)) void
OWN(finish_lone_row)(params p, struct OWN(lone_row) * row, int64_t length, struct cpu_panel out)
{
    int64_t count = length / (LANES * LANES), rest = length % (LANES * LANES);
    /* The tail's states wait behind the blocks, and are folded to one more. */
    int64_t first = rest ? count : 0, end = count + gred_ceil_div(rest, LANES), to = first;
    state v[LANES];

    NO_UNROLL
    for (int64_t i = 0; i * LANES < rest; i++) {
        state s = OWN(enter)(p, row->tail[i], splat_word(0));

        put_state(OWN(block_of)(row, count + i), 0,
                  pick_state(first_lanes(rest - i * LANES), s, OWN(identity)()), OWN(fields));
    }
    for (; rest || end != 1; end = to, first = to = rest = 0) {
        for (; first + LANES <= end; first += LANES) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                v[i] = get_state(OWN(block_of)(row, first + i), 0, OWN(fields));
            put_state(OWN(block_of)(row, to++), 0, OWN(merge_lanes)(p, v), OWN(fields));
        }
        if (first == end)
            continue;
        UNROLL
        for (int i = 0; i < LANES; i++)
            v[i] = first + i < end ? get_state(OWN(block_of)(row, first + i), 0, OWN(fields))
                                   : OWN(identity)();
        put_state(OWN(block_of)(row, to++), 0, OWN(merge_lanes)(p, v), OWN(fields));
    }
    put_state(out, 0, OWN(merge_within)(p, get_state(OWN(block_of)(row, 0), 0, OWN(fields))),
              OWN(fields));
}

GRED_INLINE void OWN(along_alone)(params p, enum cpu_source source, struct cpu_tile *tile,
                                  struct cpu_panel out)
{
    struct OWN(lone_row) row;
    const char *from = tile->data;
    int64_t left = tile->count, size = size_of(source);

    for (int64_t block = 0; left >= LANES * LANES; left -= LANES * LANES) {
        real x[LANES];

        read_ahead(&tile->ahead, LANES * LANES, LANES * LANES);
        UNROLL
        for (int i = 0; i < LANES; i++, from += LANES * size)
            x[i] = load_vector(source, from);
        put_state(OWN(block_of)(&row, block++), 0, OWN(fold_block)(p, x, LANES), OWN(fields));
    }
    NO_UNROLL
    for (int i = 0; left > 0; left -= LANES, from += LANES * size)
        row.tail[i++] = load_part(source, from, gred_min(left, LANES));
    OWN(finish_lone_row)(p, &row, tile->count, out);
}

/* ---- Rows that lie side by side ---- */

/* `count` positions of up to LANES rows. */
GRED_INLINE state OWN(fold_lines)(params p, enum cpu_source source, struct cpu_tile *tile,
                                  const char *from, int64_t rows, int64_t count, uword index)
{
    int64_t pitch = tile->pitch * size_of(source), line = 0;
    unsigned_integer step = (unsigned_integer)tile->weight;
    state stack[STACK_DEPTH], top = OWN(identity)();

    for (; line + 8 <= count; line += 8, from += 8 * pitch, index += 8 * step) {
        read_ahead(&tile->ahead, 8 * rows, 8 * LANES);
        top = OWN(push_onto)(p, stack + 3, line >> 3,
                             OWN(fold_eight)(p, source, from, pitch, rows, index, step));
    }
    if (line < count)
        read_ahead(&tile->ahead, (count - line) * rows, 8 * LANES);
    NO_UNROLL
    for (; line < count; line++, from += pitch, index += step)
        top = OWN(push_onto)(p, stack, line,
                             OWN(enter)(p, load_part(source, from, rows), (word)index));
    return OWN(drain)(p, stack, count, top);
}

/* Fewer than eight lines of whole vectors: the last one, then a pair, then four. */
GRED_INLINE state OWN(fold_few)(params p, enum cpu_source source, const char *from, int64_t pitch,
                                int64_t count, uword index, unsigned_integer step)
{
    state s = OWN(identity)(), v[4];

    UNROLL
    for (int lines = 1; lines < 8; lines *= 2) {
        int64_t first = count & -(2 * lines);

        if (!(count & lines))
            continue;
        UNROLL
        for (int i = 0; i < lines; i++)
            v[i] = OWN(enter)(p, load_vector(source, from + (first + i) * pitch),
                              (word)(index + step * (unsigned_integer)(first + i)));
        s = OWN(merge)(p, OWN(merge_all)(p, v, lines), s);
    }
    return s;
}

/* `vectors` is a constant. */
GRED_INLINE void OWN(settle)(params p, const struct sweep *sweep, int64_t lane, state *s,
                             int vectors)
{
    NO_UNROLL
    for (int w = 0; w < sweep->waiting; w++) {
        UNROLL
        for (int i = 0; i < vectors; i++)
            s[i] = OWN(merge)(p, get_state(waiting_panel(sweep, w), lane + i * LANES, OWN(fields)),
                              s[i]);
    }
    UNROLL
    for (int i = 0; i < vectors; i++)
        put_state(sweep->to, lane + i * LANES, s[i], OWN(fields));
}

/* The vectors in a step of a sweep. Where they are cheap, several share the cost of the loop. */
enum { OWN(abreast) = OWN(fields) == 1 ? 2 : 1 };

/* Up to eight lines that are at least a step long. The last step reaches back. */
GRED_INLINE void OWN(sweep_lines)(params options, enum cpu_source source, struct cpu_tile *tile,
                                  const struct sweep *given, bool eight)
{
    enum { STEP = OWN(abreast) * LANES };
    const struct gred_params p = *options;
    const struct sweep sweep = *given;
    struct cpu_ahead ahead = tile->ahead;
    int64_t size = size_of(source), pitch = tile->pitch * size, last = tile->lanes - STEP;
    unsigned_integer step = (unsigned_integer)tile->weight;
    uword index = (uword)splat_word((integer)sweep.index);
    int64_t count = eight ? 8 : sweep.count;

    NO_UNROLL
    for (int64_t next = 0; next < last + STEP; next += STEP) {
        int64_t lane = gred_min(next, last);
        state s[OWN(abreast)];

        read_ahead(&ahead, count * STEP, 8 * STEP);
        UNROLL
        for (int i = 0; i < OWN(abreast); i++) {
            const char *from = sweep.from + (lane + i * LANES) * size;

            s[i] = eight ? OWN(fold_eight)(&p, source, from, pitch, LANES, index, step)
                         : OWN(fold_few)(&p, source, from, pitch, count, index, step);
        }
        OWN(settle)(&p, &sweep, lane, s, OWN(abreast));
    }
    pass_ahead(&tile->ahead, count * tile->lanes);
}

/* Sweeps over the rows once for every few lines. */
GRED_INLINE void OWN(across)(params p, enum cpu_source source, struct cpu_tile *tile,
                             struct cpu_panel out, char *spare, sweeper *sweep_lines)
{
    int64_t size = size_of(source), pitch = tile->pitch * size, height = sweep_height(tile, size);
    char *earlier[STACK_DEPTH];

    for (int64_t number = 0, line = 0; line < tile->count; number++, line += height) {
        struct sweep sweep = {.earlier = earlier, .to = out};

        stack_sweep(&sweep, number, line + height >= tile->count, tile->lanes, OWN(fields), spare);
        if (IDEMPOTENT && number && tile->count - line > 2)
            line = gred_min(line, tile->count - 8); /* the last sweep may reach back */
        sweep.from = (const char *)tile->data + line * pitch;
        sweep.index = tile->index + line * tile->weight;
        sweep.count = gred_min(height, tile->count - line);
        if (OWN(is_quick) && sweep.count <= 8 && tile->lanes >= OWN(abreast) * LANES) {
            sweep_lines(p, tile, &sweep);
            continue;
        }
        for (int64_t lane = 0; lane < tile->lanes; lane += LANES) {
            state s = OWN(fold_lines)(p, source, tile, sweep.from + lane * size,
                                      gred_min(tile->lanes - lane, LANES), sweep.count,
                                      (uword)splat_word((integer)sweep.index));

            OWN(settle)(p, &sweep, lane, &s, 1);
        }
    }
}

/*
 * ---- Short lines, in several parts at once ----
 *
 * Reading eight short lines side by side throws the hardware's prefetcher off. Here each part is
 * read straight through, so the whole stack is in `spare`: by level, then step, then part.
 */

GRED_INLINE void OWN(push_lines)(params p, enum cpu_source source, const struct cpu_tile *tile,
                                 const char *const part[CPU_PARTS], int64_t line, bool last,
                                 struct cpu_panel out, real *spare)
{
    int64_t steps = gred_ceil_div(tile->lanes, LANES);

    NO_UNROLL
    for (int64_t step = 0; step < steps; step++, spare += CPU_PARTS) {
        int64_t lane = gred_min(step * LANES, tile->lanes - LANES);
        int64_t at = (line * tile->pitch + lane) * size_of(source);
        real *level = spare;
        state s[CPU_PARTS];

        UNROLL
        for (int i = 0; i < CPU_PARTS; i++)
            s[i] = OWN(enter)(p, load_vector(source, part[i] + at), splat_word(0));
        for (int64_t bits = line; bits & (last ? -1 : 1); bits >>= 1, level += steps * CPU_PARTS) {
            UNROLL
            for (int i = 0; i < CPU_PARTS; i++)
                s[i] = bits & 1 ? OWN(merge)(p, state_of(load(level + i)), s[i]) : s[i];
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

GRED_INLINE void OWN(fold_parts)(params options, enum cpu_source source,
                                 const struct cpu_tile *given, const int64_t offsets[CPU_PARTS],
                                 struct cpu_panel out, void *spare)
{
    const struct gred_params p = *options;
    const struct cpu_tile tile = *given;
    const char *part[CPU_PARTS];

    UNROLL
    for (int i = 0; i < CPU_PARTS; i++)
        part[i] = (const char *)tile.data + offsets[i];
    for (int64_t line = 0; line < tile.count - 1; line++)
        OWN(push_lines)(&p, source, &tile, part, line, false, out, spare);
    OWN(push_lines)(&p, source, &tile, part, tile.count - 1, true, out, spare);
}

/* The copies tell the compiler that stores cannot change the options or the tile. */
GRED_INLINE void OWN(fold_tile)(params options, enum cpu_source source,
                                const struct cpu_tile *given, struct cpu_panel out, char *spare,
                                sweeper *sweep_lines)
{
    const struct gred_params p = *options;
    struct cpu_tile tile = *given;

    if (!tile.along) {
        struct cpu_tile lent = *given;

        OWN(across)(options, source, &lent, out, spare, sweep_lines);
    } else if (tile.lanes == 1 && !(OWN(traits) & GRED_ANY_ORDER))
        OWN(along_alone)(&p, source, &tile, out);
    else
        OWN(along)(&p, source, &tile, out);
}

/* Inlined, the loop of a sweep would have to keep its pointers on the stack. */
#define FOLD_KERNEL(name, source)                                                                \
    static __attribute__((noinline)) void OWN(name##_sweep)(params p, struct cpu_tile * tile,    \
                                                            const struct sweep *sweep)           \
    {                                                                                            \
        if (sweep->count == 8)                                                                   \
            OWN(sweep_lines)(p, source, tile, sweep, true);                                      \
        else                                                                                     \
            OWN(sweep_lines)(p, source, tile, sweep, false);                                     \
    }                                                                                            \
    static void OWN(name##_parts)(params p, const struct cpu_tile *tile, const int64_t *offsets, \
                                  struct cpu_panel out, void *spare)                             \
    {                                                                                            \
        OWN(fold_parts)(p, source, tile, offsets, out, spare);                                   \
    }                                                                                            \
    static void OWN(name)(params p, const struct cpu_tile *tile, struct cpu_panel out,           \
                          char *spare)                                                           \
    {                                                                                            \
        OWN(fold_tile)(p, source, tile, out, spare, OWN(name##_sweep));                          \
    }
FOLD_KERNEL(fold_words, CPU_WORDS)
FOLD_KERNEL(fold_f16, CPU_F16)
FOLD_KERNEL(fold_bf16, CPU_BF16)
FOLD_KERNEL(fold_f32, CPU_F32)
#undef FOLD_KERNEL

#endif /* MERGES_ONLY */

/* ---- States ---- */

static void OWN(clear_kernel)(struct cpu_panel states, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES)
        put_state(states, lane, OWN(identity)(), OWN(fields));
}

static void OWN(merge_kernel)(params p, struct cpu_panel into, struct cpu_panel later,
                              int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        state s =
            OWN(merge)(p, get_state(into, lane, OWN(fields)), get_state(later, lane, OWN(fields)));

        put_state(into, lane, s, OWN(fields));
    }
}

static void OWN(tidy_kernel)(struct cpu_panel states, int64_t lanes)
{
    for (int f = 0; f < OWN(reals); f++)
        replace_nan(states.data + f * states.pitch, lanes, NAN);
}

static void OWN(finish_kernel)(params options, struct cpu_panel states, struct cpu_panel out,
                               int64_t lanes)
{
    const struct gred_params p = *options;

    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        result r = OWN(finish)(&p, get_state(states, lane, OWN(fields)));

        put_state(out, lane, state_of_2(r.value, real_of(r.index)), 2);
    }
}

static const struct cpu_fold_kernels OWN(kernels) = {
#ifndef MERGES_ONLY
#define IF_READ(source, kernel) ((SOURCES | 1 << CPU_WORDS) >> (source)&1 ? OWN(kernel) : NULL)
#define FOR_SOURCE(source, name)           \
    .fold[source] = IF_READ(source, name), \
    .fold_parts[source] = OWN(fields) == 1 ? IF_READ(source, name##_parts) : NULL
    FOR_SOURCE(CPU_WORDS, fold_words), FOR_SOURCE(CPU_F16, fold_f16),
    FOR_SOURCE(CPU_BF16, fold_bf16),   FOR_SOURCE(CPU_F32, fold_f32),
#undef IF_READ
#undef FOR_SOURCE
#endif
    .clear = OWN(clear_kernel),        .merge = OWN(merge_kernel),
    .tidy = OWN(tidy_kernel),          .finish = OWN(finish_kernel),
};

#undef OWN
#undef FOLD
#undef SOURCES
#undef IDEMPOTENT
#undef SHORTCUT
#undef SEARCH
#undef BLOCK_SHORTCUT
#undef MERGES_ONLY
