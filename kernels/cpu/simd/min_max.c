/*
 * Each lane notes only the block in which it met its best value, and the winning block is searched
 * at the end. The words have 32 bits.
 */
#include "kernels/cpu/simd/min_max.h"

#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/reading.h"

enum { SCAN_VECTORS = 8, SCAN_BLOCK = SCAN_VECTORS * LANES };

/* The search for the least value is the same, with every sign reversed. */
struct running_max {
    real best;
    word block;
};

GRED_INLINE void update_max(struct running_max *running, real value, word block, mask tie_last)
{
    mask wins = (value > running->best) | ((value == running->best) & tie_last);

    running->block = pick_word(wins, block, running->block);
    running->best = larger(value, running->best);
}

/*
 * A client may change the line meanwhile, so the value may be gone. The place is then still in
 * range.
 */
GRED_INLINE struct cpu_extreme locate_max(enum cpu_source source, const char *line,
                                          const struct running_max *running, float sign,
                                          bool tie_last)
{
    int lane = 0;

    for (int other = 1; other < LANES; other++)
        if (running->best[other] > running->best[lane] ||
            (running->best[other] == running->best[lane] &&
             (running->block[other] > running->block[lane]) == tie_last))
            lane = other;

    struct cpu_extreme found = {sign * running->best[lane], running->block[lane]};

    for (int i = 0; i < SCAN_VECTORS; i++) {
        int64_t at = found.at + (tie_last ? SCAN_VECTORS - 1 - i : i) * LANES;
        real x = load_vector(source, line + at * size_of(source));
        mask equal = x == splat((float)found.value);

        if (any_lane(equal)) {
            lane =
                tie_last ? 31 - __builtin_clz(lane_bits(equal)) : __builtin_ctz(lane_bits(equal));
            return (struct cpu_extreme){x[lane], at + lane};
        }
    }
    return found;
}

/* `count` is a multiple of SCAN_BLOCK, and not 0. */
GRED_INLINE void scan_blocks(enum cpu_source source, const char *line, int64_t count, bool tie_last,
                             struct cpu_min_max *out)
{
    struct running_max least = {-infinity(), splat_word(0)}, greatest = least;
    word zeros = splat_word(0), block = splat_word(0);

    for (int64_t at = 0; at < count; at += SCAN_BLOCK, block += SCAN_BLOCK) {
        real low = load_vector(source, line + at * size_of(source)), high = low;

        zeros -= low == splat(0);
        UNROLL
        for (int i = 1; i < SCAN_VECTORS; i++) {
            real x = load_vector(source, line + (at + i * LANES) * size_of(source));

            low = smaller(low, x);
            high = larger(high, x);
            zeros -= x == splat(0);
        }
        update_max(&least, -low, block, everywhere(tie_last));
        update_max(&greatest, high, block, everywhere(tie_last));
    }
    out->least = locate_max(source, line, &least, -1, tie_last);
    out->greatest = locate_max(source, line, &greatest, 1, tie_last);
    for (int lane = 0; lane < LANES; lane++)
        out->zeros += zeros[lane];
}

void cpu_find_min_max(int dtype, const char *line, int64_t count, bool tie_last,
                      struct cpu_min_max *out)
{
    int64_t whole = count & -SCAN_BLOCK, size = dtype == GRED_F32 ? 4 : 2;
    float rest[SCAN_BLOCK];

    *out = (struct cpu_min_max){.least.value = INFINITY, .greatest.value = -INFINITY};
    if (whole && dtype == GRED_F32)
        scan_blocks(CPU_WORDS, line, whole, tie_last, out);
    else if (whole && dtype == GRED_F16)
        scan_blocks(CPU_F16, line, whole, tie_last, out);
    else if (whole)
        scan_blocks(CPU_BF16, line, whole, tie_last, out);
    if (whole == count)
        return;

    CPU_TABLE(cpu_io, VARIANT)
        .load(GRED_F32, rest, dtype, line + whole * size, size, count - whole);
    for (int64_t at = whole; at < count; at++) {
        double x = rest[at - whole];

        if (x < out->least.value || (tie_last && x == out->least.value))
            out->least = (struct cpu_extreme){x, at};
        if (x > out->greatest.value || (tie_last && x == out->greatest.value))
            out->greatest = (struct cpu_extreme){x, at};
        out->zeros += x == 0;
    }
}
