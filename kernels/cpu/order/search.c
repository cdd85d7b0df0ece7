/*
 * Finds the keys at some ranks of a row that is too long to hold.
 *
 * A small sample suggests a *window* of keys round each quantile. A *sweep* reads the whole row,
 * and counts the keys below each window and at its two ends. Those inside are tallied in bins or,
 * if they are known to be few, collected. That narrows each rank to one key or to one bin, and the
 * bins are the windows of the next sweep. Two sweeps are the rule. If the sample misleads, a rank
 * is found in a gap between windows, which costs more sweeps and never a wrong result.
 *
 * The client may rewrite the input at any time. The counts of one sweep still agree with each
 * other, since it reads each element once. A rank that is no longer in its window is given up. So
 * each sweep after the first leaves a rank at most a sixteenth of its range.
 */
#include <math.h>

#include "kernels/cpu/order/order.h"

#define LEAST_BINS_PER_WINDOW 16
#define MOST_BINS 16384
#define MOST_COLLECTED (1 << 18)
#define MOST_COLLECTED_BYTES (2 * GRED_MIB) /* in a band */

/* The sample is made of short runs, and a window reaches this many standard deviations each way. */
#define MOST_SAMPLED 16384
#define SAMPLED_RUN 4
#define MARGIN 4.5

/* The keys of a row that are swept at once. With many windows, each needs a fair share of them. */
#define BLOCK_KEYS 4096
#define MOST_BLOCK_KEYS 131072 /* in a band */

/* A sweep counts in 32 bits before it adds to the search. */
#define MOST_SWEPT (INT64_C(1) << 31)

struct window {
    struct cpu_key_range range;
    bool collects;
    int shift;
    int64_t first, room; /* of its bins, or of its collected keys */

    /* What the sweep finds. The counts are of the whole row. */
    struct cpu_sifted counts;
    int64_t inside;
    struct cpu_key_range extremes; /* of those inside */
};

/* What is known of the key at a rank. It is found once the range has only one. */
struct target {
    struct cpu_key_range range;
    int64_t count; /* of the row's keys in that range */
};

/* Its arrays follow it. Several threads may sweep at once, but only one does anything else. */
struct search {
    int64_t absent, tops; /* which the first sweep counts */
    int sweeps, window_count;
};

struct sizes {
    int64_t ranks, bins, collected;
};

/* A search, and where its arrays lie. */
struct view {
    struct search *search;
    struct window *windows;
    struct target *targets;
    int64_t *bins;
    char *collected;
};

struct band {
    struct cpu_order *order;
    struct sizes sizes;
    char *memory;
    int64_t stride;
    bool is_shared;
};

static struct sizes sizes_for(const struct gred_pass *pass, int64_t length, int64_t lanes)
{
    int64_t ranks = 2 * (int64_t)pass->work.k;
    int64_t most = gred_min(MOST_COLLECTED, MOST_COLLECTED_BYTES / pass->word / lanes);

    return (struct sizes){ranks, gred_clamp(length / 256, LEAST_BINS_PER_WINDOW * ranks, MOST_BINS),
                          gred_clamp(length * pass->work.size[GRED_X] / pass->word / 32, 4, most)};
}

int64_t cpu_search_bytes(const struct gred_pass *pass, int64_t length, int64_t lanes)
{
    struct sizes sizes = sizes_for(pass, length, lanes);
    int64_t per_rank = sizeof(struct window) + sizeof(struct target);

    return gred_round_up((int64_t)sizeof(struct search) + sizes.ranks * per_rank +
                             sizes.bins * (int64_t)sizeof(int64_t) + sizes.collected * pass->word +
                             CPU_SLACK,
                         64);
}

static struct view view_of(const struct band *band, int64_t lane)
{
    struct view view = {.search = (void *)(band->memory + lane * band->stride)};

    view.windows = (void *)(view.search + 1);
    view.targets = (void *)(view.windows + band->sizes.ranks);
    view.bins = (void *)(view.targets + band->sizes.ranks);
    view.collected = (void *)(view.bins + band->sizes.bins);
    return view;
}

static uint64_t width_of(struct cpu_key_range range)
{
    return (uint64_t)range.high - (uint64_t)range.low;
}

static struct cpu_key_range all_keys(const struct cpu_order *order)
{
    return (struct cpu_key_range){-order->keys->top_key - 1, order->keys->top_key};
}

/* ---- Windows ---- */

