/*
 * The kernels of the fold named by FOLD. simd_words.c includes this once for each fold.
 *
 * The fixed order is a pairwise tree. Its lowest levels are unrolled; above them, finished
 * subtrees wait on a stack that works like a binary counter.
 */
#define OWN(member) MEMBER(FOLD, member)

GRED_INLINE state OWN(push_onto)(params p, state *stack, int64_t pushed, state s)
{
    int level = 0;

    for (; pushed >> level & 1; level++)
        s = OWN(merge)(p, stack[level], s);
    UNROLL
    for (int f = 0; f < OWN(fields); f++)
        stack[level].field[f] = s.field[f];
    return s;
}

/* `top` is what the last push returned. */
GRED_INLINE state OWN(drain)(params p, const state *stack, int64_t pushed, state top)
{
    for (pushed &= pushed - 1; pushed; pushed &= pushed - 1)
        top = OWN(merge)(p, stack[__builtin_ctzll((uint64_t)pushed)], top);
    return top;
}

/* Folds the lanes of each of LANES vectors: lane i of the result is the state of vector i. */
GRED_INLINE state OWN(transpose)(params p, state v[LANES])
{
    UNROLL
    for (int level = 0; level < __builtin_ctz(LANES); level++) {
        int pairs = LANES / 2 >> level;

        UNROLL
        for (int i = 0; i < pairs; i++) {
            state earlier = v[2 * i], later = v[2 * i + 1];

            UNROLL
            for (int f = 0; f < OWN(fields); f++) {
                real a = earlier.field[f], b = later.field[f];

                earlier.field[f] = evens(a, b, 1 << level < BLOCK_LANES);
                later.field[f] = odds(a, b, 1 << level < BLOCK_LANES);
            }
            v[i] = OWN(merge)(p, earlier, later);
        }
    }
    return v[0];
}

GRED_INLINE state OWN(enter_first)(params p, const scalar *from, int64_t count, word index)
{
    return pick_state(first_lanes(count), OWN(enter)(p, load_first(from, count), index),
                      OWN(identity)());
}

/* Up to LANES rows that lie along memory, a square block at a time. */
GRED_INLINE state OWN(along_in_order)(params p, const struct cpu_tile *tile, const scalar *first,
                                      int64_t rows)
{
    const scalar *row[LANES];
    state stack[STACK_DEPTH], v[LANES], top = OWN(identity)();
    int64_t blocks = tile->count / LANES, rest = tile->count % LANES;
    struct cpu_ahead ahead = tile->ahead;

    /* Rows that adjoin are fetched in the order of memory, which is much the quickest. */
    if (ahead.pitch == tile->count * ahead.item)
        ahead.pitch = ahead.item *= LANES;

    UNROLL
    for (int i = 0; i < LANES; i++)
        row[i] = first + (i < rows ? i : 0) * tile->pitch;
    for (int64_t block = 0; block < blocks; block++) {
        UNROLL
        for (int i = 0; i < LANES; i++) {
            prefetch(ahead, i, block * LANES);
            v[i] = OWN(enter)(p, load(row[i] + block * LANES), splat_word(0));
        }
        top = OWN(push_onto)(p, stack, block, OWN(transpose)(p, v));
    }
    if (rest) {
        UNROLL
        for (int i = 0; i < LANES; i++) {
            prefetch(ahead, i, blocks * LANES);
            v[i] = OWN(enter_first)(p, row[i] + blocks * LANES, rest, splat_word(0));
        }
        top = OWN(push_onto)(p, stack, blocks++, OWN(transpose)(p, v));
    }
    return OWN(drain)(p, stack, blocks, top);
}

/* Once more out of line, for where speed does not matter. */
static __attribute__((noinline)) void OWN(transpose_in_place)(params p, state v[LANES])
{
    v[0] = OWN(transpose)(p, v);
}

/*
 * One row, read straight through. Transposing LANES consecutive vectors gives one whose lanes are
 * consecutive subtrees; that repeats, level by level, until lane 0 has the whole row.
 */
