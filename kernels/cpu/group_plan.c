/* Chooses the passes of a job with groups; see groups.h. */
#include "kernels/cpu/groups.h"
#include "lib/planner.h"

/* Rows that are no longer than this are too short to pay for a band each. */
#define SHORT_ROW 256

/* The cells in a slice that only merges pieces. */
#define MERGED_CELLS 256

/* Each slice of buckets reads all the labels. More threads would add little but those reads. */
#define MOST_THREADS_ON_BUCKETS 4
#define MOST_RANGES_OF_BUCKETS 8

/* The work of a label, and the labels of a part for each count that it keeps. */
#define LABEL_WEIGHT 8
#define LEAST_LABELS_PER_COUNT 16

static int64_t length_of(const struct gred_pass *pass)
{
    return gred_reduced_dims(&pass->work)->valid;
}

bool cpu_groups_fill_lanes(const struct gred_pass *pass)
{
    int64_t line = pass->work.dims[0].extent;

    if (pass->work.dtype[GRED_TEMPERATURES])
        return true;
    return pass->is_outer ? line < 4 : line < CPU_MOST_LANES || length_of(pass) > SHORT_ROW;
}

const char *cpu_group_strategy(const struct gred_pass *pass)
{
    static const char *const sorting[] = {
        [CPU_SORT_COUNT] = "count", [CPU_SORT_SCAN] = "scan", [CPU_SORT_SCATTER] = "scatter"};
    static const char *const grouping[] = {[CPU_GROUPS_FOLD] = "bands",
                                           [CPU_GROUPS_MERGE] = "merge-pieces",
                                           [CPU_GROUPS_APPLY] = "apply-pieces",
                                           [CPU_GROUPS_BUCKETS] = "buckets"};

    if (pass->kind == GRED_PASS_SORT)
        return sorting[pass->work.phase];
    if (pass->work.phase == CPU_GROUPS_FOLD && cpu_groups_fill_lanes(pass))
        return "segments";
    return grouping[pass->work.phase];
}

/* ---- Labels ---- */

static void use_list_in_workspace(struct gred_pass *pass, int slot, int64_t offset, int64_t length)
{
    gred_pass_use_workspace(pass, slot, offset, GRED_I32, sizeof(int32_t));
    *gred_list_in(&pass->work, slot) = (struct gred_list_shape){length, sizeof(int32_t)};
}

static int64_t reserve_list(struct gred_planner *planner, int64_t length)
{
    return gred_planner_reserve(planner, length * (int64_t)sizeof(int32_t));
}

gred_status cpu_plan_ranks(struct gred_planner *planner, struct gred_pass *box, int64_t room,
                           struct gred_pass *scatter)
{
    const struct cpu_partitioner *cpu = cpu_partitioner_of(planner->partitioner);
    int64_t length = length_of(box), groups = box->work.groups;
    int64_t least = gred_max(LEAST_LABELS_PER_COUNT * (groups + 1), cpu->slice_elements / 16);
    int64_t parts = gred_clamp(length / least, 1, 2 * cpu->threads);
    int64_t starts = reserve_list(planner, groups + 1);
    int64_t members = reserve_list(planner, room + CPU_MEMBER_SLACK);
    struct gred_pass sort = {.kind = GRED_PASS_SORT,
                             .word = 8,
                             .work = {.rows = 1,
                                      .kept_rank = 1,
                                      .reduced_rank = 1,
                                      .groups = groups,
                                      .own = {[CPU_SORT_PARTS] = parts, [CPU_SORT_ROOM] = room},
                                      .dims = {gred_plain_dim(1), gred_plain_dim(length)}},
                             .slice_rows = 1,
                             .slice_chunks = 1,
                             .weight = LABEL_WEIGHT,
                             .is_long = true};

    gred_pass_take_operand(&sort, GRED_LABELS, box, GRED_LABELS);
    *gred_list_in(&sort.work, GRED_LABELS) = *gred_list_in(&box->work, GRED_LABELS);
    use_list_in_workspace(&sort, GRED_OFFSETS, starts, groups + 1);
    gred_pass_use_workspace(&sort, GRED_OUT, members, GRED_I32, sizeof(int32_t));
    gred_pass_use_workspace(&sort, GRED_PER_ROW, reserve_list(planner, parts * (groups + 1)),
                            GRED_I32, sizeof(int32_t));
    for (int phase = CPU_SORT_COUNT; phase <= CPU_SORT_SCATTER; phase++) {
        bool scans = phase == CPU_SORT_SCAN;

        sort.work.phase = phase;
        sort.work.positions = scans ? parts * (groups + 1) : length;
        sort.work.chunk = gred_max(gred_ceil_div(sort.work.positions, scans ? 1 : parts), 1);
        if (phase != CPU_SORT_SCATTER)
            GRED_TRY(gred_planner_append(planner, &sort));
    }
    *scatter = sort;
    use_list_in_workspace(box, GRED_OFFSETS, starts, groups + 1);
    use_list_in_workspace(box, GRED_LABELS, members, room);
    return GRED_OK;
}

