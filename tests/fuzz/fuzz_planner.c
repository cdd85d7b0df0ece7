/*
 * Jobs, validated and then planned for each device. A plan is walked as a kernel would walk it:
 * every access is in bounds, every input element is read once and every output element written
 * once, padding is zeroed, and no state is read before it is written. Of a large plan only the
 * corners are walked. The same goes for a plan with passes that a device has planned itself, of
 * which only the slices and the places in the workspace are checked.
 */
#include "frames.h"
#include "kernels/cpu/cpu.h"
#include "kernels/gpu/strategy.h"
#include "lib/locate.h"
#include "server/transport/request.h"

#define MOST_WALKED 20000

struct offsets {
    int64_t count, values[GRED_MAX_RANK * MOST_WALKED];
};

static struct walk {
    const struct gred_problem *problem;
    int64_t workspace_bytes;
    bool whole;
    bool *written; /* for each byte of the workspace */
    struct offsets data[GRED_SLOTS], padding[GRED_SLOTS], expected;
} walk;

static void add(struct offsets *offsets, int64_t offset)
{
    INVARIANT(offsets->count < (int64_t)GRED_COUNT(offsets->values));
    offsets->values[offsets->count++] = offset;
}

static int by_offset(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void sort(struct offsets *offsets, bool drops_repeats)
{
    int64_t *values = offsets->values, kept = 0;

    qsort(values, (size_t)offsets->count, sizeof *values, by_offset);
    for (int64_t i = 0; i < offsets->count; i++)
        if (!drops_repeats || !kept || values[i] != values[kept - 1])
            values[kept++] = values[i];
    offsets->count = kept;
}

static void touch_workspace(int64_t offset, int size, bool writes)
{
    INVARIANT(offset >= 0 && offset + size <= walk.workspace_bytes);
    if (walk.whole && writes)
        memset(walk.written + offset, true, (size_t)size);
    else if (walk.whole)
        INVARIANT(!memchr(walk.written + offset, false, (size_t)size));
}

/* Whether an element of an operand serves several elements of x, or several passes. */
static bool is_shared(int slot)
{
    const gred_role_info *role = walk.problem->op->operands[slot];

    return role && (role->broadcasts || role->reach == GRED_LIST || slot == GRED_TEMPERATURES);
}

static void touch(const struct gred_pass *pass, int slot, int64_t offset)
{
    int memory = pass->operands[slot].memory, size = pass->work.size[slot];

    if (!pass->work.dtype[slot])
        return;
    offset += pass->operands[slot].offset;
    if (memory == GRED_WORKSPACE) {
        touch_workspace(offset, size, slot == GRED_OUT);
        return;
    }

    const struct gred_view *view = &walk.problem->views[memory];
    bool rereads =
        pass->kind == GRED_PASS_APPLY || (pass->kind == GRED_PASS_SELECT && walk.problem->op->row);
    bool read_before = rereads && !gred_slot_is_output(memory);

    INVARIANT(gred_slot_is_output(slot) == gred_slot_is_output(memory));
    INVARIANT(size == view->item && offset >= view->low && offset + size <= view->high);
    if (walk.whole && !read_before && !is_shared(memory))
        add(pass->kind == GRED_PASS_ZERO ? &walk.padding[memory] : &walk.data[memory], offset);
}

/* Every number of a range in turn, or only its first and last. */
static int64_t next(int64_t number, int64_t end)
{
    return walk.whole ? number + 1 : gred_max(number + 1, end - 1);
}

static void walk_chunk(const struct gred_pass *pass, int64_t row, int64_t chunk)
{
    const struct gred_work *work = &pass->work;
    struct gred_place start = gred_locate_row(work, row);
    int64_t end = gred_min((chunk + 1) * work->chunk, work->positions);
    bool reads_candidates = work->k && work->dtype[GRED_X] == GRED_STATE;

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        enum gred_reach reach = gred_pass_reach(pass, slot);

        if (reach == GRED_BY_CHUNK || (reach == GRED_BY_ROW && chunk == 0))
            touch(pass, slot, start.offset[slot] + chunk * work->chunk_stride);
        for (int64_t at = 0; reach == GRED_BY_RANK && at < work->k; at = next(at, work->k))
            touch(pass, slot, start.offset[slot] + gred_locate_on_k_axis(work, at).offset[slot]);
    }
    for (int64_t at = chunk * work->chunk; at < end && pass->kind != GRED_PASS_ZERO;
         at = next(at, end)) {
        struct gred_place place = gred_locate_position(work, at);

        if (reads_candidates)
            place = (struct gred_place){.offset[GRED_X] = at * work->size[GRED_X], .left = 1};
        for (int slot = 0; slot < GRED_SLOTS && place.left; slot++)
            if (gred_pass_reach(pass, slot) == GRED_BY_POSITION)
                touch(pass, slot, start.offset[slot] + place.offset[slot]);
    }
}

