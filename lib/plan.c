/* Turns each box of a problem into passes, chained through a workspace where one is not enough. */
#include "lib/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/boxes.h"
#include "lib/util.h"

#define WORKSPACE_ALIGNMENT 256

struct planner {
    struct gred_box_visitor visitor;
    const struct gred_problem *problem;
    const struct gred_partitioner *partitioner;
    struct gred_plan *plan;
    int64_t workspace_used; /* by the current box; boxes run one after another */
};

int64_t gred_pass_chunks(const struct gred_pass *pass)
{
    return gred_max(gred_ceil_div(pass->work.positions, pass->work.chunk), 1);
}

int64_t gred_pass_slices(const struct gred_pass *pass)
{
    return gred_ceil_div(pass->work.rows, pass->slice_rows) *
           gred_ceil_div(gred_pass_chunks(pass), pass->slice_chunks);
}

/* Slices are numbered in the order of the input's memory. */
struct gred_slice gred_pass_slice(const struct gred_pass *pass, int64_t number)
{
    int64_t chunks = gred_pass_chunks(pass);
    int64_t bands = gred_ceil_div(pass->work.rows, pass->slice_rows);
    int64_t per_band = gred_ceil_div(chunks, pass->slice_chunks);
    int64_t row = (pass->is_outer ? number % bands : number / per_band) * pass->slice_rows;
    int64_t chunk = (pass->is_outer ? number / bands : number % per_band) * pass->slice_chunks;

    return (struct gred_slice){row, gred_min(pass->slice_rows, pass->work.rows - row), chunk,
                               gred_min(pass->slice_chunks, chunks - chunk)};
}

int64_t gred_pass_slice_work(const struct gred_pass *pass)
{
    const struct gred_work *work = &pass->work;

    return gred_min(pass->slice_rows, work->rows) *
           gred_clamp(work->positions, 1, pass->slice_chunks * work->chunk) * pass->weight;
}

enum gred_reach gred_pass_reach(const struct gred_pass *pass, int slot)
{
    if (!gred_slot_is_output(slot))
        return slot == GRED_PER_ROW ? GRED_BY_ROW : GRED_BY_POSITION;
    if (gred_pass_maps_elements(pass))
        return GRED_BY_POSITION;
    if (pass->kind == GRED_PASS_SELECT && pass->work.dtype[GRED_OUT] != GRED_STATE)
        return GRED_BY_RANK;
    return GRED_BY_CHUNK;
}

int64_t gred_pass_bytes(const struct gred_pass *pass, int64_t chunks, int64_t positions)
{
    const int64_t counts[] = {[GRED_BY_ROW] = 1,
                              [GRED_BY_CHUNK] = chunks,
                              [GRED_BY_POSITION] = positions,
                              [GRED_BY_RANK] = pass->work.k};
    int64_t bytes = 0;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        bytes += counts[gred_pass_reach(pass, slot)] * pass->work.size[slot];
    return bytes;
}

static gred_status append(struct planner *planner, const struct gred_pass *pass)
{
    struct gred_plan *plan = planner->plan;
    struct gred_pass *passes = realloc(plan->passes, (size_t)(plan->count + 1) * sizeof *pass);

    if (!passes)
        return gred_no_memory(planner->visitor.error);
    plan->passes = passes;
    passes[plan->count++] = *pass;
    return GRED_OK;
}

static void partition(const struct planner *planner, struct gred_pass *pass,
                      enum gred_pass_kind kind)
{
    pass->kind = kind;
    pass->weight = 1;
    planner->partitioner->partition(planner->partitioner, pass);
}

/* Gives `slot` of `to` the memory, and the strides from row to row, of `from_slot` of `from`. */
static void take_operand(struct gred_pass *to, int slot, const struct gred_pass *from,
                         int from_slot)
{
    to->operands[slot] = from->operands[from_slot];
    to->work.dtype[slot] = from->work.dtype[from_slot];
    to->work.size[slot] = from->work.size[from_slot];
    for (int d = 0; d < to->work.kept_rank + to->work.reduced_rank; d++)
        to->work.dims[d].stride[slot] =
            d < to->work.kept_rank ? from->work.dims[d].stride[from_slot] : 0;
}

static void drop_operand(struct gred_pass *pass, int slot)
{
    static const struct gred_pass nothing;

    take_operand(pass, slot, &nothing, 0);
}