gred_status cpu_plan_members(struct gred_planner *planner, struct gred_pass *box)
{
    struct gred_pass scatter;

    GRED_TRY(cpu_plan_ranks(planner, box, length_of(box), &scatter));
    return gred_planner_append(planner, &scatter);
}

/* Members take 4 bytes each, which must not come near a quarter of a large input. */
static bool suits_buckets(const struct cpu_partitioner *cpu, const struct gred_pass *box)
{
    const struct gred_work *work = &box->work;

    return !box->row && work->rows * work->size[GRED_X] <= 4 * (int64_t)sizeof(int32_t) &&
           length_of(box) > cpu->slice_elements / 16 &&
           work->groups <= MOST_RANGES_OF_BUCKETS * cpu_most_buckets(box);
}

static gred_status plan_buckets(struct gred_planner *planner, struct gred_pass *pass)
{
    struct gred_work *work = &pass->work;
    int64_t threads =
        gred_min(cpu_partitioner_of(planner->partitioner)->threads, MOST_THREADS_ON_BUCKETS);
    int64_t range = gred_min(gred_ceil_div(work->groups, gred_ceil_div(threads, work->rows)),
                             cpu_most_buckets(pass));

    pass->kind = GRED_PASS_FOLD;
    pass->weight = LABEL_WEIGHT + cpu_weight_of(pass);
    pass->kind = GRED_PASS_GROUPS;
    pass->slice_rows = pass->slice_chunks = 1;
    pass->is_long = true;
    work->phase = CPU_GROUPS_BUCKETS;
    work->own[CPU_CELL] = range;
    work->chunk = length_of(pass);
    work->positions = gred_ceil_div(work->groups, range) * work->chunk;
    return gred_planner_append(planner, pass);
}

/* ---- Offsets ---- */

static gred_status plan_pieces(struct gred_planner *planner, struct gred_pass *pass)
{
    pass->work.own[CPU_PIECE_STRIDE] = gred_planner_add_piece_states(planner, pass);
    GRED_TRY(gred_planner_append(planner, pass));

    struct gred_pass merge = *pass;

    merge.work.phase = CPU_GROUPS_MERGE;
    merge.work.positions = gred_pass_chunks(pass);
    merge.work.chunk = MERGED_CELLS;
    merge.slice_rows = gred_max(pass->slice_rows, MERGED_CELLS);
    merge.overrun = gred_max(merge.work.positions - MERGED_CELLS, 0); /* all may be one group's */
    merge.is_long |= merge.overrun > 0;
    GRED_TRY(gred_planner_append(planner, &merge));
    if (!pass->work.own[CPU_MAPS_ELEMENTS])
        return GRED_OK;
    pass->work.phase = CPU_GROUPS_APPLY;
    return gred_planner_append(planner, pass);
}

gred_status cpu_plan_groups(struct gred_planner *planner, struct gred_pass *box)
{
    struct gred_work *work = &box->work;
    int64_t length = length_of(box);

    work->dims[work->kept_rank].span = gred_pow2_ceil(length);
    work->own[CPU_MAPS_ELEMENTS] = gred_problem_applies(planner->problem);
    if (work->dtype[GRED_LABELS] && suits_buckets(cpu_partitioner_of(planner->partitioner), box))
        return plan_buckets(planner, box);
    if (work->dtype[GRED_LABELS])
        GRED_TRY(cpu_plan_members(planner, box));

    /* A cell is about as much work as a chunk of a plain fold. */
    box->kind = GRED_PASS_FOLD;
    work->positions = length + work->groups;
    planner->partitioner->partition(planner->partitioner, box);
    box->kind = GRED_PASS_GROUPS;
    box->is_long |= work->groups > CPU_MOST_SEGMENTS; /* they may all be in one cell */
    if (box->row)
        work->chunk = gred_min(work->chunk, CPU_SAVED_WORDS);
    work->phase = CPU_GROUPS_FOLD;
    work->own[CPU_CELL] = work->chunk;
    return length > work->chunk ? plan_pieces(planner, box) : gred_planner_append(planner, box);
}
