/* What follows from a pass: its slices, how far its operands reach, and a line that describes it.
 */
#include <inttypes.h>

#include "lib/dtype.h"
#include "lib/plan.h"
#include "lib/util.h"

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

int64_t gred_pass_most_slice_work(const struct gred_pass *pass)
{
    return gred_pass_slice_work(pass) +
           gred_min(pass->slice_rows, pass->work.rows) * pass->overrun * pass->weight;
}

static bool walk_alike(const struct gred_pass *a, const struct gred_pass *b, int dim)
{
    return a->work.dims[dim].extent == b->work.dims[dim].extent &&
           a->work.dims[dim].stride[GRED_X] == b->work.dims[dim].stride[GRED_X];
}

bool gred_passes_read_alike(const struct gred_pass *a, const struct gred_pass *b)
{
    return a->is_shareable && b->is_shareable && a->work.chunk == b->work.chunk &&
           a->slice_chunks == b->slice_chunks && a->work.dtype[GRED_X] == b->work.dtype[GRED_X] &&
           a->operands[GRED_X].memory == GRED_X && b->operands[GRED_X].memory == GRED_X &&
           a->operands[GRED_X].offset == b->operands[GRED_X].offset &&
           walk_alike(a, b, GRED_TABLE_DIM) && walk_alike(a, b, GRED_DEPTH_DIM);
}

bool gred_pass_is_exact(const struct gred_pass *pass)
{
    const int32_t *dtype = pass->work.dtype;

    return !gred_is_contrast(pass->fold) &&
           gred_joint_dtype((gred_dtype)dtype[GRED_X], (gred_dtype)dtype[GRED_Y]) == GRED_I8;
}

enum gred_reach gred_pass_reach(const struct gred_pass *pass, int slot)
{
    if (gred_slot_is_list(slot))
        return GRED_BY_LIST;
    if (pass->kind == GRED_PASS_SEARCH && slot == GRED_Y)
        return GRED_BY_ROW;
    if (!gred_slot_is_output(slot))
        return slot < GRED_PER_ROW ? GRED_BY_POSITION : GRED_BY_ROW;
    if (gred_pass_maps_elements(pass))
        return GRED_BY_POSITION;
    if (pass->work.k && pass->work.dtype[GRED_OUT] != GRED_STATE)
        return GRED_BY_RANK;
    return GRED_BY_CHUNK;
}

int64_t gred_pass_bytes(const struct gred_pass *pass, int64_t chunks, int64_t positions)
{
    const int64_t counts[] = {[GRED_BY_ROW] = 1,
                              [GRED_BY_CHUNK] = chunks,
                              [GRED_BY_POSITION] = positions,
                              [GRED_BY_RANK] = pass->work.k,
                              [GRED_BY_LIST] = 0};
    int64_t bytes = 0;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        bytes += counts[gred_pass_reach(pass, slot)] * pass->work.size[slot];
    return bytes;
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
    const char *metric = (const char *[]){"dot", "cosine", "l2"}[pass->work.params.metric];

    if (pass->kind == GRED_PASS_SEARCH)
        fprintf(stream, "; the best %d by %s", pass->work.k, metric);
    else if (pass->kind == GRED_PASS_PAIRS && !gred_is_contrast(pass->fold))
        fprintf(stream, "; %s", metric);
    else if (pass->kind == GRED_PASS_ORDER)
        fprintf(stream, "; %d quantile%s", pass->work.k, pass->work.k == 1 ? "" : "s");
    else if (pass->kind == GRED_PASS_TALLY)
        fprintf(stream, "; %d count%s", pass->work.k, pass->work.k == 1 ? "" : "s");
    else if (pass->work.k)
        fprintf(stream, "; the best %d%s%s", pass->work.k, pass->row ? " of " : "",
                pass->row ? row->name : "");
    else
        fprintf(stream, "; %s",
                pass->row && pass->fold == row->chunk_fold ? row->name
                                                           : gred_folds[pass->fold].name);
    fprintf(stream, ", %d-bit%s", pass->word * 8, pass->work.dtype[GRED_WHERE] ? ", masked" : "");
}

static void print_rows(const struct gred_pass *pass, FILE *stream)
{
    const struct gred_work *work = &pass->work;

    print_dims(work->dims, work->kept_rank, stream);
    fputs(pass->kind != GRED_PASS_SEARCH ? " rows of "
          : work->rows == 1              ? " query on "
                                         : " queries on ",
          stream);
    if (pass->kind == GRED_PASS_SEARCH)
        fprintf(stream, "%" PRId64 " rows of %" PRId64, work->positions,
                work->dims[GRED_DEPTH_DIM].extent);
    else if (pass->kind == GRED_PASS_SELECT && work->dtype[GRED_X] == GRED_STATE)
        fprintf(stream, "%" PRId64 " candidates", work->positions);
    else
        print_dims(gred_reduced_dims(work), work->reduced_rank, stream);
    if (gred_pass_is_grouped(pass))
        fprintf(stream, " in %" PRId64 " groups", work->groups);
    else if (gred_pass_chunks(pass) > 1)
        fprintf(stream, " in chunks of %" PRId64, work->chunk);
    print_arithmetic(pass, stream);
}

const char *gred_pass_verb(enum gred_pass_kind kind)
{
    static const char *const verbs[] = {
        [GRED_PASS_FOLD] = "fold",   [GRED_PASS_MERGE] = "merge",
        [GRED_PASS_APPLY] = "apply", [GRED_PASS_NORMALIZE] = "normalize",
        [GRED_PASS_ZERO] = "zero",   [GRED_PASS_SELECT] = "select",
        [GRED_PASS_CHECK] = "check", [GRED_PASS_COPY] = "copy",
        [GRED_PASS_SORT] = "sort",   [GRED_PASS_GROUPS] = "group",
        [GRED_PASS_ORDER] = "order", [GRED_PASS_TALLY] = "tally",
        [GRED_PASS_PAIRS] = "pair",  [GRED_PASS_SEARCH] = "search",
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
        if (pass->kind == GRED_PASS_CHECK || pass->kind == GRED_PASS_SORT) {
            fprintf(stream, "%" PRId64 " entries of a list", gred_reduced_dims(work)->valid);
        } else if (pass->kind == GRED_PASS_COPY) {
            fprintf(stream, "%" PRId64 " bytes",
                    work->rows * work->positions * work->size[GRED_OUT]);
        } else if (pass->kind == GRED_PASS_ZERO) {
            print_dims(work->dims, work->kept_rank, stream);
            fputs(" elements of padding", stream);
        } else {
            print_rows(pass, stream);
        }
        fprintf(stream, "; strategy %s; slices: %" PRId64 "\n", partitioner->strategy_name(pass),
                gred_pass_slices(pass));
    }
}