/* `count` is the number of keys in the range. Only the first sweep must do without it. */
static void add_window(const struct band *band, struct view view, struct cpu_key_range range,
                       int64_t count, int64_t *collected)
{
    struct window *window = &view.windows[view.search->window_count++];

    *window = (struct window){.range = range, .extremes = {range.high, range.low}};
    if (count > band->sizes.collected - *collected)
        return;
    window->collects = true;
    window->first = *collected;
    window->room = count;
    *collected += count;
}

static void share_out_bins(const struct band *band, struct view view)
{
    struct window *end = view.windows + view.search->window_count;
    int64_t tallied = 0, used = 0;

    for (const struct window *window = view.windows; window < end; window++)
        tallied += !window->collects;

    uint64_t share = (uint64_t)(band->sizes.bins / gred_max(tallied, 1));

    for (struct window *window = view.windows; window < end; window++) {
        if (window->collects)
            continue;
        while (width_of(window->range) >> window->shift >= share)
            window->shift++;
        window->first = used;
        window->room = (int64_t)(width_of(window->range) >> window->shift) + 1;
        used += window->room;
    }
    memset(view.bins, 0, (size_t)used * sizeof *view.bins);
}

/* ---- The sample ---- */

/* Takes a run at an irregular place in each of some equal parts, lest the data have their period.
 */
static struct cpu_tile read_sample(struct cpu_order *order)
{
    int64_t run = gred_min(SAMPLED_RUN, order->length);
    int64_t runs = gred_clamp(order->length / 128, run, MOST_SAMPLED) / run;
    int64_t part = order->length / runs, absent[CPU_SEARCH_LANES] = {0};
    struct cpu_tile sample = cpu_take_keys(order, runs * run + CPU_MOST_LANES, true);
    struct cpu_tile piece = sample;
    uint64_t random = 0;

    sample.count = runs * run;
    piece.count = run;
    for (int64_t i = 0; i < runs; i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        piece.data = (char *)sample.data + i * run * order->word;
        cpu_read_keys(order, order->first + i * part + (int64_t)(random >> 24) % (part - run + 1),
                      &piece, absent);
        cpu_count_work(order, 256); /* it missed the caches */
    }
    return sample;
}

static void start_search(const struct band *band, struct view view, void *sample, void *spare,
                         int64_t sampled)
{
    const struct cpu_order *order = band->order;
    struct cpu_survey survey = order->keys->survey(sample, sampled);
    int64_t count = sampled - survey.tops, ends[CPU_MOST_RANKS] = {0}, ranks[CPU_MOST_RANKS];
    int64_t found[CPU_MOST_RANKS], reached = -1, collected = 0;

    /* The ends of the windows, as ranks in the sample. -1 and `count` are beyond all keys. */
    for (int i = 0; i < 2 * order->k; i++) {
        double q = order->q[i / 2], margin = MARGIN * sqrt((double)count * q * (1 - q)) + 4;

        reached =
            gred_clamp((int64_t)((double)count * q + (i % 2 ? margin : -margin)), reached, count);
        ends[i] = reached;
        ranks[i] = gred_clamp(reached, 0, sampled - 1);
    }
    order->keys->select(sample, spare, sampled, survey.range, ranks, found, 2 * order->k);

    *view.search = (struct search){0};
    for (int i = 0; i < 2 * order->k; i += 2) {
        struct cpu_key_range range = all_keys(order);
        int before = view.search->window_count - 1;

        range.low = ends[i] < 0 ? range.low : found[i];
        range.high = ends[i + 1] == count ? range.high : found[i + 1];
        if (before >= 0 && range.high <= view.windows[before].range.high)
            continue;
        if (before >= 0)
            range.low = gred_max(range.low, view.windows[before].range.high + 1);
        add_window(band, view, range, INT64_MAX, &collected);
    }
    share_out_bins(band, view);
}

static void start_searches(const struct band *band)
{
    struct cpu_order *order = band->order;
    char *mark = order->run.scratch;
    struct cpu_tile sample = read_sample(order);
    void *spare = cpu_take_words(&order->run, sample.count);

    for (int64_t lane = 0; lane < sample.lanes; lane++) {
        start_search(band, view_of(band, lane),
                     (char *)sample.data + lane * sample.pitch * order->word, spare, sample.count);
        cpu_count_work(order, sample.count);
    }
    order->run.scratch = mark;
}

/* ---- Sweeps ---- */

/* What one thread has found in one row. */
struct sweep {
    const struct band *band;
    struct view view;
    int64_t tops;
    struct finding {
        struct cpu_sifted counts;
        int64_t tallied;
        struct cpu_key_range extremes;
    } * findings;
    uint32_t *bins;
    void *inside;
};

