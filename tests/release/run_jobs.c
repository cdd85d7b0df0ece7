/*
 * Runs every operator with every variation of jobs.py, and on every type of input. For each job
 * that is not refused it prints a description, a tab, and the bytes of the outputs. The standard
 * input holds the matrix. It may use only what the oldest release has.
 */
#include <gpureduce.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROWS = 4, COLUMNS = 40, ELEMENTS = ROWS * COLUMNS };

struct memory {
    double x[ELEMENTS], dy[ELEMENTS];
    int64_t targets[ELEMENTS];
    gred_summary out[ELEMENTS];
    int64_t indices[ELEMENTS];
};

/* What a variation can change besides the members of the job. */
struct choices {
    gred_dtype dtype;
    bool keepdims, indices;
};

/* Written by test_c_library.py. Applies a variation and returns its text, or NULL after the last.
 */
const char *vary(int number, gred_job *job, struct choices *choices);
#ifdef VARIATIONS
#include VARIATIONS
#endif

static gred_client *client;
static struct memory own, *shared;
static gred_job *guarded_job;

static void check(gred_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", gred_last_error(client));
        exit(1);
    }
}

/* A library that reads past the end of an older and shorter struct crashes on this one. */
static void *before_a_forbidden_page(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE))
        abort();
    return pages + page - size;
}

static void print_bytes(const gred_tensor *tensor)
{
    printf(" %s:", gred_dtype_name(tensor->dtype));
    for (int64_t i = 0; i < gred_tensor_bytes(tensor); i++)
        printf("%02x", ((const unsigned char *)tensor->data)[i]);
}

/* Returns false if the job is refused. */
static bool run(gred_op op, gred_dtype dtype, int variation, struct memory *memory, const char *way,
                const gred_windows *windows)
{
    const int64_t shape[] = {ROWS, COLUMNS};
    gred_tensor x = gred_dense(dtype, 2, shape, memory->x);
    gred_tensor dy = gred_dense(dtype, 2, shape, memory->dy);
    gred_tensor targets = gred_dense(GRED_I64, 1, shape, memory->targets);
    gred_explanation plan = {.size = sizeof plan};
    struct choices choices = {0};
    gred_job *job = guarded_job;

    *job = gred_job_along(op, &x, 1, NULL);
    job->dy = op == GRED_SOFTMAX_BACKWARD || op == GRED_LOG_SOFTMAX_BACKWARD ? &dy : NULL;
    job->targets = op == GRED_LOGPROB ? &targets : NULL;
    job->k = op == GRED_TOPK ? 3 : 0;

    const char *text = vary(variation, job, &choices);

    if (gred_explain(client, job, choices.dtype, choices.keepdims, &plan))
        return false;

    gred_tensor out = gred_dense(plan.out_dtype, plan.out_rank, plan.out_shape, memory->out);
    gred_tensor indices = gred_dense(GRED_I64, plan.out_rank, plan.out_shape, memory->indices);

    job->out = &out;
    job->indices = choices.indices ? &indices : NULL;
    memset(memory->out, 0x3f, sizeof memory->out); /* the old output, for beta */
    memset(memory->indices, 0x3f, sizeof memory->indices);
    if (windows ? gred_run_in_windows(client, job, windows, NULL) : gred_run(client, job, NULL))
        return false;

    printf("%s|%s|%s|%s\trank %d", gred_op_name(op), gred_dtype_name(dtype), text, way, out.rank);
    print_bytes(&out);
    if (job->indices)
        print_bytes(&indices);
    printf("\n");
    return true;
}

/* Each way sends other requests. The library has the daemon keep a shared job, and repeats it. */
static void run_in_every_way(gred_op op, gred_dtype dtype, int variation)
{
    const gred_windows windows = {.size = sizeof windows, .bytes = 256};

    if (!run(op, dtype, variation, &own, "copied", NULL))
        return;
    run(op, dtype, variation, &own, "in windows", &windows);
    run(op, dtype, variation, shared, "shared", NULL);
    run(op, dtype, variation, shared, "shared again", NULL);
    run(op, dtype, variation, shared, "shared a third time", NULL);
}

int main(void)
{
    gred_buffer *buffer;
    gred_job unused;

    /* The other types read the bytes of the same floats. */
    if (fread(own.x, sizeof(float), ELEMENTS, stdin) != ELEMENTS)
        return 1;
    memcpy(own.x + ELEMENTS / 2, own.x, sizeof own.x / 2);
    memcpy(own.dy, own.x + 1, sizeof own.dy - sizeof *own.x);
    for (int i = 0; i < ELEMENTS; i++)
        own.targets[i] = 3 * i;

    check(gred_connect(NULL, &client));
    check(gred_shared_alloc(client, sizeof own, &buffer));
    shared = memcpy(gred_buffer_data(buffer), &own, sizeof own);
    guarded_job = before_a_forbidden_page(sizeof *guarded_job);

    for (gred_op op = 1; gred_op_name(op); op++) {
        for (int number = 1; vary(number, &unused, &(struct choices){0}); number++)
            run_in_every_way(op, GRED_F32, number);
        for (gred_dtype dtype = 1; dtype < GRED_STATE; dtype++)
            run_in_every_way(op, dtype, 0);
    }
    gred_disconnect(client);
    return 0;
}
