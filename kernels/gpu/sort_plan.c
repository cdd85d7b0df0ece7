/* Plans the sort of a job's labels; see groups.h. */
#include "kernels/gpu/groups.h"
#include "kernels/gpu/own_passes.h"

#define LEAST_PART 4096
#define LEAST_LABELS_PER_COUNT 16
#define MOST_PARTS 4096
#define LABEL_WEIGHT 4

static int64_t reserve_list(struct gred_planner *planner, int64_t length)
{
    return gred_planner_reserve(planner, length * (int64_t)sizeof(int32_t));
}

static void use_list(struct gred_pass *pass, int slot, int64_t offset, int64_t length)
{
    gred_pass_use_workspace(pass, slot, offset, GRED_I32, sizeof(int32_t));
    if (gred_slot_is_list(slot))
        *gred_list_in(&pass->work, slot) = (struct gred_list_shape){length, sizeof(int32_t)};
}

static gred_status add_phase(struct gred_planner *planner, struct gred_pass pass, int phase,
                             int64_t positions, int64_t chunk)
{
    pass.work.phase = phase;
    pass.work.positions = positions;
    pass.work.chunk = chunk;
    return gpu_append(planner, &pass);
}

/* The counts of a single part are their own totals. */
static gred_status add_digit(struct gred_planner *planner, const struct gred_pass *sort)
{
    const struct gred_work *work = &sort->work;
    int64_t parts = work->own[GPU_SORT_PARTS], span = gred_pow2_ceil(parts);

    GRED_TRY(add_phase(planner, *sort, GPU_SORT_COUNT, work->positions, work->chunk));
    if (parts > 1)
        GRED_TRY(
            add_phase(planner, *sort, GPU_SORT_SCAN, work->own[GPU_DIGIT_VALUES] * span, span));
    return add_phase(planner, *sort, GPU_SORT_SCATTER, work->positions, work->chunk);
}

/* Positions in no group have the label G here, and so come last. */
static gred_status add_sort(struct gred_planner *planner, const struct gred_pass *box,
                            int64_t starts, int64_t members)
{
    int64_t length = gred_reduced_dims(&box->work)->valid, groups = box->work.groups;
    int64_t bits = 64 - __builtin_clzll((uint64_t)groups | 1);
    int64_t digits = gred_ceil_div(bits, GPU_MOST_DIGIT_BITS), width = gred_ceil_div(bits, digits);
    int64_t values = INT64_C(1) << width;
    int64_t part = gred_max(gred_max(LEAST_PART, LEAST_LABELS_PER_COUNT * values),
                            gred_pow2_ceil(gred_ceil_div(length, MOST_PARTS)));
    struct gred_pass sort = gpu_line_pass(GRED_PASS_SORT, GPU_SORT_COUNT, length, part);
    int64_t parts = gred_pass_chunks(&sort), counts = reserve_list(planner, values * parts);
    int64_t spare = digits > 1 ? reserve_list(planner, length) : 0;

    sort.weight = LABEL_WEIGHT;
    sort.work.groups = groups;
    sort.work.own[GPU_SORT_PARTS] = parts;
    sort.work.own[GPU_DIGIT_MASK] = values - 1;
    gred_pass_take_operand(&sort, GRED_LABELS, box, GRED_LABELS);
    *gred_list_in(&sort.work, GRED_LABELS) = *gred_list_in(&box->work, GRED_LABELS);
    use_list(&sort, GRED_PER_ROW, counts, values * parts);
    use_list(&sort, GRED_Y, parts > 1 ? reserve_list(planner, values) : counts, values);
    if (digits == 1)
        use_list(&sort, GRED_OFFSETS, starts, groups + 1);
    for (int64_t digit = 0; digit < digits; digit++) {
        sort.work.own[GPU_DIGIT_SHIFT] = digit * width;
        sort.work.own[GPU_DIGIT_VALUES] = gred_min(values, (groups >> digit * width) + 1);
        use_list(&sort, GRED_OUT, (digits - digit) % 2 ? members : spare, length);
        GRED_TRY(add_digit(planner, &sort));
        gred_pass_take_operand(&sort, GRED_X, &sort, GRED_OUT);
    }
    use_list(&sort, GRED_OFFSETS, starts, groups + 1);
    return digits > 1 ? add_phase(planner, sort, GPU_SORT_BOUNDS, groups + 1, GPU_LINE_BLOCK)
                      : GRED_OK;
}

gred_status gpu_plan_members(struct gred_planner *planner, struct gred_pass *box)
{
    int64_t length = gred_reduced_dims(&box->work)->valid, groups = box->work.groups;
    int64_t starts = reserve_list(planner, groups + 1), members = reserve_list(planner, length);

    gpu_use_checked_list(planner, box, GRED_LABELS);
    GRED_TRY(length ? add_sort(planner, box, starts, members)
                    : gpu_plan_clear(planner, starts, (groups + 1) * (int64_t)sizeof(int32_t)));
    use_list(box, GRED_OFFSETS, starts, groups + 1);
    use_list(box, GRED_LABELS, members, length);
    return GRED_OK;
}

static void shape(struct gpu_spec *spec, const struct gred_pass *pass)
{
    *spec = gpu_bare_spec(pass);
    if (pass->work.phase != GPU_SORT_SCAN)
        spec->dtype[GRED_LABELS] = pass->work.dtype[GRED_LABELS];
}

static const char *strategy_name(const struct gred_pass *pass)
{
    static const char *const names[] = {[GPU_SORT_COUNT] = "count",
                                        [GPU_SORT_SCAN] = "scan",
                                        [GPU_SORT_SCATTER] = "scatter",
                                        [GPU_SORT_BOUNDS] = "bounds"};

    return names[pass->work.phase];
}

const struct gpu_own_kind gpu_sort_kind = {shape, strategy_name};
