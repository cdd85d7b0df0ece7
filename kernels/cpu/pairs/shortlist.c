#include "kernels/cpu/pairs/shortlist.h"

#include <sched.h>

#include "lib/util.h"

/* A list has room for k more than it keeps, or for this many. */
#define LEAST_SPARE 32

/* From this k on, counting the keys in bins is quicker than comparing them. */
#define BINNED_FROM_K 64
#define BIN_BITS 10

#define FEW 8
#define SPINS 200

static int capacity_for(int k)
{
    return k + (int)gred_max(k, LEAST_SPARE);
}

int64_t cpu_shortlist_bytes(int k)
{
    return gred_round_up(
        (int64_t)(sizeof(struct cpu_shortlist) + (size_t)capacity_for(k) * sizeof(candidate)), 64);
}

/* A list is held for microseconds, unless its holder has lost its core. */
static void lock(struct cpu_shortlist *list)
{
    while (atomic_exchange_explicit(&list->is_locked, true, memory_order_acquire))
        for (int spins = 0; atomic_load_explicit(&list->is_locked, memory_order_relaxed); spins++)
            if (spins >= SPINS) {
                sched_yield();
                spins = 0;
            }
}

static void unlock(struct cpu_shortlist *list)
{
    atomic_store_explicit(&list->is_locked, false, memory_order_release);
}

/* ---- Selecting and sorting ---- */

static void swap(candidate *a, candidate *b)
{
    candidate was = *a;

    *a = *b;
    *b = was;
}

/*
 * Moves those that beat a pivot before it, and returns its place. The pivot is a median of three,
 * which `dice` picks, so that no table can be made to take quadratic time.
 */
static int split(candidate *entries, int count, uint64_t *dice)
{
    candidate *three[3], *last = entries + count - 1;
    int better = 0;

    *dice = *dice * 6364136223846793005u + 1442695040888963407u;
    for (int i = 0; i < 3; i++)
        three[i] = entries + ((*dice >> (16 * i + 16) & 0xffff) * (unsigned)count >> 16);

    bool first = beats(*three[0], *three[1]);

    swap(last, first == beats(*three[1], *three[2])   ? three[1]
               : first == beats(*three[0], *three[2]) ? three[2]
                                                      : three[0]);

    const candidate pivot = *last;

    /* It has no branch, since half of them would be mispredicted. */
    for (int at = 0; at < count - 1; at++) {
        bool wins = beats(entries[at], pivot);

        swap(entries + at, entries + better);
        better += wins;
    }
    swap(last, entries + better);
    return better;
}

/* Moves the best k to the front, with the worst of them last. */
static void select_best(candidate *entries, int count, int k, uint64_t *dice)
{
    for (int place; count > 1 && (place = split(entries, count, dice)) != k - 1;) {
        if (place < k) {
            entries += place + 1;
            count -= place + 1;
            k -= place + 1;
        } else {
            count = place;
        }
    }
}

/* Sorts until the first k are right. */
static void sort_best(candidate *entries, int count, int k, uint64_t *dice)
{
    while (count > FEW) {
        int place = split(entries, count, dice);

        if (place + 1 < k)
            sort_best(entries + place + 1, count - place - 1, k - place - 1, dice);
        count = place;
    }
    for (int next = 1; next < count; next++)
        for (int at = next; at > 0 && beats(entries[at], entries[at - 1]); at--)
            swap(entries + at, entries + at - 1);
}

/* ---- Bins of equal ranges of keys, from the best down ---- */

struct bins {
    int64_t best;
    int shift;
    uint16_t counts[1 << BIN_BITS];
};

static unsigned bin_of(const struct bins *bins, candidate c)
{
    return (unsigned)(((uint64_t)bins->best - (uint64_t)c.key) >> bins->shift);
}

