#include "client/library/search_windows.h"

#include <stdlib.h>

#include "kernels/math/candidates.h"

/* A window of a mask has about this many rows for each query, so that batches stay efficient. */
#define ROWS_PER_QUERY 1024

#define WHOLE (-1)

struct window {
    int64_t starts[GRED_SEARCH_AXES], extents[GRED_SEARCH_AXES];
};

/* ---- The size of a window ---- */

/* What the last but one and the last axis of each operand are cut along. */
static const int cuts[GRED_SLOTS][2] = {
    [GRED_X] = {GRED_OF_ROWS, WHOLE},
    [GRED_Y] = {GRED_OF_QUERIES, WHOLE},
    [GRED_WHERE] = {GRED_OF_QUERIES, GRED_OF_ROWS},
    [GRED_OUT] = {GRED_OF_QUERIES, WHOLE},
    [GRED_INDICES] = {GRED_OF_QUERIES, WHOLE},
};

static gred_tensor part_of(const struct gred_search_tiling *tiling, int slot,
                           const struct window *window)
{
    const struct gred_view *view = &tiling->problem->views[slot];
    gred_tensor part = *gred_job_tensor(tiling->job, slot);
    int64_t offset = 0;

    part.layout = NULL;
    for (int axis = 0; axis < view->rank; axis++) {
        int cut = cuts[slot][axis + 2 - view->rank];

        part.strides[axis] = view->strides[axis] / view->item;
        if (cut == WHOLE || view->shape[axis] == 1)
            continue;
        part.shape[axis] = window->extents[cut];
        offset += window->starts[cut] * view->strides[axis];
    }
    gred_tensor_move(&part, offset);
    return part;
}

static bool cuts_rows(const struct gred_search_tiling *tiling)
{
    return tiling->steps[GRED_OF_ROWS] < tiling->shape[GRED_OF_ROWS];
}

/* To be merged, scores and indices come to this process, wherever the outputs are. */
static int64_t bytes_in(const struct gred_search_tiling *tiling, int slot)
{
    struct window window = {.starts = {0}};

    if (gred_slot_is_output(slot) && cuts_rows(tiling))
        return tiling->steps[GRED_OF_QUERIES] * tiling->problem->k * (int64_t)sizeof(int64_t);
    if (!tiling->copied[slot])
        return 0;
    memcpy(window.extents, tiling->steps, sizeof window.extents);

    gred_tensor part = part_of(tiling, slot, &window);

    return gred_mirror_size(&part, gred_slot_is_output(slot));
}

/* The axis to halve for a smaller part of an operand, or WHOLE if there is none. */
static int axis_to_halve(const struct gred_search_tiling *tiling, int slot)
{
    const struct gred_view *view = &tiling->problem->views[slot];
    const int64_t *steps = tiling->steps;
    int chosen = WHOLE;

    if (gred_slot_is_output(slot))
        return steps[GRED_OF_QUERIES] > 1 ? GRED_OF_QUERIES : WHOLE;
    for (int axis = 0; axis < view->rank; axis++) {
        int cut = cuts[slot][axis + 2 - view->rank];

        if (cut != WHOLE && view->strides[axis] && steps[cut] > 1 &&
            (chosen == WHOLE || steps[GRED_OF_ROWS] / ROWS_PER_QUERY > steps[GRED_OF_QUERIES]))
            chosen = cut;
    }
    return chosen;
}

