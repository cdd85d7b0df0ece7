/*
 * The kernels of the two summary folds, for the instruction set VARIANT. They run the kernels of
 * their parts one after another, each on its own fields of a panel, while the elements stay in the
 * cache. Their `finish` writes the members of a gred_summary as fields. Their `fold` needs scratch
 * for a copy of a vector of lines, or of a tile of words.
 */
#include "kernels/cpu/simd/min_max.h"
#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/reading.h"
#include "lib/util.h"

/* After the lanes, which the arithmetic is written on. */
#include "all_operators.h"

extern const struct cpu_word_kernels CPU_TABLE(cpu_words64, VARIANT);

#define PART(name) (CPU_TABLE(cpu_words64, VARIANT).folds[GRED_FOLD_##name])

GRED_INLINE struct cpu_panel part_of(struct cpu_panel panel, int field, int64_t lane)
{
    return (struct cpu_panel){panel.data + field * panel.pitch + lane * sizeof(scalar),
                              panel.pitch};
}

GRED_INLINE void clear_fields(struct cpu_panel panel, int first, int count, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES)
        put_state(part_of(panel, first, 0), lane, state_of(splat(0)), count);
}

/* ---- Tiles of words ---- */

GRED_INLINE real words_at(const struct cpu_tile *tile, int64_t line, int64_t at)
{
    const scalar *from = word_in(tile, line, at);

    return at + LANES <= line_length(tile) ? load(from) : load_first(from, line_length(tile) - at);
}

static bool is_all_finite(const struct cpu_tile *tile)
{
    mask finite = everywhere(true);

    for (int64_t line = 0; line < line_count(tile); line++)
        for (int64_t at = 0; at < line_length(tile); at += LANES)
            finite &= is_finite(words_at(tile, line, at));
    return !any_lane(~finite);
}

/* A dense tile of words of the same shape, taken from `scratch`. */
static struct cpu_tile take_dense_tile(const struct cpu_tile *tile, char **scratch)
{
    struct cpu_tile dense = *tile;

    dense.data = *scratch;
    dense.pitch = line_length(tile);
    dense.source = CPU_WORDS;
    dense.uncached = false;
    dense.lead = 0;
    dense.ahead.item = 0;
    *scratch += gred_round_up(tile->lanes * tile->count * (int64_t)sizeof(scalar), 64) + CPU_SLACK;
    return dense;
}

/* Copies what the part at `field` should see. For a count, each element that counts becomes 0. */
static void mask_for(int field, const struct cpu_tile *tile, const struct cpu_tile *dense)
{
    for (int64_t line = 0; line < line_count(tile); line++) {
        for (int64_t at = 0; at < line_length(tile); at += LANES) {
            real x = words_at(tile, line, at);
            mask counted = field == SUMMARY_NANS ? is_nan(x) : magnitude(x) == infinity();

            store(word_in(dense, line, at),
                  field == SUMMARY_MOMENTS ? finite_or_nan(x) : pick(counted, splat(0), splat(1)));
        }
    }
}

/* Runs a part's kernel. `choice` may be NULL. */
static void fold_part(const struct cpu_fold_kernels *part, params p, const struct cpu_tile *tile,
                      const struct cpu_choice *choice, struct cpu_panel out, char *scratch)
{
    if (choice)
        part->fold_chosen(p, tile, choice, out, scratch);
    else
        part->fold[CPU_WORDS](p, tile, out, scratch);
}

static void fold_words(params p, const struct cpu_tile *given, const struct cpu_choice *choice,
                       struct cpu_panel out, char *scratch, bool wide)
{
    static const struct gred_params of_zeros = {.step = GRED_STEP_ALL};
    struct gred_params down = params_for_part(p, SUMMARY_LEAST),
                       up = params_for_part(p, SUMMARY_GREATEST);
    struct cpu_tile tile = *given;
    int64_t rows = cpu_rows_of(given, choice);
    bool all_finite = is_all_finite(given);

    tile.ahead.item = 0;
    fold_part(PART(nonzero), &of_zeros, &tile, choice, part_of(out, SUMMARY_ZEROS, 0), scratch);
    if (all_finite) {
        clear_fields(out, SUMMARY_NANS, 2, rows);
    } else {
        tile = take_dense_tile(given, &scratch);
        for (int field = SUMMARY_NANS; field <= SUMMARY_INFINITIES; field++) {
            mask_for(field, given, &tile);
            fold_part(PART(nonzero), &of_zeros, &tile, choice, part_of(out, field, 0), scratch);
        }
        mask_for(SUMMARY_MOMENTS, given, &tile);
    }
    fold_part(PART(extremum), &down, &tile, choice, part_of(out, SUMMARY_LEAST, 0), scratch);
    fold_part(PART(extremum), &up, &tile, choice, part_of(out, SUMMARY_GREATEST, 0), scratch);