static void count_in_bins(struct bins *bins, const candidate *entries, int count)
{
    int64_t best = LOWEST_KEY, worst = HIGHEST_KEY;

    for (int i = 0; i < count; i++) {
        best = gred_max(best, entries[i].key);
        worst = gred_min(worst, entries[i].key);
    }

    int bits = 64 - __builtin_clzll(((uint64_t)best - (uint64_t)worst) | 1);

    *bins = (struct bins){best, (int)gred_max(bits - BIN_BITS, 0), {0}};
    for (int i = 0; i < count; i++)
        bins->counts[bin_of(bins, entries[i])]++;
}

/* Drops the bins that have none of the best k, and returns how many entries are left. */
static int keep_best_bins(candidate *entries, int count, int k, candidate *worst)
{
    struct bins bins;
    unsigned last = 0;
    int kept = 0;

    count_in_bins(&bins, entries, count);
    for (int so_far = bins.counts[0]; so_far < k; so_far += bins.counts[last])
        last++;
    *worst = (candidate){HIGHEST_KEY, HIGHEST_KEY};
    for (int i = 0; i < count; i++) {
        candidate c = entries[kept] = entries[i];

        kept += bin_of(&bins, c) <= last;
        if (bin_of(&bins, c) == last && beats(*worst, c))
            *worst = c;
    }
    return kept;
}

static void sort_by_bins(candidate *to, const candidate *entries, int count, int k, uint64_t *dice)
{
    struct bins bins;

    count_in_bins(&bins, entries, count);
    for (int bin = 0, start = 0; bin < 1 << BIN_BITS; bin++) {
        start += bins.counts[bin];
        bins.counts[bin] = (uint16_t)(start - bins.counts[bin]);
    }
    for (int i = 0; i < count; i++)
        to[bins.counts[bin_of(&bins, entries[i])]++] = entries[i];
    for (int bin = 0, start = 0; start < gred_min(count, k); start = bins.counts[bin++])
        if (bins.counts[bin] - start > 1)
            sort_best(to + start, bins.counts[bin] - start, k - start, dice);
}

/* ---- Lists ---- */

static uint64_t dice_for(const struct cpu_shortlist *list)
{
    return (uintptr_t)list + (uint64_t)list->bar.rank;
}

/* Keeps the best k of a full list, or a few more, and returns their number. */
static int thin_out(struct cpu_shortlist *list, int k)
{
    uint64_t dice = dice_for(list);
    int count = capacity_for(k);

    list->has_bar = true;
    if (k >= BINNED_FROM_K &&
        (count = keep_best_bins(list->entries, count, k, &list->bar)) <= k + k / 4)
        return count;
    select_best(list->entries, count, k, &dice);
    list->bar = list->entries[k - 1];
    return k;
}

candidate cpu_shortlist_add(struct cpu_shortlist *list, int k, const candidate *found, int count)
{
    lock(list);

    candidate bar = list->has_bar ? list->bar : no_candidate();
    int held = list->count, capacity = capacity_for(k);

    for (int i = 0; i < count; i++) {
        list->entries[held] = found[i];
        held += beats(found[i], bar);
        if (held == capacity) {
            held = thin_out(list, k);
            bar = list->bar;
        }
    }
    list->count = held;
    unlock(list);
    return bar;
}

bool cpu_shortlist_close(struct cpu_shortlist *list, int k, int64_t chunks, candidate *winners)
{
    lock(list);

    bool is_last = ++list->chunks_done == chunks;

    unlock(list);
    if (!is_last)
        return false;
    if (k >= BINNED_FROM_K) {
        sort_by_bins(winners, list->entries, list->count, k, &(uint64_t){dice_for(list)});
    } else {
        memcpy(winners, list->entries, (size_t)list->count * sizeof *winners);
        sort_best(winners, list->count, k, &(uint64_t){dice_for(list)});
    }
    for (int i = list->count; i < k; i++)
        winners[i] = no_candidate();
    list->has_bar = false;
    list->count = 0;
    list->chunks_done = 0;
    return true;
}
