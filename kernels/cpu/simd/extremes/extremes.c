/* The kernels of kernels.h, for the instruction set VARIANT and elements of KEY_BITS. */
#include "kernels/cpu/simd/extremes/keys.h"

/* A row is searched in segments of this many keys, and only a segment with a winner twice. */
#define SEGMENT (16 * KEYS)

/* Long lines of an outer tile are prefetched this far ahead, and others a sweep ahead. */
#define ALONG_BYTES 512

#define STREAM_BYTES 8192
#define SHORT_ROWS_BYTES 4096

/* Short lines of an outer tile are joined, up to this length. */
#define JOINED_BYTES 2048

#define SWEEP_LINES 8

GRED_INLINE void fetch(uintptr_t address, int64_t ahead)
{
    __builtin_prefetch((const void *)(address + (uintptr_t)ahead), 0, 2);
}

/* ---- Rows of at least a vector ---- */

/*
 * The last vector may reach back before `from`. While one stretch of a long row is read in order,
 * the next is prefetched as CPU_PARTS streams.
 */
GRED_INLINE keys greatest_in(const struct keying *by, const key *row, int64_t from, int64_t end)
{
    enum { STRETCH = CPU_PARTS * STREAM_BYTES, VECTORS = SEGMENT / KEYS };
    uintptr_t first = (uintptr_t)(row + from), within = first % STRETCH;
    uintptr_t streams = first - within + STRETCH + within / CPU_PARTS;
    keys greatest = keys_at(by, row + end - KEYS);

    if (end - from == SEGMENT) {
        UNROLL
        for (int i = 0; i < VECTORS; i++) {
            if (i * VECTOR_BYTES % 64 == 0)
                fetch(streams, i * VECTOR_BYTES / 64 % CPU_PARTS * STREAM_BYTES +
                                   i * VECTOR_BYTES / 64 / CPU_PARTS * 64);
            greatest = greater_keys(greatest, keys_at(by, row + from + i * KEYS));
        }
        return greatest;
    }
    fetch((uintptr_t)(row + end), SHORT_ROWS_BYTES);
    for (; from < end - KEYS; from += KEYS) {
        fetch((uintptr_t)(row + from), SHORT_ROWS_BYTES);
        greatest = greater_keys(greatest, keys_at(by, row + from));
    }
    return greatest;
}

/* It goes backwards through the whole segment, since stopping early would be mispredicted. */
GRED_INLINE int64_t first_reaching(const struct keying *by, const key *row, int64_t from,
                                   int64_t count, key wanted)
{
    int64_t first = 0; /* if the client has changed the row */

    for (int64_t end = gred_min(from + SEGMENT, count); end > from; end -= KEYS) {
        int64_t at = gred_max(end - KEYS, 0);
        int lane = first_key_lane(keys_at(by, row + at) >= wanted);

        first += (at + lane - first) & -(int64_t)(lane < KEYS);
    }
    return first;
}

GRED_INLINE bool find_in_long_rows(const struct keying *by, const struct cpu_tile *tile,
                                   const struct cpu_extremes *found)
{
    key *bests = found->keys;
    int64_t count = tile->count, head = by->is_flag ? KEYS : gred_min(count, SEGMENT);
    bool are_decided = true;

    for (int64_t lane = 0; lane < tile->lanes; lane++) {
        const key *row = (const key *)tile->data + lane * tile->pitch;
        key best = greatest_lane(greatest_in(by, row, 0, head));
        int64_t segment = 0;

        for (int64_t at = head; at < count && best < by->enough; at += SEGMENT) {
            keys greatest = greatest_in(by, row, at, gred_min(at + SEGMENT, count));

            if (first_key_lane(greatest > best) < KEYS) {
                best = greatest_lane(greatest);
                segment = at;
            }
        }
        best = best < by->enough ? best : by->enough;
        if (!found->earlier || best > bests[lane]) {
            bests[lane] = best;
            if (found->places)
                found->places[lane] =
                    (int32_t)(found->earlier + first_reaching(by, row, segment, count, best));
        }
        are_decided &= bests[lane] == by->enough;
    }
    return are_decided;
}

/* ---- Shorter rows ---- */

/* `to` and `from` may be the same. */
GRED_INLINE void merge_shifted(key *to, const key *from, int64_t shift, int64_t count)
{
    for (int64_t at = 0; at < count; at += KEYS)
        store_keys(to + at, greater_keys(load_keys(from + at), load_keys(from + at + shift)));
}

/* Each place gets the greatest key of the window that begins there, and the windows double. */
GRED_INLINE void find_in_short_rows(const struct keying *by, const struct cpu_tile *tile,
                                    const struct cpu_extremes *found, key *scratch)
{
    int64_t length = tile->count, most = SHORT_ROWS_BYTES / (int64_t)sizeof(key) / length;
    key *own = scratch + KEYS, *windows = own + (most * length & -KEYS) + 3 * KEYS;
    key *bests = found->keys;

    for (int64_t first = 0; first < tile->lanes; first += most) {
        const key *x = (const key *)tile->data + first * length, *latest = own;
        int64_t rows = gred_min(most, tile->lanes - first), count = rows * length;

        for (int64_t at = 0; at < count - KEYS; at += KEYS) {
            fetch((uintptr_t)(x + at), SHORT_ROWS_BYTES);
            store_keys(own + at, keys_at(by, x + at));
        }
        store_keys(own + count - KEYS, keys_at(by, x + count - KEYS));
        for (int64_t width = 1; width < length; width *= 2, latest = windows)
            merge_shifted(windows, latest, gred_min(width, length - width), count);
#pragma GCC unroll 4
        for (int64_t row = 0; row < rows; row++)
            bests[first + row] = latest[row * length];
        for (int64_t row = 0; found->places && row < rows; row++) {
            key best = bests[first + row] < by->enough ? bests[first + row] : by->enough;

            found->places[first + row] = first_key_lane(load_keys(own + row * length) >= best);
        }
    }
}