/*
 * Sends the pass's output to `chunks` new states per row, in the order that it writes them. The
 * state of a SELECT pass is k candidates, and those of a row always lie together.
 */
static void write_to_workspace(struct planner *planner, struct gred_pass *pass, int64_t chunks)
{
    struct gred_work *work = &pass->work;
    bool selects = pass->kind == GRED_PASS_SELECT, is_outer = pass->is_outer && !selects;
    int32_t size = selects ? work->k * (int32_t)sizeof(struct gred_candidate)
                           : gred_folds[pass->fold].fields * pass->word;
    int64_t stride = is_outer ? size : size * chunks;

    drop_operand(pass, GRED_OUT);
    drop_operand(pass, GRED_INDICES);
    pass->operands[GRED_OUT].memory = GRED_WORKSPACE;
    pass->operands[GRED_OUT].offset = planner->workspace_used;
    work->dtype[GRED_OUT] = GRED_STATE;
    work->size[GRED_OUT] = size;
    work->chunk_stride = is_outer ? size * work->rows : size;
    for (int d = 0; d < work->kept_rank; d++) {
        work->dims[d].stride[GRED_OUT] = stride;
        stride *= work->dims[d].extent;
    }
    planner->workspace_used += gred_round_up(work->rows * chunks * size, WORKSPACE_ALIGNMENT);
    planner->plan->workspace_bytes =
        gred_max(planner->plan->workspace_bytes, planner->workspace_used);
}

/* Folds the rows of `pass` into its outputs, through as many levels of states as it takes. */
static gred_status add_fold(struct planner *planner, struct gred_pass *pass)
{
    bool reads_states = pass->work.dtype[GRED_X] == GRED_STATE;

    if (reads_states)
        pass->row = GRED_ROW_NONE;
    partition(planner, pass, reads_states ? GRED_PASS_MERGE : GRED_PASS_FOLD);

    int64_t chunks = gred_pass_chunks(pass);

    if (chunks == 1)
        return append(planner, pass);

    struct gred_pass merge = *pass;
    struct gred_dim *dim = &merge.work.dims[merge.work.kept_rank];

    write_to_workspace(planner, pass, chunks);
    GRED_TRY(append(planner, pass));

    merge.work.positions = chunks;
    merge.work.reduced_rank = 1;
    take_operand(&merge, GRED_X, pass, GRED_OUT);
    drop_operand(&merge, GRED_Y);
    drop_operand(&merge, GRED_PER_ROW);
    *dim = gred_plain_dim(chunks);
    dim->span = gred_pow2_ceil(chunks);
    dim->stride[GRED_X] = pass->work.chunk_stride;
    return add_fold(planner, &merge);
}

/* Gives a row operator's pass the state of each whole row. */
static gred_status add_row_states(struct planner *planner, struct gred_pass *pass)
{
    struct gred_pass fold = *pass;

    fold.work.k = fold.work.k_axis_rank = 0;
    write_to_workspace(planner, &fold, 1);
    take_operand(pass, GRED_PER_ROW, &fold, GRED_OUT);
    return add_fold(planner, &fold);
}

/*
 * Selects from elements, and then from the candidates of their chunks until one chunk is left.
 * Candidates are packed, and so need no strides. The reduced dimensions therefore stay those of the
 * elements, and the last pass can still find the position of an index.
 */
static gred_status add_select(struct planner *planner, struct gred_pass *pass)
{
    partition(planner, pass, GRED_PASS_SELECT);

    int64_t chunks = gred_pass_chunks(pass);

    if (chunks == 1)
        return append(planner, pass);

    struct gred_pass next = *pass;

    pass->row = GRED_ROW_NONE;
    drop_operand(pass, GRED_PER_ROW);
    write_to_workspace(planner, pass, chunks);
    GRED_TRY(append(planner, pass));

    take_operand(&next, GRED_X, pass, GRED_OUT);
    next.work.size[GRED_X] = sizeof(struct gred_candidate);
    next.work.positions = chunks * next.work.k;
    next.is_outer = false;
    return add_select(planner, &next);
}

static gred_status add_topk(struct planner *planner, struct gred_pass *pass)
{
    if (pass->row)
        GRED_TRY(add_row_states(planner, pass));
    /* An omitted NaN comes last, even after the -inf that softmax takes it for. */
    pass->work.params.replace_nan &= !pass->work.params.omit_nan;
    return add_select(planner, pass);
}