    tile.ahead = given->ahead;
    if (all_finite && !wide) {
        fold_part(PART(moments), p, &tile, choice, out, scratch);
        clear_fields(out, MOMENT_EXPONENT, 1, rows);
        return;
    }

    /* Only wide_moments can omit. Its state is that of moments, scaled by a power of two. */
    fold_part(PART(wide_moments), p, &tile, choice, out, scratch);
    for (int64_t lane = 0; !wide && lane < rows; lane += LANES)
        put_state(out, lane,
                  moments_in_units_of(get_state(out, lane, wide_moments_fields), splat(0)),
                  wide_moments_fields);
}

static void summary_fold_chosen(params p, const struct cpu_tile *tile,
                                const struct cpu_choice *choice, struct cpu_panel out,
                                char *scratch)
{
    fold_words(p, tile, choice, out, scratch, false);
}

static void wide_summary_fold_chosen(params p, const struct cpu_tile *tile,
                                     const struct cpu_choice *choice, struct cpu_panel out,
                                     char *scratch)
{
    fold_words(p, tile, choice, out, scratch, true);
}

static void summary_fold_words(params p, const struct cpu_tile *tile, struct cpu_panel out,
                               char *scratch)
{
    summary_fold_chosen(p, tile, NULL, out, scratch);
}

static void wide_summary_fold_words(params p, const struct cpu_tile *tile, struct cpu_panel out,
                                    char *scratch)
{
    wide_summary_fold_chosen(p, tile, NULL, out, scratch);
}

/* ---- Long rows of narrow floats, where they lie ---- */

static int dtype_of(enum cpu_source source)
{
    return source == CPU_F32 ? GRED_F32 : source == CPU_F16 ? GRED_F16 : GRED_BF16;
}

static void fold_widened(params p, const struct cpu_tile *tile, struct cpu_panel out, char *scratch)
{
    struct cpu_tile dense = take_dense_tile(tile, &scratch);
    int64_t size = size_of(tile->source);

    for (int64_t line = 0; line < tile->lanes; line++)
        CPU_TABLE(cpu_io, VARIANT)
            .load(GRED_F64, (scalar *)dense.data + line * dense.pitch, dtype_of(tile->source),
                  (const char *)tile->data + line * tile->pitch * size, size, tile->count);
    summary_fold_words(p, &dense, out, scratch);
}

/*
 * Folds up to a vector of rows. The moments show whether all elements are finite, and if so the
 * other parts take a quicker way.
 */
static void fold_few_rows(params p, const struct cpu_tile *tile, struct cpu_panel out,
                          char *scratch)
{
    struct gred_params down = params_for_part(p, SUMMARY_LEAST),
                       up = params_for_part(p, SUMMARY_GREATEST);
    real least = splat(0), greatest = splat(0);
    word least_index = splat_word(0), greatest_index = splat_word(0), zeros = splat_word(0);

    PART(moments)->fold[tile->source](p, tile, out, scratch);
    if (any_lane(~is_finite(load(part_of(out, MOMENT_SQUARES, 0).data)) &
                 first_lanes(tile->lanes))) {
        fold_widened(p, tile, out, scratch);
        return;
    }
    for (int64_t row = 0; row < tile->lanes; row++) {
        const char *line = (const char *)tile->data + row * tile->pitch * size_of(tile->source);
        int64_t index = tile->index + row * tile->lane_weight;
        struct cpu_min_max found;

        cpu_find_min_max(dtype_of(tile->source), line, tile->count, p->tie_last, &found);
        least[row] = found.least.value;
        greatest[row] = found.greatest.value;
        least_index[row] = index + found.least.at * tile->weight;
        greatest_index[row] = index + found.greatest.at * tile->weight;
        zeros[row] = found.zeros;
    }
    clear_fields(out, MOMENT_EXPONENT, 1, 1);
    put_state(part_of(out, SUMMARY_LEAST, 0), 0, extremum_enter(&down, least, least_index),
              extremum_fields);
    put_state(part_of(out, SUMMARY_GREATEST, 0), 0, extremum_enter(&up, greatest, greatest_index),
              extremum_fields);
    put_state(part_of(out, SUMMARY_ZEROS, 0), 0, state_of(real_of(zeros)), SUMMARY_COUNTS);
}