/* Returns the sum as it was. The threads of other slices may add to it too. */
static int64_t add(const struct band *band, int64_t *sum, int64_t more)
{
    if (band->is_shared)
        return __atomic_fetch_add(sum, more, __ATOMIC_RELAXED);
    *sum += more;
    return *sum - more;
}

static void extend(int64_t *end, int64_t key, bool upwards)
{
    int64_t seen = __atomic_load_n(end, __ATOMIC_RELAXED);

    while ((upwards ? key > seen : key < seen) &&
           !__atomic_compare_exchange_n(end, &seen, key, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

static void sift_into(struct sweep *sweep, int number, const void *keys, int64_t count)
{
    const struct cpu_order *order = sweep->band->order;
    struct window *window = &sweep->view.windows[number];
    struct finding *finding = &sweep->findings[number];
    int64_t inside = order->keys->sift(sweep->inside, keys, count, window->range, &finding->counts);

    if (inside && window->collects) {
        int64_t at = add(sweep->band, &window->inside, inside);

        if (at + inside <= window->room)
            memcpy(sweep->view.collected + (window->first + at) * order->word, sweep->inside,
                   (size_t)(inside * order->word));
    } else if (inside) {
        struct cpu_key_range range = order->keys->survey(sweep->inside, inside).range;
        uint32_t *bins = sweep->bins + window->first;
        uint64_t bin = width_of((struct cpu_key_range){window->range.low, range.low});

        finding->tallied += inside;
        finding->extremes.low = gred_min(finding->extremes.low, range.low);
        finding->extremes.high = gred_max(finding->extremes.high, range.high);
        /* Raising the same count again and again is slow, and sorted data would do that. */
        if (bin >> window->shift == (bin + width_of(range)) >> window->shift)
            bins[bin >> window->shift] += (uint32_t)inside;
        else
            order->keys->tally(bins, sweep->inside, inside, window->range.low, window->shift);
    }
}

/* Splits keys among the windows [first, end). `below` keys of the block went to earlier ones. */
static void distribute(struct sweep *sweep, int first, int end, char *keys, char *spare,
                       int64_t count, int64_t below)
{
    const struct cpu_order *order = sweep->band->order;

    if (end - first == 1) {
        struct cpu_sifted *counts = &sweep->findings[first].counts;

        counts->below += below;
        counts->up_to_low += below;
        counts->up_to_high += below;
        if (count)
            sift_into(sweep, first, keys, count);
        return;
    }

    int middle = (first + end) / 2;
    int64_t lows =
        order->keys->split(spare, keys, count, sweep->view.windows[middle - 1].range.high);

    distribute(sweep, first, middle, spare, keys, lows, below);
    distribute(sweep, middle, end, spare + lows * order->word, keys + lows * order->word,
               count - lows, below + lows);
}

static struct sweep start_sweep(const struct band *band, int64_t lane, void *inside)
{
    struct cpu_run *run = &band->order->run;
    struct sweep sweep = {.band = band, .view = view_of(band, lane), .inside = inside};

    sweep.findings = cpu_take_bytes(run, band->sizes.ranks * (int64_t)sizeof *sweep.findings);
    sweep.bins = cpu_take_bytes(run, band->sizes.bins * (int64_t)sizeof *sweep.bins);
    for (int i = 0; i < sweep.view.search->window_count; i++) {
        const struct window *window = &sweep.view.windows[i];

        sweep.findings[i] = (struct finding){.extremes = {window->range.high, window->range.low}};
        if (!window->collects)
            memset(sweep.bins + window->first, 0, (size_t)window->room * sizeof *sweep.bins);
    }
    return sweep;
}

static void end_sweep(const struct sweep *sweep, int64_t absent)
{
    const struct band *band = sweep->band;
    struct search *search = sweep->view.search;

    if (!search->sweeps) {
        add(band, &search->absent, absent);
        add(band, &search->tops, sweep->tops);
    }
    for (int i = 0; i < search->window_count; i++) {
        struct window *window = &sweep->view.windows[i];
        const struct finding *finding = &sweep->findings[i];

        add(band, &window->counts.below, finding->counts.below);
        add(band, &window->counts.up_to_low, finding->counts.up_to_low);
        add(band, &window->counts.up_to_high, finding->counts.up_to_high);
        if (!finding->tallied)
            continue;
        add(band, &window->inside, finding->tallied);
        extend(&window->extremes.low, finding->extremes.low, false);
        extend(&window->extremes.high, finding->extremes.high, true);
        for (int64_t bin = window->first; bin < window->first + window->room; bin++)
            if (sweep->bins[bin])
                add(band, &sweep->view.bins[bin], sweep->bins[bin]);
    }
}

/* The most windows that a row of the band has. It is 0 once all have their results. */
static int most_windows(const struct band *band)
{
    int64_t most = 0;

    for (int64_t lane = 0; lane < band->order->run.lanes; lane++)
        most = gred_max(most, view_of(band, lane).search->window_count);
    return (int)most;
}

static void sweep_range(const struct band *band, int64_t first, int64_t end)
{
    struct cpu_order *order = band->order;
    struct cpu_run *run = &order->run;
    char *mark = run->scratch;
    int64_t block = gred_min(BLOCK_KEYS * (most_windows(band) > 8 ? 4 : 1),
                             gred_pow2_floor(MOST_BLOCK_KEYS / run->lanes));
    struct cpu_tile tile = cpu_take_keys(order, block, true);
    char *spare = cpu_take_words(run, block), *inside = cpu_take_words(run, block);
    int64_t absent[CPU_SEARCH_LANES] = {0};
    struct sweep sweeps[CPU_SEARCH_LANES];

    for (int64_t lane = 0; lane < tile.lanes; lane++)
        sweeps[lane] = start_sweep(band, lane, inside);
    for (; first < end && !run->is_abandoned; first += block) {
        tile.count = gred_min(block, end - first);
        cpu_read_keys(order, order->first + first, &tile, absent);
        for (struct sweep *sweep = sweeps; sweep < sweeps + tile.lanes; sweep++) {
            char *keys = (char *)tile.data + (sweep - sweeps) * tile.pitch * order->word;
            const struct search *search = sweep->view.search;

            if (!search->sweeps)
                sweep->tops += order->keys->survey(keys, tile.count).tops;
            if (search->window_count)
                distribute(sweep, 0, search->window_count, keys, spare, tile.count, 0);
            cpu_count_work(order, tile.count);
        }
    }
    for (int64_t lane = 0; lane < tile.lanes; lane++)
        end_sweep(&sweeps[lane], absent[lane]);
    run->scratch = mark;
}

/* ---- What a sweep has shown ---- */

static struct target exactly(int64_t key)
{
    return (struct target){{key, key}, 0};
}

/* `rank` counts among the keys inside the window. */
static struct target find_bin(struct view view, const struct window *window, int64_t rank)
{
    const int64_t *bins = view.bins + window->first;
    int64_t bin = 0;

    for (; bin + 1 < window->room && rank >= bins[bin]; bin++)
        rank -= bins[bin];

    int64_t low = (int64_t)((uint64_t)window->range.low + ((uint64_t)bin << window->shift));
    uint64_t left = width_of((struct cpu_key_range){low, window->extremes.high});
    uint64_t width = (UINT64_C(1) << window->shift) - 1;

    return (struct target){
        {gred_max(low, window->extremes.low), low + (int64_t)(width < left ? width : left)},
        bins[bin]};
}

/* Narrows those of the targets from `first` on that are inside a window. Returns the next one. */
static int narrow_inside(const struct band *band, struct view view, const struct window *window,
                         const struct cpu_ranks *ranks, int first, void *spare)
{
    struct cpu_order *order = band->order;
    int64_t within[CPU_MOST_RANKS], found[CPU_MOST_RANKS];
    int count = 0;

    for (int i = first;
         i < ranks->wanted && ranks->ranks[i] < window->counts.up_to_low + window->inside; i++)
        within[count++] = ranks->ranks[i] - window->counts.up_to_low;

    bool has_keys = window->collects && window->inside <= window->room;

    if (has_keys)
        order->keys->select(view.collected + window->first * order->word, spare, window->inside,
                            window->range, within, found, count);
    for (int i = 0; i < count; i++)
        view.targets[first + i] = !window->collects ? find_bin(view, window, within[i])
                                  : has_keys        ? exactly(found[i])
                                                    : exactly(window->range.low);
    cpu_count_work(order, window->room);
    return first + count;
}

/* Narrows those that lie before `end` to `target`. Returns the next one. */
static int narrow_to(struct view view, const struct cpu_ranks *ranks, int first, int64_t end,
                     struct target target)
{
    for (; first < ranks->wanted && ranks->ranks[first] < end; first++)
        view.targets[first] = target;
    return first;
}

/* After the first sweep, the ranks in a gap were found earlier, or else the input has changed. */
static int narrow_to_gap(struct view view, const struct cpu_ranks *ranks, int first, int64_t end,
                         struct target gap)
{
    if (!view.search->sweeps)
        return narrow_to(view, ranks, first, end, gap);
    for (; first < ranks->wanted && ranks->ranks[first] < end; first++)
        view.targets[first] = exactly(view.targets[first].range.low);
    return first;
}

static void narrow_targets(const struct band *band, struct view view, const struct cpu_ranks *ranks,
                           void *spare)
{
    struct cpu_key_range rest = all_keys(band->order);
    int64_t passed = 0, length = band->order->length;
    int next = 0;

    for (int i = 0; i < view.search->window_count; i++) {
        const struct window *window = &view.windows[i];
        struct cpu_sifted counts = window->counts;

        if (counts.below > passed)
            next = narrow_to_gap(
                view, ranks, next, counts.below,
                (struct target){{rest.low, window->range.low - 1}, counts.below - passed});
        next = narrow_to(view, ranks, next, counts.up_to_low, exactly(window->range.low));
        next = narrow_inside(band, view, window, ranks, next, spare);
        next = narrow_to(view, ranks, next, counts.up_to_high, exactly(window->range.high));
        passed = counts.up_to_high;
        rest.low = window->range.high + (window->range.high < rest.high);
    }
    narrow_to_gap(view, ranks, next, length, (struct target){rest, length - passed});
}

static const struct cpu_ranks *ranks_of(struct cpu_order *order, const struct search *search)
{
    return cpu_ranks_for(order, cpu_count_ranked(order, search->absent, search->tops));
}

static void narrow_search(const struct band *band, struct view view, void *spare)
{
    const struct cpu_ranks *ranks = ranks_of(band->order, view.search);
    int64_t collected = 0;

    narrow_targets(band, view, ranks, spare);
    view.search->sweeps++;
    view.search->window_count = 0;
    for (const struct target *target = view.targets; target < view.targets + ranks->wanted;
         target++) {
        int before = view.search->window_count - 1;

        if (target->range.low < target->range.high &&
            (before < 0 || target->range.low > view.windows[before].range.high))
            add_window(band, view, target->range, target->count, &collected);
    }
    share_out_bins(band, view);
}

static void narrow_searches(const struct band *band)
{
    struct cpu_run *run = &band->order->run;
    char *mark = run->scratch;
    void *spare = cpu_take_words(run, band->sizes.collected);

    for (int64_t lane = 0; lane < run->lanes && !run->is_abandoned; lane++)
        if (view_of(band, lane).search->window_count)
            narrow_search(band, view_of(band, lane), spare);
    run->scratch = mark;
}

/* ---- Whole searches ---- */

static void finish_searches(const struct band *band)
{
    struct cpu_order *order = band->order;

    while (most_windows(band) && !order->run.is_abandoned) {
        for (int64_t first = 0; first < order->length; first += MOST_SWEPT)
            sweep_range(band, first, gred_min(first + MOST_SWEPT, order->length));
        narrow_searches(band);
    }
    if (order->run.is_abandoned)
        return;

    struct cpu_neighbours neighbours = cpu_take_neighbours(order, order->k);

    for (int64_t lane = 0; lane < order->run.lanes; lane++) {
        struct view view = view_of(band, lane);
        const struct cpu_ranks *ranks = ranks_of(order, view.search);
        int64_t found[CPU_MOST_RANKS];

        for (int i = 0; i < ranks->wanted; i++)
            found[i] = view.targets[i].range.low;
        cpu_set_neighbours(order, neighbours, lane, ranks, found);
    }
    cpu_write_quantiles(order, 0, order->k, neighbours);
}

void cpu_search_alone(struct cpu_order *order)
{
    struct cpu_run *run = &order->run;
    struct band band = {.order = order,
                        .sizes = sizes_for(run->pass, order->length, run->lanes),
                        .stride = cpu_search_bytes(run->pass, order->length, run->lanes)};

    band.memory = cpu_take_bytes(run, run->lanes * band.stride);
    start_searches(&band);
    finish_searches(&band);
}

void cpu_search_together(struct cpu_order *order, int64_t chunk)
{
    const struct cpu_run *run = &order->run;
    int64_t phase = run->work->phase, first = chunk * run->work->chunk;
    struct band band = {.order = order,
                        .sizes = sizes_for(run->pass, order->length, run->pass->slice_rows),
                        .memory = run->band[GRED_PER_ROW],
                        .stride = run->work->size[GRED_PER_ROW],
                        .is_shared = phase == CPU_ORDER_SWEEP};

    if (phase == CPU_ORDER_SAMPLE)
        start_searches(&band);
    else if (phase != CPU_ORDER_SWEEP)
        narrow_searches(&band);
    else if (most_windows(&band))
        sweep_range(&band, first, gred_min(first + run->work->chunk, order->length));
    if (phase == CPU_ORDER_FINISH)
        finish_searches(&band);
}
