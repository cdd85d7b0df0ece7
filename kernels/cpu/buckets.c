/*
 * Folds one row by its labels in a single read. Each group collects its positions in a bucket. A
 * full bucket is a subtree of the group's pairwise tree. Its elements were fetched only lately, so
 * it is folded from the cache. Its state then waits on the group's stack, which works like a binary
 * counter.
 */
#include "kernels/cpu/groups.h"
#include "lib/copy.h"

#define BUCKET 64
#define BATCH 32 /* buckets that are folded together */
#define BLOCK_LABELS 1024
#define FETCHED_LABELS 8 /* a cache line has at least this many, unless they have gaps */

struct buckets {
    struct cpu_run *run;
    int64_t first_group, groups;
    uint32_t *counts; /* of each group's members so far */
    int32_t (*waiting)[BUCKET];
    char *stacks; /* by level, then by group */

    /* The batch: buckets that have been taken from their groups. */
    struct cpu_segments segments;
    int32_t members[BATCH * BUCKET + CPU_MEMBER_SLACK];
    struct {
        uint32_t group, earlier; /* how many of the group's buckets came before */
    } owners[BATCH];
};

static int64_t levels_of(const struct gred_pass *pass)
{
    return __builtin_ctzll(
               (uint64_t)gred_pow2_floor(gred_reduced_dims(&pass->work)->valid / BUCKET)) +
           1;
}

static int64_t state_bytes(const struct gred_pass *pass)
{
    return gred_folds[pass->fold].fields * pass->word;
}

int64_t cpu_most_buckets(const struct gred_pass *pass)
{
    return CPU_SCRATCH_BYTES / 2 /
           ((BUCKET + 1) * (int64_t)sizeof(int32_t) + levels_of(pass) * state_bytes(pass));
}

static char *stack_entry(const struct buckets *buckets, int level, int64_t group)
{
    return buckets->stacks + (level * buckets->groups + group) * state_bytes(buckets->run->pass);
}

/* The fields of a state lie `to_pitch` and `from_pitch` bytes apart. */
static void copy_state(const struct cpu_run *run, char *to, int64_t to_pitch, const char *from,
                       int64_t from_pitch)
{
    gred_copy_run(to, to_pitch, from, from_pitch, gred_folds[run->pass->fold].fields,
                  run->pass->word);
}

static void add_to_batch(struct buckets *buckets, uint32_t group, uint32_t earlier, int32_t count)
{
    struct cpu_segments *segments = &buckets->segments;
    int64_t lane = segments->count++;

    memcpy(buckets->members + segments->starts[lane], buckets->waiting[group],
           sizeof buckets->waiting[group]);
    segments->starts[lane + 1] = segments->starts[lane] + count;
    buckets->owners[lane].group = group;
    buckets->owners[lane].earlier = earlier;
}

/* ---- Full buckets ---- */

/* Pushes the state in lane 0 of `top`. Both panels are overwritten. */
static void push(const struct buckets *buckets, int64_t lane, struct cpu_panel top,
                 struct cpu_panel spare)
{
    const struct cpu_run *run = buckets->run;
    int64_t group = buckets->owners[lane].group, word = run->pass->word;
    int level = 0;

    for (; buckets->owners[lane].earlier >> level & 1; level++) {
        struct cpu_panel later = top;

        top = spare;
        spare = later;
        copy_state(run, top.data, top.pitch, stack_entry(buckets, level, group), word);
        run->fold->merge(run->params, top, later, 1);
    }
    copy_state(run, stack_entry(buckets, level, group), word, top.data, top.pitch);
}

static void fold_full_buckets(struct buckets *buckets)
{
    struct cpu_run *run = buckets->run;
    char *mark = run->scratch;
    struct cpu_panel states = cpu_fold_segments(run, &buckets->segments);
    struct cpu_panel top = cpu_take_states(run), spare = cpu_take_states(run);

    run->fold->clear(top, 1);
    run->fold->clear(spare, 1);
    for (int64_t lane = 0; lane < buckets->segments.count; lane++) {
        copy_state(run, top.data, top.pitch, states.data + lane * run->pass->word, states.pitch);
        push(buckets, lane, top, spare);
    }
    buckets->segments.count = 0;
    run->scratch = mark;
}

/* Any label that is not one of the slice's groups is passed over, whatever the client has made it.
 */