static void summary_fold_narrow(params p, const struct cpu_tile *tile, struct cpu_panel out,
                                char *scratch)
{
    int64_t size = size_of(tile->source), pitch = tile->pitch * size;

    for (int64_t row = 0; row < tile->lanes; row += LANES) {
        struct cpu_tile few = *tile;

        few.data = (char *)tile->data + row * pitch;
        few.lanes = gred_min(tile->lanes - row, LANES);
        few.index += row * tile->lane_weight;
        few.uncached = false;
        few.lead = 0;
        if (tile->lanes > LANES || tile->uncached)
            few.ahead = (struct cpu_prefetch){(uintptr_t)few.data + (uintptr_t)(LANES * pitch),
                                              LANES * pitch / CPU_PREFETCH_LINES, size};
        fold_few_rows(p, &few, part_of(out, 0, row), scratch);
    }
}

/* ---- States ---- */

GRED_INLINE summary_state get_summary(struct cpu_panel panel, int64_t lane)
{
    return (summary_state){get_state(panel, lane, wide_moments_fields),
                           get_state(part_of(panel, SUMMARY_LEAST, 0), lane, extremum_fields),
                           get_state(part_of(panel, SUMMARY_GREATEST, 0), lane, extremum_fields),
                           get_state(part_of(panel, SUMMARY_ZEROS, 0), lane, SUMMARY_COUNTS)};
}

static void summary_clear(struct cpu_panel states, int64_t lanes)
{
    clear_fields(states, SUMMARY_MOMENTS, wide_moments_fields, lanes);
    PART(extremum)->clear(part_of(states, SUMMARY_LEAST, 0), lanes);
    PART(extremum)->clear(part_of(states, SUMMARY_GREATEST, 0), lanes);
    clear_fields(states, SUMMARY_ZEROS, SUMMARY_COUNTS, lanes);
}

static void wide_summary_clear(struct cpu_panel states, int64_t lanes)
{
    summary_clear(states, lanes);
    PART(wide_moments)->clear(states, lanes);
}

static void merge_all_but_moments(params p, struct cpu_panel into, struct cpu_panel later,
                                  int64_t lanes)
{
    for (int field = SUMMARY_LEAST; field < SUMMARY_ZEROS; field += extremum_fields)
        PART(extremum)->merge(p, part_of(into, field, 0), part_of(later, field, 0), lanes);
    for (int field = SUMMARY_ZEROS; field < SUMMARY_FIELDS; field++)
        PART(int_sum)->merge(p, part_of(into, field, 0), part_of(later, field, 0), lanes);
}

static void summary_merge(params p, struct cpu_panel into, struct cpu_panel later, int64_t lanes)
{
    PART(moments)->merge(p, into, later, lanes);
    merge_all_but_moments(p, into, later, lanes);
}

static void wide_summary_merge(params p, struct cpu_panel into, struct cpu_panel later,
                               int64_t lanes)
{
    PART(wide_moments)->merge(p, into, later, lanes);
    merge_all_but_moments(p, into, later, lanes);
}

static void summary_canonicalize_nans(struct cpu_panel states, int64_t lanes)
{
    PART(wide_moments)->canonicalize_nans(states, lanes);
}

static void summary_finish_kernel(params p, struct cpu_panel states, struct cpu_panel out,
                                  int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        summary_result r = summary_finish(p, get_summary(states, lane));

        for (int member = 0; member < RECORD_WORDS; member++)
            store(part_of(out, member, lane).data, r.member[member]);
    }
}

const struct cpu_fold_kernels CPU_FOLD_TABLE(summary) = {
    .fold = {[CPU_WORDS] = summary_fold_words,
             [CPU_F16] = FLOAT_SOURCES >> CPU_F16 & 1 ? summary_fold_narrow : NULL,
             [CPU_BF16] = FLOAT_SOURCES >> CPU_BF16 & 1 ? summary_fold_narrow : NULL,
             [CPU_F32] = FLOAT_SOURCES >> CPU_F32 & 1 ? summary_fold_narrow : NULL},
    .fold_chosen = summary_fold_chosen,
    .clear = summary_clear,
    .merge = summary_merge,
    .canonicalize_nans = summary_canonicalize_nans,
    .finish = summary_finish_kernel,
};

const struct cpu_fold_kernels CPU_FOLD_TABLE(wide_summary) = {
    .fold = {[CPU_WORDS] = wide_summary_fold_words},
    .fold_chosen = wide_summary_fold_chosen,
    .clear = wide_summary_clear,
    .merge = wide_summary_merge,
    .canonicalize_nans = summary_canonicalize_nans,
    .finish = summary_finish_kernel,
};
