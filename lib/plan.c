/* Turns each box of a problem into passes, chained through a workspace where one is not enough. */
#include <stdlib.h>

#include "lib/lists.h"
#include "lib/planner.h"
#include "lib/search.h"
#include "lib/util.h"

#define WORKSPACE_ALIGNMENT 256

/* The states of all the chunks of such a row still fit the least piece that a GPU stages. */
#define LONGEST_ROW_WITH_CHUNK_STATES (1 << 26)

gred_status gred_planner_append(struct gred_planner *planner, const struct gred_pass *pass)
{
    struct gred_plan *plan = planner->plan;
    int64_t room = gred_pow2_ceil(plan->count + 1); /* a search can have thousands of passes */
    bool is_full = !plan->count || room > gred_pow2_ceil(plan->count);
    struct gred_pass *passes =
        is_full ? realloc(plan->passes, (size_t)room * sizeof *pass) : plan->passes;

    if (!passes)
        return gred_no_memory(planner->visitor.error);
    plan->passes = passes;
    passes[plan->count] = *pass;
    passes[plan->count++].verdicts = plan->verdicts;
    return GRED_OK;
}

int64_t gred_planner_reserve(struct gred_planner *planner, int64_t bytes)
{
    int64_t offset = planner->workspace_used;

    planner->workspace_used += gred_round_up(bytes, WORKSPACE_ALIGNMENT);
    planner->plan->workspace_bytes =
        gred_max(planner->plan->workspace_bytes, planner->workspace_used);
    return offset;
}

static void partition(const struct gred_planner *planner, struct gred_pass *pass,
                      enum gred_pass_kind kind)
{
    pass->kind = kind;
    pass->weight = 1;
    planner->partitioner->partition(planner->partitioner, pass);
}

void gred_pass_take_operand(struct gred_pass *to, int slot, const struct gred_pass *from,
                            int from_slot)
{
    to->operands[slot] = from->operands[from_slot];
    to->work.dtype[slot] = from->work.dtype[from_slot];
    to->work.size[slot] = from->work.size[from_slot];
    for (int d = 0; d < to->work.kept_rank + to->work.reduced_rank; d++)
        to->work.dims[d].stride[slot] =
            d < to->work.kept_rank ? from->work.dims[d].stride[from_slot] : 0;
}

void gred_pass_drop_operand(struct gred_pass *pass, int slot)
{
    static const struct gred_pass nothing;

    gred_pass_take_operand(pass, slot, &nothing, 0);
}

void gred_pass_use_workspace(struct gred_pass *pass, int slot, int64_t offset, gred_dtype dtype,
                             int32_t size)
{
    gred_pass_drop_operand(pass, slot);
    pass->operands[slot].memory = GRED_WORKSPACE;
    pass->operands[slot].offset = offset;
    pass->work.dtype[slot] = dtype;
    pass->work.size[slot] = size;
}

/*
 * Sends the pass's output to `chunks` new states per row, in the order that it writes them. The
 * state of a SELECT pass is k candidates, and those of a row always lie together.
 */
static void write_to_workspace(struct gred_planner *planner, struct gred_pass *pass, int64_t chunks)
{
    struct gred_work *work = &pass->work;
    bool selects = pass->kind == GRED_PASS_SELECT, is_outer = pass->is_outer && !selects;
    int32_t size = selects ? work->k * (int32_t)sizeof(struct gred_candidate)
                           : gred_folds[pass->fold].fields * pass->word;
    int64_t stride = is_outer ? size : size * chunks;

    gred_pass_drop_operand(pass, GRED_INDICES);
    gred_pass_use_workspace(pass, GRED_OUT,
                            gred_planner_reserve(planner, work->rows * chunks * size), GRED_STATE,
                            size);
    work->chunk_stride = is_outer ? size * work->rows : size;
    for (int d = 0; d < work->kept_rank; d++) {
        work->dims[d].stride[GRED_OUT] = stride;
        stride *= work->dims[d].extent;
    }
}

/* Makes `merge`, which was a copy of `pass`, read the states that `pass` writes. */
static void read_states(struct gred_pass *merge, const struct gred_pass *pass)
{
    struct gred_dim *dim = &merge->work.dims[merge->work.kept_rank];
    int64_t chunks = gred_pass_chunks(pass);

    merge->work.positions = chunks;
    merge->work.reduced_rank = 1;
    gred_pass_take_operand(merge, GRED_X, pass, GRED_OUT);
    gred_pass_drop_operand(merge, GRED_Y);
    gred_pass_drop_operand(merge, GRED_WHERE);
    gred_pass_drop_operand(merge, GRED_PER_ROW);
    *dim = gred_plain_dim(chunks);
    dim->span = gred_pow2_ceil(chunks);
    dim->stride[GRED_X] = pass->work.chunk_stride;
}