void gred_search_tiling_make(struct gred_search_tiling *tiling, const gred_job *job,
                             const struct gred_problem *problem, const bool copied[GRED_SLOTS],
                             int64_t window_bytes)
{
    *tiling = (struct gred_search_tiling){
        .job = job,
        .problem = problem,
        .shape = {job->queries->rank == 2 ? job->queries->shape[0] : 1, job->x->shape[0]}};
    memcpy(tiling->copied, copied, sizeof tiling->copied);
    memcpy(tiling->steps, tiling->shape, sizeof tiling->steps);
    for (;;) {
        int64_t total = 0, largest = 0;
        int axis = WHOLE;

        for (int slot = 0; slot < GRED_SLOTS; slot++) {
            int64_t bytes = bytes_in(tiling, slot);

            total += bytes;
            if (bytes > largest && axis_to_halve(tiling, slot) != WHOLE) {
                largest = bytes;
                axis = axis_to_halve(tiling, slot);
            }
        }
        if (axis == WHOLE || gred_window_fits(total, window_bytes))
            return;
        tiling->steps[axis] = gred_ceil_div(tiling->steps[axis], 2);
    }
}

/* ---- Merging ---- */

/* For each query of a window, k scores in the type of the output, and their indices. */
struct matches {
    char *scores;
    int64_t *indices;
};

struct run {
    struct gred_flights *flights;
    const struct gred_search_tiling *tiling;
    int64_t k;
    size_t item;             /* bytes of a score */
    struct matches best;     /* of the rows so far */
    struct matches found[2]; /* by the two windows in flight, which count their rows from 0 */
};

/* Without its index, since equal scores are ordered by the merge. */
static candidate match_at(const struct run *run, const struct matches *list, int64_t at)
{
    const struct gred_problem *problem = run->tiling->problem;
    const void *score = list->scores + (size_t)at * run->item;
    uint64_t bits =
        run->item == sizeof(uint32_t) ? *(const uint32_t *)score : *(const uint64_t *)score;
    int number = (int)problem->views[GRED_OUT].dtype;

    if (list->indices[at] < 0)
        return no_candidate();
    return (candidate){.key = match_of(&problem->recipe.params, number, bits, 0).key};
}

/*
 * Counts how many of each list stay, and then fills the places from the last. The rows of `found`
 * come after all those of the best, so they lose ties.
 */
static void merge_query(struct run *run, const struct matches *found, int64_t first, int64_t offset)
{
    const struct matches *best = &run->best;
    int64_t end = first + run->k, kept_end = first, found_end = first;

    for (int64_t place = first; place < end; place++) {
        bool wins = beats(match_at(run, found, found_end), match_at(run, best, kept_end));

        found_end += wins;
        kept_end += !wins;
    }
    for (int64_t place = end - 1; found_end > first; place--) {
        bool is_found = kept_end == first || !beats(match_at(run, found, found_end - 1),
                                                    match_at(run, best, kept_end - 1));
        const struct matches *from = is_found ? found : best;
        int64_t at = is_found ? --found_end : --kept_end;

        memcpy(best->scores + (size_t)place * run->item, from->scores + (size_t)at * run->item,
               run->item);
        best->indices[place] = from->indices[at] + (is_found ? offset : 0);
    }
}

/* Takes in the results of window `number` along the rows. */
static void merge(struct run *run, int64_t queries, int64_t number)
{
    const struct gred_search_tiling *tiling = run->tiling;
    const struct matches *found = &run->found[number % 2];
    int64_t offset = tiling->job->index_offset + number * tiling->steps[GRED_OF_ROWS];

    if (number) {
        for (int64_t query = 0; query < queries; query++)
            merge_query(run, found, query * run->k, offset);
        return;
    }
    memcpy(run->best.scores, found->scores, (size_t)(queries * run->k) * run->item);
    for (int64_t at = 0; at < queries * run->k; at++)
        run->best.indices[at] = found->indices[at] < 0 ? -1 : found->indices[at] + offset;
}

/* ---- Running ---- */

