/* One query of a search: from the sums of tiles to candidates, and from the winners to results. */
#include <float.h>

#include "kernels/cpu/pairs/search.h"
#include "kernels/cpu/simd/scalar_bits.h"

/* Far more than the roundings between a sum and its score, or its estimate, can come to. */
#define MARGIN 0x1p-20

static struct cpu_shortlist *shortlist_of(const struct cpu_seeker *seeker)
{
    return (void *)cpu_share_operand(seeker->share, GRED_PER_ROW, seeker->row);
}

/* Candidates hold every kind of score as an f64, which is exact. */
static double score_of(const struct gred_params *params, candidate c)
{
    return f64_of_bits(bits_of_candidate(params, GRED_F64, c));
}

/*
 * The bounds are for sums, which are negated for a distance. For a cosine they are divided by the
 * norm of the row. A bound of NaN lets all pass.
 */
static void set_bar(struct cpu_seeker *seeker, candidate bar)
{
    const struct gred_pass *pass = seeker->share->pass;
    const struct gred_params *params = &pass->work.params;
    double score = params->smallest ? -score_of(params, bar) : score_of(params, bar);

    seeker->bar_row = index_in_row(bar);
    if (params->metric == GRED_METRIC_COSINE) {
        bool is_ratio = score > -1 + MARGIN && seeker->squares > 0 && isfinite(seeker->squares);

        seeker->bound = seeker->later_bound =
            is_ratio ? (score - MARGIN) * sqrt(seeker->squares) : NAN;
    } else if (pass->word > pass->work.size[GRED_OUT]) {
        seeker->bound = seeker->later_bound = score - fabs(score) * MARGIN - FLT_MIN;
    } else {
        seeker->bound = score;
        seeker->later_bound =
            pass->word == 4 ? nextafterf((float)score, INFINITY) : nextafter(score, INFINITY);
    }
}

static void hand_in(struct cpu_seeker *seeker)
{
    set_bar(seeker, cpu_shortlist_add(shortlist_of(seeker), seeker->share->pass->work.k,
                                      seeker->finds, seeker->found));
    seeker->found = 0;
}

void cpu_seeker_begin(struct cpu_seeker *seeker)
{
    seeker->mask = cpu_share_operand(seeker->share, GRED_WHERE, seeker->row);
    hand_in(seeker);
}

static bool is_chosen(const struct cpu_seeker *seeker, int64_t row)
{
    return !seeker->mask ||
           seeker->mask[row * seeker->share->pass->work.dims[GRED_TABLE_DIM].stride[GRED_WHERE]];
}

bool cpu_seeker_wants(const struct cpu_seeker *seeker, struct cpu_quads quads)
{
    for (int64_t row = quads.first; row < quads.first + quads.count; row++)
        for (int part = 0; part < CPU_PARTS; part++)
            if (is_chosen(seeker, row + part * quads.spacing))
                return true;
    return false;
}

static double word_at(const char *words, unsigned place, int word)
{
    return word == 4 ? ((const float *)(const void *)words)[place]
                     : ((const double *)(const void *)words)[place];
}

/* The copies tell the compiler what cannot change in the loop. */
GRED_INLINE void take_finds(struct cpu_seeker *seeker, const struct cpu_scores *given,
                            const uint16_t *places, int count, bool is_cosine, int word)
{
    const struct gred_work *work = &seeker->share->pass->work;
    const struct gred_params order = {.smallest = work->params.smallest};
    const struct cpu_scores scores = *given;
    bool rounds = word == 4 || work->size[GRED_OUT] == 4;
    candidate *finds = seeker->finds;
    int found = seeker->found;

    for (int i = 0; i < count; i++) {
        unsigned place = places[i], part = place % CPU_PARTS;
        int64_t row = scores.quads.first + place / CPU_PARTS + part * scores.quads.spacing;
        double score = word_at(scores.sums, place, word);

        if ((!scores.quads.spacing && part) || !is_chosen(seeker, row))
            continue;
        if (is_cosine)
            score = cosine_of(score, word_at(scores.squares, place, word), seeker->squares);
        finds[found++] =
            match_of(&order, GRED_F64, bits_of_f64(rounds ? (float)score : score), row);
        if (found == CPU_HELD_FINDS) {
            seeker->found = found;
            hand_in(seeker);
            found = 0;
        }
    }
    seeker->found = found;
}

void cpu_seeker_look(struct cpu_seeker *seeker, const struct cpu_pair_kernels *kernels,
                     const struct cpu_scores *scores)
{
    const struct gred_pass *pass = seeker->share->pass;
    const struct gred_params *params = &pass->work.params;
    bool is_cosine = params->metric == GRED_METRIC_COSINE;
    struct cpu_hurdle hurdle = {is_cosine ? scores->inverse_norms : NULL, params->smallest ? -1 : 1,
                                scores->quads.first > seeker->bar_row ? seeker->later_bound
                                                                      : seeker->bound};
    uint16_t places[CPU_SEARCH_LINES];
    int count = kernels->sift(places, scores->sums, CPU_PARTS * scores->quads.count, &hurdle);

    if (count && !is_cosine && pass->word == 4)
        take_finds(seeker, scores, places, count, false, 4);
    else if (count)
        take_finds(seeker, scores, places, count, is_cosine, pass->word);
}

static void write_results(const struct cpu_seeker *seeker, struct cpu_run *run,
                          const candidate *winners)
{
    const struct gred_work *work = &seeker->share->pass->work;
    const int64_t *strides = work->dims[GRED_RANK_DIM].stride;
    double *scores = cpu_take_bytes(run, work->k * (int64_t)sizeof *scores);
    int64_t *indices = cpu_take_bytes(run, work->k * (int64_t)sizeof *indices);

    for (int i = 0; i < work->k; i++) {
        scores[i] = score_of(&work->params, winners[i]);
        indices[i] = reported_index(&work->params, GRED_F64, winners[i]);
    }

    /* The NaN of a place that no row has taken becomes 0 in an integer. */
    run->io->store(GRED_F64, scores, work->dtype[GRED_OUT],
                   cpu_share_operand(seeker->share, GRED_OUT, seeker->row), strides[GRED_OUT],
                   work->k, false);
    if (work->dtype[GRED_INDICES])
        run->io->store(GRED_I64, indices, work->dtype[GRED_INDICES],
                       cpu_share_operand(seeker->share, GRED_INDICES, seeker->row),
                       strides[GRED_INDICES], work->k, false);
}

void cpu_seeker_end(struct cpu_seeker *seeker, struct cpu_run *run)
{
    const struct gred_pass *pass = seeker->share->pass;
    char *mark = run->scratch;
    candidate *winners = cpu_take_bytes(run, cpu_shortlist_bytes(pass->work.k));

    if (seeker->found)
        hand_in(seeker);
    if (cpu_shortlist_close(shortlist_of(seeker), pass->work.k, gred_pass_chunks(pass), winners)) {
        write_results(seeker, run, winners);
        cpu_offer_pause(run, pass->work.k);
    }
    run->scratch = mark;
}