gred_status gred_planner_add_fold(struct gred_planner *planner, struct gred_pass *pass)
{
    bool reads_states = pass->work.dtype[GRED_X] == GRED_STATE;

    if (reads_states)
        pass->row = GRED_ROW_NONE;
    partition(planner, pass,
              reads_states  ? GRED_PASS_MERGE
              : pass->pairs ? GRED_PASS_PAIRS
                            : GRED_PASS_FOLD);

    int64_t chunks = gred_pass_chunks(pass);

    if (chunks == 1)
        return gred_planner_append(planner, pass);

    struct gred_pass merge = *pass;

    write_to_workspace(planner, pass, chunks);
    GRED_TRY(gred_planner_append(planner, pass));
    read_states(&merge, pass);
    return gred_planner_add_fold(planner, &merge);
}

/* Gives a row operator's pass the state of each whole row. */
static gred_status add_row_states(struct gred_planner *planner, struct gred_pass *pass)
{
    struct gred_pass fold = *pass;

    fold.work.k = fold.work.k_axis_rank = 0;
    write_to_workspace(planner, &fold, 1);
    gred_pass_take_operand(pass, GRED_PER_ROW, &fold, GRED_OUT);
    return gred_planner_add_fold(planner, &fold);
}

/* The same, but each row's state is followed by those of its chunks; see state_with_maximum(). */
static gred_status add_row_and_chunk_states(struct gred_planner *planner, struct gred_pass *pass)
{
    struct gred_pass fold = *pass;
    int64_t states = 1 + gred_ceil_div(pass->work.positions, GRED_ROW_CHUNK);

    if (pass->work.positions > LONGEST_ROW_WITH_CHUNK_STATES)
        return gred_fail(planner->visitor.error, GRED_ERR_LIMIT,
                         "the smallest probabilities are for rows of up to %d elements; "
                         "log-probabilities have no such limit",
                         LONGEST_ROW_WITH_CHUNK_STATES);
    fold.work.k = fold.work.k_axis_rank = 0;
    fold.is_outer = false; /* which keeps the states of a row together */
    write_to_workspace(planner, &fold, states);
    fold.is_outer = pass->is_outer;
    gred_pass_take_operand(pass, GRED_PER_ROW, &fold, GRED_OUT);
    pass->work.size[GRED_PER_ROW] *= (int32_t)states;

    struct gred_pass merge = fold;

    fold.operands[GRED_OUT].offset += fold.work.chunk_stride;
    fold.keeps_chunks = true;
    partition(planner, &fold, GRED_PASS_FOLD);
    GRED_TRY(gred_planner_append(planner, &fold));
    read_states(&merge, &fold);
    return gred_planner_add_fold(planner, &merge);
}

/*
 * Selects from elements, and then from the candidates of their chunks until one chunk is left.
 * Candidates are packed, and so need no strides. The reduced dimensions therefore stay those of the
 * elements, and the last pass can still find the position of an index.
 */
gred_status gred_planner_add_select(struct gred_planner *planner, struct gred_pass *pass)
{
    partition(planner, pass, GRED_PASS_SELECT);

    int64_t chunks = gred_pass_chunks(pass);

    if (chunks == 1)
        return gred_planner_append(planner, pass);

    struct gred_pass next = *pass;

    pass->row = GRED_ROW_NONE;
    gred_pass_drop_operand(pass, GRED_PER_ROW);
    gred_pass_drop_operand(pass, GRED_TEMPERATURES);
    write_to_workspace(planner, pass, chunks);
    GRED_TRY(gred_planner_append(planner, pass));

    gred_pass_take_operand(&next, GRED_X, pass, GRED_OUT);
    gred_pass_drop_operand(&next, GRED_WHERE);
    next.work.size[GRED_X] = sizeof(struct gred_candidate);
    next.work.positions = chunks * next.work.k;
    next.is_outer = false;
    return gred_planner_add_select(planner, &next);
}

static gred_status add_topk(struct gred_planner *planner, struct gred_pass *pass)
{
    bool needs_maxima = pass->work.params.smallest && pass->work.positions > GRED_ROW_CHUNK &&
                        gred_row_operators[pass->row].traits & GRED_REUSES_TERMS;

    if (pass->row)
        GRED_TRY((needs_maxima ? add_row_and_chunk_states : add_row_states)(planner, pass));
    /* An omitted NaN comes last, even after the -inf that softmax takes it for. */
    pass->work.params.replace_nan &= !pass->work.params.omit_nan;
    return gred_planner_add_select(planner, pass);
}

static gred_status add_normalize(struct gred_planner *planner, struct gred_pass *pass)
{
    partition(planner, pass, GRED_PASS_NORMALIZE);
    if (gred_pass_chunks(pass) == 1)
        return gred_planner_append(planner, pass);
    GRED_TRY(add_row_states(planner, pass));
    partition(planner, pass, GRED_PASS_APPLY);
    return gred_planner_append(planner, pass);
}