/* With `found`, the results go there and not to the outputs. */
static gred_status send_window(struct run *run, const struct window *window,
                               const struct matches *found)
{
    gred_job job = *run->tiling->job;
    gred_tensor parts[GRED_SLOTS], *out = &parts[GRED_OUT];

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        if (!gred_job_tensor(&job, slot))
            continue;
        parts[slot] = part_of(run->tiling, slot, window);
        gred_job_set_tensor(&job, slot, &parts[slot]);
    }
    if (found) {
        parts[GRED_INDICES] = gred_dense(GRED_I64, out->rank, out->shape, found->indices);
        *out = gred_dense(out->dtype, out->rank, out->shape, found->scores);
        job.indices = &parts[GRED_INDICES];
        job.index_offset = 0;
    }
    return gred_flights_send_window(
        run->flights, &job,
        (uint64_t)(window->extents[GRED_OF_QUERIES] * window->extents[GRED_OF_ROWS]));
}

/* The maximum of one integer is that integer, so this job copies bits to any kind of output. */
static gred_status send_copy(struct run *run, const void *from, gred_dtype dtype,
                             const gred_tensor *to)
{
    gred_tensor x = gred_dense(dtype, to->rank, to->shape, from);
    gred_job copy = gred_job_of(GRED_MAX, &x, to);

    copy.axis_count = 0;
    copy.device = run->tiling->job->device;
    copy.deadline_us = run->tiling->job->deadline_us;
    return gred_flights_send(run->flights, &copy);
}

static gred_status send_best(struct run *run, const struct window *window)
{
    gred_tensor part = part_of(run->tiling, GRED_OUT, window);

    part.dtype = run->item == sizeof(int32_t) ? GRED_I32 : GRED_I64;
    GRED_TRY(send_copy(run, run->best.scores, part.dtype, &part));
    if (!run->tiling->job->indices)
        return GRED_OK;
    part = part_of(run->tiling, GRED_INDICES, window);
    return send_copy(run, run->best.indices, GRED_I64, &part);
}

/* Returns false after the last. */
static bool take_range(const struct gred_search_tiling *tiling, struct window *window, int axis,
                       int64_t number)
{
    int64_t start = number * tiling->steps[axis];

    if (number && start >= tiling->shape[axis])
        return false;
    window->starts[axis] = start;
    window->extents[axis] = gred_min(tiling->steps[axis], tiling->shape[axis] - start);
    return true;
}

/* Each window is merged while the daemon works on the next. */
static gred_status sweep_rows(struct run *run, struct window *window)
{
    int64_t queries = window->extents[GRED_OF_QUERIES], number = 0;

    for (; take_range(run->tiling, window, GRED_OF_ROWS, number); number++) {
        GRED_TRY(send_window(run, window, &run->found[number % 2]));
        if (number)
            merge(run, queries, number - 1);
    }
    GRED_TRY(gred_flights_land(run->flights));
    merge(run, queries, number - 1);
    return send_best(run, window);
}

static gred_status sweep(struct run *run)
{
    const struct gred_search_tiling *tiling = run->tiling;
    struct window window;

    take_range(tiling, &window, GRED_OF_ROWS, 0);
    for (int64_t number = 0; take_range(tiling, &window, GRED_OF_QUERIES, number); number++)
        GRED_TRY(cuts_rows(tiling) ? sweep_rows(run, &window) : send_window(run, &window, NULL));
    return gred_flights_land(run->flights);
}

gred_status gred_search_in_windows(struct gred_flights *flights,
                                   const struct gred_search_tiling *tiling)
{
    struct run run = {.flights = flights,
                      .tiling = tiling,
                      .k = tiling->problem->k,
                      .item = (size_t)tiling->problem->views[GRED_OUT].item};
    struct matches *lists[] = {&run.best, &run.found[0], &run.found[1]};
    size_t count = cuts_rows(tiling) ? (size_t)(tiling->steps[GRED_OF_QUERIES] * run.k) : 0;
    int64_t *memory = calloc(2 * GRED_COUNT(lists) * count + 1, sizeof *memory);

    if (!memory)
        return gred_no_memory(&flights->client->error);
    for (size_t i = 0; i < GRED_COUNT(lists); i++)
        *lists[i] =
            (struct matches){(char *)(memory + 2 * i * count), memory + (2 * i + 1) * count};

    gred_status status = sweep(&run);

    free(memory);
    return status;
}
