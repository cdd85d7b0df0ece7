/*
 * The extremes and zeros of a line of finite floats, for simd_answers.c. Each lane notes only the
 * block in which it met its best, and the winning block is searched at the end.
 */
enum { SURVEY_VECTORS = 8, SURVEY_BLOCK = SURVEY_VECTORS * LANES };

/* The search for the greatest. That for the least is the same, with every sign turned. */
struct record {
    real best;
    word block;
};

GRED_INLINE void challenge(struct record *record, real rival, word block, mask tie_last)
{
    mask wins = (rival > record->best) | ((rival == record->best) & tie_last);

    record->block = pick_word(wins, block, record->block);
    record->best = larger(rival, record->best);
}

/* The line is shared memory, and so the record's value may be gone; the place is still in range. */
GRED_INLINE struct cpu_extreme find_holder(enum cpu_source source, const char *line,
                                           const struct record *record, float sign, bool tie_last)
{
    int lane = 0;

    for (int rival = 1; rival < LANES; rival++)
        if (record->best[rival] > record->best[lane] ||
            (record->best[rival] == record->best[lane] &&
             (record->block[rival] > record->block[lane]) == tie_last))
            lane = rival;

    struct cpu_extreme found = {sign * record->best[lane], record->block[lane]};

    for (int i = 0; i < SURVEY_VECTORS; i++) {
        int64_t at = found.at + (tie_last ? SURVEY_VECTORS - 1 - i : i) * LANES;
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

/* `count` is a multiple of SURVEY_BLOCK, and not 0. */
GRED_INLINE void survey_blocks(enum cpu_source source, const char *line, int64_t count,
                               bool tie_last, struct cpu_survey *out)
{
    struct record least = {-infinity(), splat_word(0)}, greatest = least;
    word zeros = splat_word(0), block = splat_word(0);

    for (int64_t at = 0; at < count; at += SURVEY_BLOCK, block += SURVEY_BLOCK) {
        real low = load_vector(source, line + at * size_of(source)), high = low;

        zeros -= low == splat(0);
        UNROLL
        for (int i = 1; i < SURVEY_VECTORS; i++) {
            real x = load_vector(source, line + (at + i * LANES) * size_of(source));

            low = smaller(low, x);
            high = larger(high, x);
            zeros -= x == splat(0);
        }
        challenge(&least, -low, block, everywhere(tie_last));
        challenge(&greatest, high, block, everywhere(tie_last));
    }
    out->least = find_holder(source, line, &least, -1, tie_last);
    out->greatest = find_holder(source, line, &greatest, 1, tie_last);
    for (int lane = 0; lane < LANES; lane++)
        out->zeros += zeros[lane];
}

static void survey(int dtype, const char *line, int64_t count, bool tie_last,
                   struct cpu_survey *out)
{
    int64_t whole = count & -SURVEY_BLOCK, size = dtype == GRED_F32 ? 4 : 2;
    float rest[SURVEY_BLOCK];

    *out = (struct cpu_survey){.least.value = INFINITY, .greatest.value = -INFINITY};
    if (whole && dtype == GRED_F32)
        survey_blocks(CPU_WORDS, line, whole, tie_last, out);
    else if (whole && dtype == GRED_F16)
        survey_blocks(CPU_F16, line, whole, tie_last, out);
    else if (whole)
        survey_blocks(CPU_BF16, line, whole, tie_last, out);
    if (whole == count)
        return;

    CPU_TABLE(cpu_edges, VARIANT)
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