static gred_status visit_data(struct gred_box_visitor *visitor, struct gred_pass *box)
{
    struct gred_planner *planner = GRED_OWNER(visitor, struct gred_planner, visitor);
    const struct gred_partitioner *device = planner->partitioner;
    gred_stage stage = planner->problem->op->info.last_stage;

    planner->workspace_used = planner->workspace_kept;
    if (stage == GRED_ORDER)
        return device->plan_quantiles(planner, box);
    if (stage == GRED_TALLY)
        return device->plan_histogram(planner, box);
    if (stage == GRED_MATCH)
        return device->plan_search(planner, box);
    if (planner->problem->is_grouped)
        return device->plan_groups(planner, box);
    if (stage == GRED_SELECT)
        return add_topk(planner, box);
    return stage == GRED_APPLY ? add_normalize(planner, box) : gred_planner_add_fold(planner, box);
}

static gred_status add_check(struct gred_planner *planner, int slot)
{
    const struct gred_view *list = &planner->problem->views[slot];
    struct gred_pass pass = {.kind = GRED_PASS_CHECK,
                             .word = 8,
                             .operands[GRED_X].memory = slot,
                             .work = {.rows = 1,
                                      .positions = list->count,
                                      .dtype[GRED_X] = list->dtype,
                                      .size[GRED_X] = (int32_t)list->item,
                                      .kept_rank = 1,
                                      .reduced_rank = 1,
                                      .dims = {gred_plain_dim(1), gred_plain_dim(list->count)}}};

    if (!planner->workspace_used)
        gred_planner_reserve(planner, GRED_LISTS * sizeof(int64_t));
    pass.work.dims[1].stride[GRED_X] = list->strides[0];
    pass.work.phase = gred_rule_for(planner->problem, slot, &pass.work.own[GRED_CHECK_LIMIT]);
    gred_pass_use_workspace(&pass, GRED_OUT, planner->plan->verdicts * (int64_t)sizeof(int64_t),
                            GRED_I64, sizeof(int64_t));
    GRED_TRY(planner->partitioner->plan_check(planner, &pass));
    planner->plan->verdicts++;
    planner->plan->needs_zeros = true;
    planner->workspace_kept = planner->workspace_used;
    return GRED_OK;
}

static gred_status visit_padding(struct gred_box_visitor *visitor, struct gred_pass *box)
{
    struct gred_planner *planner = GRED_OWNER(visitor, struct gred_planner, visitor);

    box->word = 4;
    partition(planner, box, GRED_PASS_ZERO);
    return gred_planner_append(planner, box);
}

gred_status gred_plan_make(struct gred_plan *plan, const struct gred_problem *problem,
                           const struct gred_partitioner *partitioner, struct gred_error *error)
{
    struct gred_planner planner = {.visitor = {visit_data, error},
                                   .problem = problem,
                                   .partitioner = partitioner,
                                   .plan = plan};
    gred_status status = GRED_OK;

    *plan = (struct gred_plan){0};
    for (int slot = GRED_OFFSETS; slot < GRED_OUT && !status; slot++)
        if (problem->views[slot].count)
            status = add_check(&planner, slot);
    if (!status)
        status = (gred_problem_searches(problem) ? gred_visit_search
                                                 : gred_visit_data)(problem, &planner.visitor);
    planner.visitor.visit = visit_padding;
    for (int operand = GRED_OUT; operand < GRED_SLOTS && !status; operand++)
        status = gred_visit_padding(problem, operand, &planner.visitor);
    if (!status && partitioner->finish)
        status = partitioner->finish(&planner);
    if (status)
        gred_plan_free(plan);
    return status;
}

void gred_plan_free(struct gred_plan *plan)
{
    free(plan->passes);
    *plan = (struct gred_plan){0};
}

gred_status gred_plan_judge(const struct gred_plan *plan, const int64_t *verdicts,
                            struct gred_error *error)
{
    for (int i = 0; i < plan->count; i++) {
        const struct gred_pass *pass = &plan->passes[i];

        if (pass->kind == GRED_PASS_CHECK && verdicts[pass->verdicts])
            return gred_refuse_entry((enum gred_list_rule)pass->work.phase,
                                     pass->work.positions - verdicts[pass->verdicts],
                                     pass->work.own[GRED_CHECK_LIMIT], error);
    }
    return GRED_OK;
}

int64_t gred_planner_add_piece_states(struct gred_planner *planner, struct gred_pass *pass)
{
    struct gred_work *work = &pass->work;
    int32_t size = gred_folds[pass->fold].fields * pass->word;
    int64_t stride = size, bytes = 2 * gred_pass_chunks(pass) * work->rows * size;

    gred_pass_use_workspace(pass, GRED_PER_ROW, gred_planner_reserve(planner, bytes), GRED_STATE,
                            size);
    for (int d = 0; d < work->kept_rank; d++) {
        work->dims[d].stride[GRED_PER_ROW] = stride;
        stride *= work->dims[d].extent;
    }
    return work->rows * size;
}