GRED_INLINE state OWN(along_alone)(params p, const struct cpu_tile *tile)
{
    real level[CPU_TILE_POSITIONS / (LANES * LANES)][OWN(fields)];
    const struct cpu_panel vectors = {(char *)level, sizeof(real)};
    const scalar *row = tile->data;
    int64_t count = 0, at = 0;
    state v[LANES];

    for (; at + LANES * LANES <= tile->count; at += LANES * LANES) {
        state entered[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++) {
            if (i * LANES % CACHE_LINE_WORDS == 0)
                prefetch(tile->ahead, 0, at + i * LANES);
            entered[i] = OWN(enter)(p, load(row + at + i * LANES), splat_word(0));
        }
        put_state(vectors, count++ * OWN(fields) * LANES, OWN(transpose)(p, entered), OWN(fields));
    }
    if (at < tile->count) {
        for (int i = 0; i < LANES; i++, at += LANES)
            v[i] = at >= tile->count
                       ? OWN(identity)()
                       : OWN(enter_first)(p, row + at, gred_min(tile->count - at, LANES),
                                          splat_word(0));
        OWN(transpose_in_place)(p, v);
        put_state(vectors, count++ * OWN(fields) * LANES, v[0], OWN(fields));
    }
    for (bool last = false; !last; count = gred_ceil_div(count, LANES)) {
        last = count <= 1;
        for (int64_t first = 0; first < gred_max(count, 1); first += LANES) {
            for (int i = 0; i < LANES; i++)
                v[i] = first + i < count
                           ? get_state(vectors, (first + i) * OWN(fields) * LANES, OWN(fields))
                           : OWN(identity)();
            OWN(transpose_in_place)(p, v);
            put_state(vectors, first * OWN(fields), v[0], OWN(fields));
        }
    }
    return v[0];
}

/* Rows along memory where order is free: each lane runs down its share of a row, and they meet
 * once. */
GRED_INLINE state OWN(along_any_order)(params p, const struct cpu_tile *tile, const scalar *first,
                                       int64_t rows)
{
    uword start =
        (uword)lane_numbers() * (unsigned_integer)tile->weight + (unsigned_integer)tile->index;
    unsigned_integer step = (unsigned_integer)tile->weight * LANES;
    state v[LANES];

    for (int i = 0; i < LANES; i++) {
        const scalar *from = first + (i < rows ? i : 0) * tile->pitch;
        int64_t left = i < rows ? tile->count : 0;
        uword index = start + (unsigned_integer)(i * tile->lane_weight);
        state s = OWN(identity)();

        for (; left >= 2 * LANES; left -= 2 * LANES, from += 2 * LANES, index += 2 * step) {
            state pair = OWN(merge)(p, OWN(enter)(p, load(from), (word)index),
                                    OWN(enter)(p, load(from + LANES), (word)(index + step)));

            prefetch(tile->ahead, i, tile->count - left);
            if (VECTOR_BYTES == 64)
                prefetch(tile->ahead, i, tile->count - left + LANES);
            s = OWN(merge)(p, s, pair);
        }
        for (; left > 0; left -= LANES, from += LANES, index += step) {
            int64_t count = left < LANES ? left : LANES;

            prefetch(tile->ahead, i, tile->count - left);
            s = OWN(merge)(p, s, OWN(enter_first)(p, from, count, (word)index));
        }
        v[i] = s;
    }
    return OWN(transpose)(p, v);
}

GRED_INLINE state OWN(enter_line)(params p, const struct cpu_tile *tile, const scalar *first,
                                  int64_t rows, int64_t position)
{
    const scalar *from = first + position * tile->pitch;

    return OWN(enter)(p, rows == LANES ? load(from) : load_first(from, rows),
                      splat_word((integer)(tile->index + position * tile->weight)));
}

