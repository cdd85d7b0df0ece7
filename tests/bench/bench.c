/* Times rows of shapes.tsv through a running daemon, beside the memory's own speed and a peer. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "bench.h"

#define PATTERN_ELEMENTS (1 << 20)

static const char usage[] =
    "Usage: bench [OPTION]... SHAPES.TSV [ROW]...\n"
    "  --socket PATH   the daemon's\n"
    "  --gpu           on resident buffers and the GPU, rather than shared ones and the CPU\n"
    "  --bytes N       grow or shrink each input to about this size\n"
    "  --repeats N     the best of this many runs counts (7)\n"
    "  --peer COMMAND  also time this shell command's answer to each row; see pytorch.py\n";

static struct {
    gred_client *client;
    bool gpu;
    int64_t bytes;
    int repeats, threads;
    FILE *peer;
    char *sweep_from, *sweep_to;
    int64_t sweep_bytes;
    struct rates rates; /* of the GPU */
} bench = {.repeats = 7};

static void check(gred_status status)
{
    if (status)
        errx(EX_SOFTWARE, "%s", gred_last_error(bench.client));
}

static gred_buffer *allocate(int64_t bytes)
{
    gred_buffer *buffer;

    check((bench.gpu ? gred_resident_alloc : gred_shared_alloc)(bench.client, (uint64_t)bytes,
                                                                &buffer));
    return buffer;
}

/* Seeded values of either sign and of sizes from 1/8 to 2, made straight from random bits. */
static void fill(gred_tensor *tensor)
{
    static uint32_t pattern[PATTERN_ELEMENTS];
    int64_t bytes = gred_tensor_bytes(tensor);
    uint64_t state = 1;

    for (int i = 0; i < PATTERN_ELEMENTS; i++) {
        uint32_t bits =
            (uint32_t)((state = state * 6364136223846793005u + 1442695040888963407u) >> 32);

        pattern[i] = tensor->dtype == GRED_F32    ? (bits & 0x81ffffff) | 0x3e000000
                     : tensor->dtype == GRED_BF16 ? (bits & 0x81ff81ff) | 0x3e003e00
                                                  : (bits & 0x8fff8fff) | 0x30003000;
    }
    tensor->buffer = allocate(bytes);
    for (int64_t at = 0; at < bytes; at += (int64_t)sizeof pattern) {
        uint64_t piece =
            (uint64_t)(bytes - at) < sizeof pattern ? (uint64_t)(bytes - at) : sizeof pattern;

        if (bench.gpu)
            check(gred_buffer_write(tensor->buffer, (uint64_t)at, pattern, piece));
        else
            memcpy((char *)gred_buffer_data(tensor->buffer) + at, pattern, piece);
    }
}

static void run_job(void *job)
{
    gred_report report = {.size = sizeof report};

    check(gred_run(bench.client, job, &report));
    if (report.device != ((gred_job *)job)->device)
        errx(EX_SOFTWARE, "the job ran on the wrong device");
}

/* Seconds for the row, and the bytes that it must read and write. */
static double time_row(const struct row *row, double *read, double *written)
{
    gred_tensor x = gred_dense(row->dtype, row->rank, row->shape, NULL), dy = x, out;
    gred_job job = gred_job_of(row->op, &x, NULL);
    gred_explanation about = {.size = sizeof about};

    job.device = bench.gpu ? GRED_DEVICE_GPU : GRED_DEVICE_CPU;
    job.axis_count = row->axis_count;
    memcpy(job.axes, row->axes, sizeof job.axes);
    fill(&x);
    if (strstr(row->op_name, "backward")) {
        fill(&dy);
        job.dy = &dy;
    }
    check(gred_explain(bench.client, &job, GRED_DTYPE_DEFAULT, 0, &about));
    out = gred_dense(about.out_dtype, about.out_rank, about.out_shape, NULL);
    out.buffer = allocate(gred_tensor_bytes(&out));
    job.out = &out;
    *read = (double)gred_tensor_bytes(&x) * (job.dy ? 2 : 1);
    *written = (double)gred_tensor_bytes(&out);

    double seconds = best_time(run_job, &job, bench.repeats);

    gred_buffer_free(x.buffer);
    gred_buffer_free(dy.buffer);
    gred_buffer_free(out.buffer);
    return seconds;
}

static double time_peer(const struct row *row)
{
    char answer[64];

    dprintf(fileno(bench.peer), "%s %d %d %s %s %s", bench.gpu ? "gpu" : "cpu", bench.threads,
            bench.repeats, row->op_name, row->dtype_name, row->axes_text);
    for (int axis = 0; axis < row->rank; axis++)
        dprintf(fileno(bench.peer), " %" PRId64, row->shape[axis]);
    dprintf(fileno(bench.peer), "\n");
    if (!fgets(answer, sizeof answer, bench.peer))
        errx(EX_UNAVAILABLE, "the peer gave no time for %s", row->name);
    return strtod(answer, NULL);
}

