#include <math.h>

#include "kernels/cpu/order/order.h"

void cpu_read_q(struct cpu_order *order)
{
    const struct gred_work *work = order->run.work;
    double given[GRED_MAX_QUANTILES] = {0.5};

    order->k = work->k;
    order->ranks.count = -1;
    if (work->dtype[GRED_LEVELS])
        cpu_read_list(&order->run, GRED_LEVELS, 0, work->k, GRED_F64, given);
    for (int i = 0; i < work->k; i++) {
        double q = tame_q(given[i]);
        int at = i;

        for (; at > 0 && order->q[at - 1] > q; at--) {
            order->q[at] = order->q[at - 1];
            order->q_offsets[at] = order->q_offsets[at - 1];
        }
        order->q[at] = q;
        order->q_offsets[at] = gred_locate_on_k_axis(work, i).offset[GRED_OUT];
    }
}

/* Returns its index. A rank that is there already is one of the last two. */
static int add_rank(struct cpu_ranks *to, int64_t rank)
{
    if (!to->wanted || rank > to->ranks[to->wanted - 1])
        to->ranks[to->wanted++] = rank;
    return to->wanted - 1 - (rank < to->ranks[to->wanted - 1]);
}

const struct cpu_ranks *cpu_ranks_for(struct cpu_order *order, int64_t count)
{
    struct cpu_ranks *ranks = &order->ranks;

    if (ranks->count == count)
        return ranks;
    ranks->count = count;
    ranks->wanted = 0;
    for (int i = 0; count && i < order->k; i++) {
        struct quantile_place place =
            place_of_quantile(order->run.params->method, count, order->q[i]);

        place.lower = add_rank(ranks, place.lower);
        place.upper = add_rank(ranks, place.upper);
        ranks->places[i] = place;
    }
    return ranks;
}

struct cpu_neighbours cpu_take_neighbours(struct cpu_order *order, int quantiles)
{
    struct cpu_run *run = &order->run;
    int64_t count = quantiles * run->lanes;
    struct cpu_neighbours neighbours;

    neighbours.lower = cpu_take_words(run, count);
    neighbours.upper = cpu_take_words(run, count);
    neighbours.fractions = cpu_take_bytes(run, count * (int64_t)sizeof(double));
    return neighbours;
}

void cpu_set_neighbours(const struct cpu_order *order, struct cpu_neighbours to, int64_t lane,
                        const struct cpu_ranks *ranks, const int64_t *found)
{
    for (int64_t i = 0, at = lane; i < order->k; i++, at += order->run.lanes) {
        const struct quantile_place *place = &ranks->places[i];

        cpu_put_key(order, to.lower, at, ranks->count ? found[place->lower] : 0);
        cpu_put_key(order, to.upper, at, ranks->count ? found[place->upper] : 0);
        to.fractions[at] = ranks->count ? place->fraction : NAN;
    }
}

/* An i64 that is picked must not go through f64. */
static void write_exactly(const struct cpu_run *run, char *out, const char *keys,
                          const double *fractions)
{
    int dtype = run->work->dtype[GRED_OUT];
    int64_t stride = run->lane_stride[GRED_OUT];

    run->io->store(GRED_I64, keys, dtype, out, stride, run->lanes, false);
    for (int64_t lane = 0; lane < run->lanes; lane++)
        if (isnan(fractions[lane]))
            run->io->store(GRED_F64, fractions + lane, dtype, out + lane * stride, 0, 1, false);
}

void cpu_write_quantiles(struct cpu_order *order, int first, int count, struct cpu_neighbours from)
{
    struct cpu_run *run = &order->run;
    const struct gred_params *params = run->params;
    const int32_t *dtype = run->work->dtype;
    int64_t lanes = run->lanes, stride = run->lane_stride[GRED_OUT];
    char *mark = run->scratch;
    double *values = cpu_take_bytes(run, count * lanes * (int64_t)sizeof *values);
    double *old = cpu_take_bytes(run, lanes * (int64_t)sizeof *old);

    order->keys->interpolate(values, dtype[GRED_X], from.lower, from.upper, from.fractions,
                             count * lanes);
    for (int64_t i = 0; i < count; i++, values += lanes) {
        char *out = run->band[GRED_OUT] + order->group_offset + order->q_offsets[first + i];

        if (dtype[GRED_X] == GRED_I64 && method_picks(params->method) && !params->scaled) {
            write_exactly(run, out, from.lower + i * lanes * order->word,
                          from.fractions + i * lanes);
            continue;
        }
        if (params->beta != 0)
            run->io->load(GRED_F64, old, dtype[GRED_OUT], out, stride, lanes);
        if (params->scaled)
            run->io->scale(params, values, old, lanes);
        run->io->store(GRED_F64, values, dtype[GRED_OUT], out, stride, lanes, params->truncate);
    }
    run->scratch = mark;
    cpu_count_work(order, count * (lanes + 8));
}