GRED_INLINE state OWN(eight_lines)(params p, const struct cpu_tile *tile, const scalar *first,
                                   int64_t rows, int64_t position)
{
    state v[8];

    UNROLL
    for (int i = 0; i < 8; i++)
        v[i] = OWN(enter_line)(p, tile, first, rows, position + i);
    UNROLL
    for (int i = 1; i < 8; i += 2)
        v[i] = OWN(merge)(p, v[i - 1], v[i]);
    return OWN(merge)(p, OWN(merge)(p, v[1], v[3]), OWN(merge)(p, v[5], v[7]));
}

/* Up to LANES rows that lie side by side, eight positions at a time. */
GRED_INLINE state OWN(across)(params p, const struct cpu_tile *tile, const scalar *first,
                              int64_t rows)
{
    state stack[STACK_DEPTH], singles[3], top = OWN(identity)();
    int64_t groups = tile->count / 8, rest = tile->count % 8;

    for (int64_t group = 0; group < groups; group++) {
        UNROLL
        for (int i = 0; i < 8; i++)
            prefetch(tile->ahead, group * 8 + i, 0);
        top = OWN(push_onto)(p, stack, group, OWN(eight_lines)(p, tile, first, rows, group * 8));
    }
    if (rest) {
        for (int64_t i = 0; i < rest; i++) {
            prefetch(tile->ahead, groups * 8 + i, 0);
            top = OWN(push_onto)(p, singles, i,
                                 OWN(enter_line)(p, tile, first, rows, groups * 8 + i));
        }
        top = OWN(push_onto)(p, stack, groups++, OWN(drain)(p, singles, rest, top));
    }
    return OWN(drain)(p, stack, groups, top);
}

/* Eight long lines: no stack, and a whole cache line of each at a time, since lines that are a
 * power of two apart evict each other. Returns the number of rows done. */
GRED_INLINE int64_t OWN(across_eight)(params p, const struct cpu_tile *tile, struct cpu_panel out)
{
    int64_t lane = 0;

    for (; lane + CACHE_LINE_WORDS <= tile->lanes; lane += CACHE_LINE_WORDS) {
        UNROLL
        for (int i = 0; i < 8; i++)
            prefetch(tile->ahead, i, lane);
        for (int64_t at = lane; at < lane + CACHE_LINE_WORDS; at += LANES)
            put_state(out, at, OWN(eight_lines)(p, tile, (const scalar *)tile->data + at, LANES, 0),
                      OWN(fields));
    }
    return lane;
}

/* The copies tell the compiler that stores cannot change the options or the tile. */
static void OWN(fold_kernel)(params options, const struct cpu_tile *given, struct cpu_panel out)
{
    const struct gred_params p = *options;
    struct cpu_tile tile = *given;
    int64_t lane = !tile.along && tile.count == 8 ? OWN(across_eight)(&p, &tile, out) : 0;

    for (; lane < tile.lanes; lane += LANES) {
        int64_t rows = tile.lanes - lane < LANES ? tile.lanes - lane : LANES;
        const scalar *first = (const scalar *)tile.data + lane * (tile.along ? tile.pitch : 1);
        state s;

        tile.ahead.first = given->ahead.first +
                           (uintptr_t)(lane * (tile.along ? tile.ahead.pitch : tile.ahead.item));
        tile.index = given->index + lane * tile.lane_weight;
        if (!tile.along)
            s = OWN(across)(&p, &tile, first, rows);
        else if (OWN(traits) & GRED_ANY_ORDER)
            s = OWN(along_any_order)(&p, &tile, first, rows);
        else if (tile.lanes == 1)
            s = OWN(along_alone)(&p, &tile);
        else
            s = OWN(along_in_order)(&p, &tile, first, rows);
        put_state(out, lane, s, OWN(fields));
    }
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

static void OWN(finish_kernel)(params p, struct cpu_panel states, struct cpu_panel out,
                               int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        result r = OWN(finish)(p, get_state(states, lane, OWN(fields)));

        put_state(out, lane, state_of_2(r.value, real_of(r.index)), 2);
    }
}

#undef OWN
#undef FOLD
