/* `gpureduce bench` with peers, sweeps and the GPU's memory floor. */
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/util/text.h"
#include "parts.h"

#define GPU_COPY_BYTES (256 << 20)

static const char usage[] =
    "Usage: bench [OPTION]... [ROW]...\n"
    "  --socket PATH        the daemon's\n"
    "  --gpu                on resident buffers and the GPU, rather than shared ones and the CPU\n"
    "  --bytes N            grow or shrink each input to about this size\n"
    "  --repeats N          the best of this many runs counts\n"
    "  --medians            the median of the runs counts instead\n"
    "  --peer NAME=COMMAND  also time this shell command's answer to each row; see peers.py\n"
    "  --json               the table as JSON\n"
    "Instead of the table:\n"
    "  --list               the rows\n"
    "  --cliffs             the time per element over row lengths, along either axis\n"
    "  --scaling            each row beside ten times its data, and the daemon's scratch memory\n"
    "  --logits             the round trip of one softmax of 128,256 logits\n";

static int list_rows(struct bench *bench)
{
    struct bench_row rows[bench_row_count];
    int count;

    TRY(bench_choose_rows(bench, rows, &count));
    puts("name\top\tdtype\tshape\taxes");
    for (const struct bench_row *row = rows; row < rows + count; row++) {
        gred_tensor x = bench_input(row);

        printf("%s\t%s\t%s\t%s", row->name, gred_op_name(row->op), gred_dtype_name(row->dtype),
               shape_phrase(&x).text);
        for (const char *axis = row->axes; *axis; axis++)
            printf("%c%c", axis == row->axes ? '\t' : ',', *axis);
        putchar('\n');
    }
    return 0;
}

static int table_with_floor(struct bench *bench)
{
    gred_daemon_info info = {.size = sizeof info};

    TRY(check(bench->client, gred_daemon_status(bench->client, &info)));
    if (bench->device == GRED_DEVICE_GPU && *info.gpu_name)
        TRY(gpu_rates(info.gpu_runtime, bench->bytes ? bench->bytes : GPU_COPY_BYTES,
                      &bench->gpu_rates));
    return bench_table(bench);
}

static int run(int argc, char **argv, struct bench *bench, struct bench_peer *peers)
{
    static int (*const modes[])(struct bench *) = {table_with_floor, list_rows, sweep_cliffs,
                                                   sweep_scaling, sweep_logits};
    int mode = 0, flag;
    const struct option flags[] = {
        {"socket", required_argument, NULL, 's'}, {"gpu", no_argument, NULL, 'g'},
        {"bytes", required_argument, NULL, 'b'},  {"repeats", required_argument, NULL, 'r'},
        {"medians", no_argument, NULL, 'm'},      {"peer", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},         {"list", no_argument, &mode, 1},
        {"cliffs", no_argument, &mode, 2},        {"scaling", no_argument, &mode, 3},
        {"logits", no_argument, &mode, 4},        {NULL, 0, NULL, 0}};
    const char *socket = NULL;

    while ((flag = getopt_long(argc, argv, "", flags, NULL)) != -1 && flag != '?') {
        if (flag == 's')
            socket = optarg;
        else if (flag == 'g')
            bench->device = GRED_DEVICE_GPU;
        else if (flag == 'b')
            bench->bytes = strtoll(optarg, NULL, 10);
        else if (flag == 'r')
            bench->repeats = (int)strtol(optarg, NULL, 10);
        else if (flag == 'm')
            bench->by_medians = true;
        else if (flag == 'j')
            bench->json = true;
        else if (flag == 'p' && bench->peer_count == BENCH_MAX_PEERS)
            return fail(EX_USAGE, "there is room for %d peers", BENCH_MAX_PEERS);
        else if (flag == 'p')
            TRY(peer_start(&peers[bench->peer_count], optarg));
        bench->peer_count += flag == 'p';
    }
    if (flag == '?' || bench->repeats < 0 || bench->bytes < 0) {
        fputs(usage, stderr);
        return fail(EX_USAGE, "cannot use these options");
    }
    bench->names = argv + optind;
    bench->name_count = argc - optind;
    if (modes[mode] != list_rows) {
        gred_status status = gred_connect(socket, &bench->client);

        TRY(check(bench->client, status));
    }
    return modes[mode](bench);
}

int main(int argc, char **argv)
{
    struct bench_peer peers[BENCH_MAX_PEERS];
    struct bench bench = {.device = GRED_DEVICE_CPU, .peers = peers};

    signal(SIGPIPE, SIG_IGN); /* a peer that has ended is reported by name */
    setvbuf(stdout, NULL, _IOLBF, 0);

    int code = run(argc, argv, &bench, peers);

    if (code)
        notify("%s", failure_message());
    gred_disconnect(bench.client);
    while (bench.peer_count)
        peer_stop(&peers[--bench.peer_count]);
    return code;
}