static gred_status add_normalize(struct planner *planner, struct gred_pass *pass)
{
    partition(planner, pass, GRED_PASS_NORMALIZE);
    if (gred_pass_chunks(pass) == 1)
        return append(planner, pass);
    GRED_TRY(add_row_states(planner, pass));
    partition(planner, pass, GRED_PASS_APPLY);
    return append(planner, pass);
}

static gred_status visit_data(struct gred_box_visitor *visitor, struct gred_pass *box)
{
    struct planner *planner = GRED_OWNER(visitor, struct planner, visitor);

    planner->workspace_used = 0;
    switch (planner->problem->op->info.last_stage) {
    case GRED_SELECT:
        return add_topk(planner, box);
    case GRED_APPLY:
        return add_normalize(planner, box);
    default:
        return add_fold(planner, box);
    }
}

static gred_status visit_padding(struct gred_box_visitor *visitor, struct gred_pass *box)
{
    struct planner *planner = GRED_OWNER(visitor, struct planner, visitor);

    box->word = 4;
    partition(planner, box, GRED_PASS_ZERO);
    return append(planner, box);
}

gred_status gred_plan_make(struct gred_plan *plan, const struct gred_problem *problem,
                           const struct gred_partitioner *partitioner, struct gred_error *error)
{
    struct planner planner = {{visit_data, error}, problem, partitioner, plan, 0};

    *plan = (struct gred_plan){0};

    gred_status status = gred_visit_data(problem, &planner.visitor);

    planner.visitor.visit = visit_padding;
    for (int operand = GRED_OUT; operand < GRED_SLOTS && !status; operand++)
        status = gred_visit_padding(problem, operand, &planner.visitor);
    if (status)
        gred_plan_free(plan);
    return status;
}

void gred_plan_free(struct gred_plan *plan)
{
    free(plan->passes);
    *plan = (struct gred_plan){0};
}

/* Outermost first, like a shape. */
static void print_dims(const struct gred_dim *dims, int rank, FILE *stream)
{
    for (int d = rank - 1; d >= 0; d--)
        if (dims[d].span)
            fprintf(stream, "%" PRId64 "%s", dims[d].valid, d ? "x" : "");
}

static void print_arithmetic(const struct gred_pass *pass, FILE *stream)
{
    const struct gred_row_info *row = &gred_row_operators[pass->row];

    if (pass->work.k)
        fprintf(stream, "; the best %d%s%s", pass->work.k, pass->row ? " of " : "",
                pass->row ? row->name : "");
    else
        fprintf(stream, "; %s",
                pass->row && pass->fold == row->chunk_fold ? row->name
                                                           : gred_folds[pass->fold].name);
    fprintf(stream, ", %d-bit", pass->word * 8);
}

const char *gred_pass_verb(enum gred_pass_kind kind)
{
    static const char *const verbs[] = {
        [GRED_PASS_FOLD] = "fold",   [GRED_PASS_MERGE] = "merge",
        [GRED_PASS_APPLY] = "apply", [GRED_PASS_NORMALIZE] = "normalize",
        [GRED_PASS_ZERO] = "zero",   [GRED_PASS_SELECT] = "select",
    };

    return verbs[kind];
}

void gred_plan_print(const struct gred_plan *plan, const struct gred_partitioner *partitioner,
                     FILE *stream)
{
    for (int i = 0; i < plan->count; i++) {
        const struct gred_pass *pass = &plan->passes[i];
        const struct gred_work *work = &pass->work;

        fprintf(stream, "%d. %s ", i + 1, gred_pass_verb(pass->kind));
        print_dims(work->dims, work->kept_rank, stream);
        if (pass->kind == GRED_PASS_ZERO) {
            fputs(" elements of padding", stream);
        } else {
            fputs(" rows of ", stream);
            if (work->k && work->dtype[GRED_X] == GRED_STATE)
                fprintf(stream, "%" PRId64 " candidates", work->positions);
            else
                print_dims(gred_reduced_dims(work), work->reduced_rank, stream);
            if (gred_pass_chunks(pass) > 1)
                fprintf(stream, " in chunks of %" PRId64, work->chunk);
            print_arithmetic(pass, stream);
        }
        fprintf(stream, "; strategy %s; slices: %" PRId64 "\n", partitioner->strategy_name(pass),
                gred_pass_slices(pass));
    }
}
