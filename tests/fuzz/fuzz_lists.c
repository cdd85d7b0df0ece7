/*
 * Offsets, labels, q and edges, through the CPU's kernels, with every tensor against a forbidden
 * page. A job fails if, and only if, a list has a bad entry, and the message names the first. The
 * end of the input rewrites the lists while the job runs.
 */
#include <inttypes.h>

#include "fuzz.h"
#include "lib/util.h"
#include "tests/unit/fenced.h"

/* It reads as zeros after its end. */
static struct {
    const uint8_t *data;
    size_t size;
} input;

static int64_t take(int bytes)
{
    uint64_t value = 0;

    for (int i = 0; i < bytes && input.size; i++, input.size--)
        value |= (uint64_t)*input.data++ << 8 * i;
    return (int64_t)value;
}

static struct fenced_wish take_wish(void)
{
    static const gred_op ops[] = {GRED_MEAN,    GRED_MAX,      GRED_STATS,  GRED_LOGSUMEXP,
                                  GRED_SOFTMAX, GRED_QUANTILE, GRED_MEDIAN, GRED_HISTOGRAM};
    static const gred_dtype list_types[] = {GRED_I64, GRED_I32, GRED_I16, GRED_I8};
    struct fenced_wish wish = {.op = ops[take(1) % (int)GRED_COUNT(ops)]};
    int64_t flags = take(1), sizes = take(1), rows = take(1) % 20 + 1;
    int64_t length = take(2) % (8192 / rows + 1);

    wish.dtype = flags & 1 ? GRED_F64 : GRED_F32;
    wish.axis = flags >> 1 & 1;
    wish.lines = wish.axis ? rows : length;
    wish.length = wish.axis ? length : rows;
    wish.where = flags >> 2 & 1 ? ALONG_BOTH : ABSENT;
    wish.weights = flags >> 3 & 1 ? ALONG_ROW : ABSENT;
    *(flags >> 4 & 1 ? &wish.labels : &wish.offsets) = list_types[flags >> 5 & 3];
    wish.groups = take(2) % 1024;
    wish.levels = take(1) % 16 + 1;
    wish.threads = (int)(sizes & 3) + 1;
    wish.slice_elements = 16 << (sizes >> 2 & 15);
    return wish;
}

/* Four bytes change an entry of a list. Without those lists, or without bytes, nothing happens. */
static void edit_list(struct fenced_job *job, const struct gred_pass *pass)
{
    if (!input.size || (pass && pass->kind == GRED_PASS_CHECK))
        return;

    int64_t place = take(2), value = take(2), kind = place >> 14;
    int slot = job->tensors[GRED_LABELS].dtype ? GRED_LABELS : GRED_OFFSETS;

    if (job->tensors[GRED_LEVELS].dtype && (place >> 13 & 1 || !job->tensors[slot].dtype))
        slot = GRED_LEVELS;

    int64_t count = fenced_count(job, slot);
    int64_t most = slot == GRED_LABELS ? job->wish.groups : fenced_length(job);
    int64_t high_bits = (int64_t)((uint64_t)value << 48);
    const int64_t values[] = {value % (most + 1), value, -value, high_bits};

    if (count)
        fenced_set(job, slot, (place & 0x1fff) % count,
                   slot == GRED_LEVELS ? high_bits : values[kind]);
}

static int64_t integer_at(const struct fenced_job *job, int slot, int64_t number)
{
    int64_t size = (int64_t)gred_dtype_size(job->tensors[slot].dtype), value = 0;

    memcpy((char *)&value + 8 - size, job->memory[slot] + number * size, (size_t)size);
    return value >> 8 * (8 - size);
}

static bool is_bad(const struct fenced_job *job, int slot, int64_t i)
{
    const double *levels = (const void *)job->memory[GRED_LEVELS];

    if (slot == GRED_LABELS)
        return integer_at(job, slot, i) >= job->wish.groups;
    if (slot == GRED_OFFSETS)
        return integer_at(job, slot, i) < (i ? integer_at(job, slot, i - 1) : 0) ||
               integer_at(job, slot, i) > fenced_length(job);
    if (job->wish.op == GRED_QUANTILE)
        return !(levels[i] >= 0 && levels[i] <= 1);
    return !(levels[i] >= levels[i ? i - 1 : 0]);
}

/* Writes how a message must begin, or nothing if all entries are good. */
static void name_first_fault(const struct fenced_job *job, char *text, size_t size)
{
    const char *names[] = {"offsets", "labels", job->wish.op == GRED_QUANTILE ? "q" : "edges"};

    *text = 0;
    for (int slot = GRED_OFFSETS; slot < GRED_OUT; slot++)
        for (int64_t i = 0, count = fenced_count(job, slot); i < count && !*text; i++)
            if (is_bad(job, slot, i))
                snprintf(text, size, "%s[%" PRId64 "]", names[slot - GRED_OFFSETS], i);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct gred_error error;
    struct fenced_job job;
    char fault[32];

    input.data = data;
    input.size = size;
    fenced_plan(&job, take_wish());

    int64_t edits = take(1);

    fenced_place(&job, edits & 1);
    for (edits /= 2; edits > 0; edits--)
        edit_list(&job, NULL);
    name_first_fault(&job, fault, sizeof fault);
    job.meddle = edit_list;

    gred_status status = fenced_run(&job, cpu_variant_at(0), &error);

    INVARIANT(status == (*fault ? GRED_ERR_INVALID : GRED_OK));
    INVARIANT(!status || strncmp(error.message, fault, strlen(fault)) == 0);
    gred_plan_free(&job.plan);
    return 0;
}