static void start_peer(char *command)
{
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
        posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) ||
        posix_spawnp(&child, "sh", &actions, NULL, (char *[]){"sh", "-c", command, NULL}, environ))
        errx(EX_OSERR, "cannot start the peer");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    bench.peer = fdopen(ends[0], "r");
}

static void report_row(struct row *row)
{
    struct rates rates = bench.rates;
    double read, written;

    if (bench.bytes)
        row_resize(row, bench.bytes);

    double seconds = time_row(row, &read, &written), traffic = (read + written) * 1e-9;

    /* A host's memory speed drifts with its neighbours, so each row gets a fresh yardstick. */
    if (!bench.gpu)
        rates = host_rates(bench.sweep_from, bench.sweep_to, bench.sweep_bytes, bench.threads,
                           bench.repeats);

    /* What is written is copied from the input; the rest of the input is only read. */
    double floor = 2 * written / rates.copy + (read - written) / rates.read;

    printf("%-22s %8.2f %7.1f %7.1f %7.1f %5.0f%%", row->name, seconds * 1e3, traffic / seconds,
           rates.read * 1e-9, rates.copy * 1e-9, 100 * floor / seconds);
    if (bench.peer) {
        double theirs = time_peer(row);

        printf(" %9.1f %7.2fx", traffic / theirs, theirs / seconds);
    }
    putchar('\n');
    fflush(stdout);
}

static void prepare(const char *socket)
{
    gred_daemon_info info = {.size = sizeof info};

    check(gred_connect(socket, &bench.client));
    check(gred_daemon_status(bench.client, &info));
    bench.threads = (int)info.cpu_threads;
    bench.sweep_bytes = bench.bytes ? bench.bytes : 256 << 20;
    if (bench.gpu && !*info.gpu_name)
        errx(EX_UNAVAILABLE, "the daemon has no GPU: %s", info.no_gpu_reason);
    if (bench.gpu) {
        printf("%s, resident buffers\n", info.gpu_name);
        bench.rates = gpu_rates(info.gpu_runtime, bench.sweep_bytes, bench.repeats);
    } else {
        printf("CPU: %s, %d threads, shared buffers\n", info.cpu_variant, bench.threads);
        bench.sweep_from =
            memset(gred_buffer_data(allocate(bench.sweep_bytes)), 1, (size_t)bench.sweep_bytes);
        bench.sweep_to = gred_buffer_data(allocate(bench.sweep_bytes));
    }
    printf("%-22s %8s %7s %7s %7s %6s%s\n", "row", "ms", "GB/s", "read", "copy", "floor",
           bench.peer ? " peer GB/s  speed-up" : "");
}

static bool is_wanted(const struct row *row, char **names)
{
    for (char **name = names; *name; name++)
        if (strcmp(*name, row->name) == 0)
            return true;
    return !*names;
}

int main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"socket", required_argument, NULL, 's'}, {"gpu", no_argument, NULL, 'g'},
        {"bytes", required_argument, NULL, 'b'},  {"repeats", required_argument, NULL, 'r'},
        {"peer", required_argument, NULL, 'p'},   {NULL, 0, NULL, 0}};
    const char *socket = NULL;
    struct row row;
    int flag, rows = 0;

    while ((flag = getopt_long(argc, argv, "", flags, NULL)) != -1 && flag != '?') {
        if (flag == 's')
            socket = optarg;
        else if (flag == 'g')
            bench.gpu = true;
        else if (flag == 'b')
            bench.bytes = strtoll(optarg, NULL, 10);
        else if (flag == 'r')
            bench.repeats = (int)strtol(optarg, NULL, 10);
        else
            start_peer(optarg);
    }
    if (flag == '?' || optind == argc || bench.repeats < 1 || bench.bytes < 0) {
        fputs(usage, stderr);
        return EX_USAGE;
    }

    FILE *shapes = fopen(argv[optind], "re");

    if (!shapes)
        err(EX_NOINPUT, "%s", argv[optind]);
    prepare(socket);
    while (row_read(shapes, &row)) {
        if (is_wanted(&row, argv + optind + 1)) {
            report_row(&row);
            rows++;
        }
    }
    fclose(shapes);
    gred_disconnect(bench.client);
    if (bench.peer && fclose(bench.peer) == 0)
        wait(NULL);
    if (!rows)
        errx(EX_USAGE, "%s has no such row", argv[optind]);
    return EX_OK;
}