/* ---- Outer tiles ---- */

/* The last vector of a line, and the last lines of the tile, may overlap those before. */
GRED_INLINE bool sweep_lines(const struct keying *by, const key *x, int64_t pitch, int64_t length,
                             int64_t last_line, key *bests, bool is_fresh)
{
    for (int64_t first = 0; first < last_line + pitch;
         first += SWEEP_LINES * pitch, is_fresh = false) {
        keys undecided = {0};
        const key *lines[SWEEP_LINES];
        bool goes_down = length * (int64_t)sizeof(key) < 2 * CPU_LONG_LINE_BYTES &&
                         first + SWEEP_LINES * pitch <= last_line;
        int64_t ahead = goes_down ? SWEEP_LINES * pitch * (int64_t)sizeof(key) : ALONG_BYTES;

        UNROLL
        for (int i = 0; i < SWEEP_LINES; i++)
            lines[i] = x + gred_min(first + i * pitch, last_line);
        for (int64_t next = 0; next < length; next += KEYS) {
            int64_t at = gred_min(next, length - KEYS);
            keys best = is_fresh ? same_keys(LEAST_KEY) : load_keys(bests + at);

            UNROLL
            for (int i = 0; i < SWEEP_LINES; i++) {
                __builtin_prefetch((const void *)((uintptr_t)(lines[i] + at) + (uintptr_t)ahead));
                best = greater_keys(best, keys_at(by, lines[i] + at));
            }
            store_keys(bests + at, best);
            undecided |= best < by->enough;
        }
        if (first_key_lane(undecided) >= KEYS)
            return true;
    }
    return false;
}

GRED_INLINE bool find_in_columns(const struct keying *by, const struct cpu_tile *tile,
                                 const struct cpu_extremes *found, key *scratch)
{
    int64_t rows = tile->lanes, joined = 1;

    while (tile->pitch == rows && 2 * joined <= tile->count &&
           2 * joined * rows * (int64_t)sizeof(key) <= JOINED_BYTES)
        joined *= 2;

    key *bests = joined > 1 ? scratch : found->keys;
    bool are_decided =
        sweep_lines(by, tile->data, joined * tile->pitch, joined * rows,
                    (tile->count - joined) * tile->pitch, bests, joined > 1 || !found->earlier);

    if (joined == 1)
        return are_decided;
    while ((joined /= 2))
        merge_shifted(bests, bests, joined * rows, joined * rows);
    for (int64_t at = 0; at < rows; at += KEYS) {
        key *to = (key *)found->keys + at;

        store_keys(
            to, greater_keys(load_keys(bests + at), load_keys(found->earlier ? to : bests + at)));
    }
    return are_decided;
}

/* ---- The table ---- */

GRED_INLINE bool find_by(struct keying by, struct cpu_tile tile, struct cpu_extremes found,
                         key *scratch)
{
    if (!tile.is_inner)
        return find_in_columns(&by, &tile, &found, scratch);
    if (tile.count >= KEYS)
        return find_in_long_rows(&by, &tile, &found);
    find_in_short_rows(&by, &tile, &found, scratch);
    return false;
}

static bool find(const struct cpu_keying *given, const struct cpu_tile *tile,
                 const struct cpu_extremes *found, void *scratch)
{
    if (KEY_BITS > 8 && given->infinity)
        return find_by(keying_of(given, true), *tile, *found, scratch);
    return find_by(keying_of(given, false), *tile, *found, scratch);
}

/* These are plain loops that the compiler vectorises. */
static bool decode(const struct cpu_keying *given, const void *found, void *to, int64_t count)
{
    const key *restrict bests = found;
    const key flipped = (key)given->flipped, enough = (key)given->enough;
    const key nan = (key)given->nan, key_of_nan = (key)given->key_of_nan;
    const bool negates = given->negates;
    key has_zero = 0;

    if (given->is_flag) {
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)to)[i] = (bests[i] >= enough) != negates;
    } else if (!given->infinity) {
        for (int64_t i = 0; i < count; i++)
            ((key *)to)[i] = bests[i] ^ flipped;
    } else {
        for (int64_t i = 0; i < count; i++) {
            key ordered = bests[i] ^ flipped;
            key bits = ordered < 0 ? ordered ^ GREATEST_KEY : ordered;

            has_zero |= bests[i] == 0;
            ((key *)to)[i] = bests[i] == key_of_nan ? nan : bits;
        }
    }
    return !has_zero || (key)given->kept >= 0;
}

const struct cpu_extreme_kernels CPU_TABLE(CPU_TABLE(cpu_extremes, KEY_BITS), VARIANT) = {find,
                                                                                          decode};