static void walk_pass(const struct gred_pass *pass)
{
    int64_t slices = gred_pass_slices(pass);
    bool is_own = pass->kind >= GRED_PASS_CHECK;

    INVARIANT(is_own ||
              (pass->work.chunk >= 2 && pass->work.chunk == gred_pow2_floor(pass->work.chunk)));
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (pass->work.dtype[slot] && pass->operands[slot].memory == GRED_WORKSPACE)
            INVARIANT(pass->operands[slot].offset >= 0 &&
                      pass->operands[slot].offset <= walk.workspace_bytes);
    for (int64_t number = 0; number < slices; number = next(number, slices)) {
        struct gred_slice slice = gred_pass_slice(pass, number);
        int64_t cells = slice.rows * slice.chunks;

        INVARIANT(slice.rows > 0 && slice.first_row + slice.rows <= pass->work.rows);
        INVARIANT(slice.chunks > 0 && slice.first_chunk + slice.chunks <= gred_pass_chunks(pass));
        for (int64_t cell = 0; cell < cells && !is_own; cell = next(cell, cells))
            walk_chunk(pass, slice.first_row + cell / slice.chunks,
                       slice.first_chunk + cell % slice.chunks);
    }
}

static int64_t padded_count(const struct gred_view *view)
{
    int64_t count = view->count > 0;

    for (int axis = 0; axis < view->rank; axis++)
        count *= gred_view_padded(view, axis);
    return count;
}

static void expect_offsets(struct offsets *touched, const struct gred_view *view, bool of_padding)
{
    int64_t count = padded_count(view);

    walk.expected.count = 0;
    for (int64_t element = 0; element < count; element++) {
        int64_t offset = 0, rest = element;
        bool is_padding = false;

        for (int axis = 0; axis < view->rank; axis++) {
            int64_t index = gred_take_digit(&rest, gred_view_padded(view, axis));

            is_padding |= index >= view->shape[axis];
            offset += gred_view_offset(view, axis, index);
        }
        if (is_padding == of_padding)
            add(&walk.expected, offset);
    }
    sort(&walk.expected, false);
    sort(touched, of_padding); /* A corner may be zeroed once for each of its axes. */
    INVARIANT(touched->count == walk.expected.count &&
              !memcmp(touched->values, walk.expected.values,
                      (size_t)touched->count * sizeof *touched->values));
}

static void check_plan(const struct gred_problem *problem,
                       const struct gred_partitioner *partitioner)
{
    struct gred_plan plan;
    struct gred_error error;

    if (gred_plan_make(&plan, problem, partitioner, &error))
        return;
    walk.problem = problem;
    walk.workspace_bytes = plan.workspace_bytes;
    walk.whole = true;
    for (int role = 0; role < GRED_SLOTS; role++) {
        walk.whole &= padded_count(&problem->views[role]) <= MOST_WALKED;
        walk.data[role].count = walk.padding[role].count = 0;
    }
    for (int i = 0; i < plan.count; i++)
        walk.whole &= plan.passes[i].kind <= GRED_PASS_CHECK;
    walk.written = calloc(walk.whole ? (size_t)plan.workspace_bytes + 1 : 1, 1);
    for (int i = 0; i < plan.count; i++)
        walk_pass(&plan.passes[i]);
    for (int role = 0; role < GRED_SLOTS && walk.whole; role++) {
        /* With 0 groups or 0 quantiles there are no results, and nothing is read. */
        if (!is_shared(role) && problem->views[GRED_OUT].count)
            expect_offsets(&walk.data[role], &problem->views[role], false);
        if (gred_slot_is_output(role))
            expect_offsets(&walk.padding[role], &problem->views[role], true);
        /* Validation must have refused an output with two elements in one place. */
        for (int64_t i = 1; gred_slot_is_output(role) && i < walk.data[role].count; i++)
            INVARIANT(walk.data[role].values[i - 1] < walk.data[role].values[i]);
    }
    free(walk.written);
    gred_plan_free(&plan);
}

static void check_job(const Gred__Job *message)
{
    struct gred_location apart[GRED_SLOTS];
    struct gred_decoded_job decoded;
    struct gred_problem problem;
    struct gred_error error;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        apart[slot] = (struct gred_location){.space = (uint64_t)slot + 1};
    if (gred_job_decode(&decoded, message, &error) ||
        gred_problem_make(&problem, &decoded.job, &error) ||
        gred_problem_check_memory(&problem, apart, &error))
        return;

    /* The fields that mean nothing to the planner choose the device and its settings. */
    struct cpu_partitioner cpu = cpu_partitioner(4, 16 << message->deadline_us % 21);
    struct gpu_partitioner gpu = gpu_partitioner(&problem, 1024 << message->deadline_us % 20,
                                                 message->follows ? GRED_MIB : 0);

    check_plan(&problem, message->device == GRED__DEVICE__GPU ? &gpu.base : &cpu.base);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct gred_frame frame;
    const uint8_t *body = frames_next(&(struct frames){data, size}, &frame);
    Gred__Request *request = body ? gred__request__unpack(NULL, frame.body_bytes, body) : NULL;

    if (request && request->kind_case == GRED__REQUEST__KIND_JOB)
        check_job(request->job);
    gred__request__free_unpacked(request, NULL);
    return 0;
}