static void deal_block(struct buckets *buckets, int64_t first, int64_t count)
{
    const struct cpu_run *run = buckets->run;
    int64_t step = gred_reduced_dims(run->work)->stride[GRED_X], found = 0;
    uint64_t labels[BLOCK_LABELS], first_group = (uint64_t)buckets->first_group;
    uint64_t groups = (uint64_t)buckets->groups;
    int32_t positions[BLOCK_LABELS], (*waiting)[BUCKET] = buckets->waiting;
    const char *x = run->band[GRED_X];
    uint32_t *counts = buckets->counts;
    int64_t label_step = gred_list_in(run->work, GRED_LABELS)->stride;
    uintptr_t next =
        (uintptr_t)cpu_operand(run, GRED_LABELS) + (uintptr_t)((first + count) * label_step);

    cpu_read_list(run, GRED_LABELS, first, count, GRED_I64, labels);
    for (int64_t i = 0; i < count; i++) {
        uint64_t group = labels[i] - first_group;

        if (i % FETCHED_LABELS == 0) {
            __builtin_prefetch(x + (first + i) * step, 0, 2);
            __builtin_prefetch((const void *)(next + (uintptr_t)(i * label_step)), 0, 2);
        }
        labels[found] = group;
        positions[found] = (int32_t)(first + i);
        found += group < groups;
    }
    for (int64_t i = 0; i < found; i++) {
        uint32_t group = (uint32_t)labels[i], rank = counts[group]++;

        waiting[group][rank % BUCKET] = positions[i];
        if (rank % BUCKET < BUCKET - 1)
            continue;
        add_to_batch(buckets, group, rank / BUCKET, BUCKET);
        if (buckets->segments.count == BATCH)
            fold_full_buckets(buckets);
    }
}

/* ---- The end ---- */

/* Folds the last buckets of some groups, merges them with their stacks, and writes the results. */
static void finish_groups(struct buckets *buckets, int64_t first, int64_t count)
{
    struct cpu_run *run = buckets->run;
    int64_t word = run->pass->word;
    uint32_t levels = 0;
    char *mark = run->scratch;

    for (int64_t group = first; group < first + count; group++) {
        uint32_t members = buckets->counts[group];

        add_to_batch(buckets, (uint32_t)group, members / BUCKET, (int32_t)(members % BUCKET));
        levels |= members / BUCKET;
    }

    struct cpu_panel top = cpu_fold_segments(run, &buckets->segments);
    struct cpu_panel spare = cpu_take_panel(run, gred_folds[run->pass->fold].fields, count);

    for (; levels; levels &= levels - 1) {
        struct cpu_panel later = top;
        int level = __builtin_ctz(levels);

        top = spare;
        spare = later;
        run->fold->clear(top, count);
        for (int64_t lane = 0; lane < count; lane++)
            if (buckets->owners[lane].earlier >> level & 1)
                copy_state(run, top.data + lane * word, top.pitch,
                           stack_entry(buckets, level, first + lane), word);
        run->fold->merge(run->params, top, later, count);
    }
    cpu_write_groups(run, buckets->first_group + first, count, top);
    cpu_offer_pause(run, count);
    buckets->segments.count = 0;
    run->scratch = mark;
}

void cpu_fold_buckets(struct cpu_run *run, int64_t first_group, int64_t groups)
{
    struct buckets buckets = {.run = run, .first_group = first_group, .groups = groups};
    int64_t length = run->work->positions;

    buckets.counts = cpu_take_bytes(run, groups * (int64_t)sizeof *buckets.counts);
    buckets.waiting = cpu_take_bytes(run, groups * (int64_t)sizeof *buckets.waiting);
    buckets.stacks = cpu_take_bytes(run, levels_of(run->pass) * groups * state_bytes(run->pass));
    memset(buckets.counts, 0, (size_t)groups * sizeof *buckets.counts);
    run->members = buckets.members;
    for (int64_t first = 0; first < length && !run->is_abandoned; first += BLOCK_LABELS) {
        deal_block(&buckets, first, gred_min(BLOCK_LABELS, length - first));
        cpu_offer_pause(run, BLOCK_LABELS);
    }
    fold_full_buckets(&buckets);
    for (int64_t first = 0; first < groups && !run->is_abandoned; first += BATCH)
        finish_groups(&buckets, first, gred_min(BATCH, groups - first));
    run->members = NULL;
}
