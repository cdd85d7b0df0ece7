/*
 * A shared host changes speed from one second to the next. So the rows, the peers and the memory
 * floor take turns, in several rounds, and the best time of each counts, or the median.
 */
#include <math.h>
#include <stdlib.h>

#include "client/cli/bench/bench.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define USUAL_REPEATS 12
#define REPEATS_IN_A_ROUND 4

/* A line of the table. A figure that there is none of is NaN. */
struct line {
    const struct bench_row *row;
    struct bench_traffic traffic;
    double seconds, peer_seconds[BENCH_MAX_PEERS];
    double floor_share, speed_up; /* the latter over the fastest peer */
};

struct table {
    struct line *lines;
    int count;
    struct bench_rates rates;
    double mean_floor_share, mean_speed_up; /* geometric */
};

static const struct bench_row *row_at(int number)
{
    return number < bench_row_count ? &bench_rows[number]
                                    : &bench_extra_rows[number - bench_row_count].row;
}

int bench_choose_rows(const struct bench *bench, struct bench_row *rows, int *count)
{
    int known = bench_row_count + (bench->with_extra_rows ? bench_extra_row_count : 0);

    for (int name = 0; name < bench->name_count; name++) {
        int row = 0;

        while (row < known && strcmp(row_at(row)->name, bench->names[name]) != 0)
            row++;
        if (row == known)
            return fail(EX_USAGE, "the benchmark has no row '%s'", bench->names[name]);
    }
    *count = 0;
    for (int row = 0; row < known; row++) {
        bool wanted = bench->name_count == 0 && row < bench_row_count;

        for (int name = 0; name < bench->name_count; name++)
            wanted |= strcmp(row_at(row)->name, bench->names[name]) == 0;
        rows[*count] = *row_at(row);
        if (bench->bytes)
            bench_row_resize(&rows[*count], bench->bytes);
        *count += wanted;
    }
    return 0;
}

/* ---- Measuring ---- */

/* Our time in a round, and then each peer's, go to every `stride`th place in `times`. */
static int measure_line(struct bench *bench, struct line *line, int repeats, bool checks,
                        double *times, ptrdiff_t stride)
{
    struct bench_trial trial;

    times[0] = NAN;
    TRY(bench_prepare(bench, line->row, &trial));
    TRY(bench_time(&trial, repeats, times));
    if (checks)
        TRY(bench_check(&trial));
    line->traffic = bench_traffic(&trial);
    for (int i = 0; i < bench->peer_count; i++)
        times[(1 + i) * stride] = bench->peers[i].time(&bench->peers[i], bench, line->row, repeats);
    return 0;
}

/* `times` has room for every round of every library on every line. */
static int measure_rounds(struct bench *bench, struct table *table, int repeats, int rounds,
                          double *times)
{
    ptrdiff_t per_line = (ptrdiff_t)(1 + bench->peer_count) * rounds;

    for (int round = 0; round < rounds; round++) {
        int now = repeats / (rounds - round);

        if (bench->device == GRED_DEVICE_CPU)
            TRY(bench_host_rates(bench, &table->rates));
        for (int i = 0; i < table->count; i++)
            TRY(measure_line(bench, &table->lines[i], now, round == 0, times + i * per_line + round,
                             rounds));
        repeats -= now;
    }
    for (struct line *line = table->lines; line < table->lines + table->count; line++) {
        for (int library = 0; library <= bench->peer_count; library++, times += rounds) {
            double median = bench_median(times, (size_t)rounds);

            *(library ? &line->peer_seconds[library - 1] : &line->seconds) =
                bench->by_medians ? median : times[0];
        }
    }
    return 0;
}

static int measure_table(struct bench *bench, struct table *table)
{
    int repeats = bench->repeats ? bench->repeats : USUAL_REPEATS;
    int rounds = bench->by_medians ? repeats : (repeats - 1) / REPEATS_IN_A_ROUND + 1;
    int64_t capacity = 0;

    for (int i = 0; i < table->count; i++)
        if (capacity < bench_input_bytes(table->lines[i].row))
            capacity = bench_input_bytes(table->lines[i].row);
    TRY(bench_open(bench, capacity));
    table->rates = bench->gpu_rates;

    double *times =
        calloc((size_t)rounds * table->count + 1, sizeof *times * (1 + BENCH_MAX_PEERS));
    int code = times ? measure_rounds(bench, table, repeats, rounds, times) : fail_no_memory();

    free(times);
    return code;
}

static void compare(const struct bench *bench, struct table *table)
{
    double log_shares = 0, log_speed_ups = 0;
    int contested = 0;

    for (struct line *line = table->lines; line < table->lines + table->count; line++) {
        line->floor_share = table->rates.read > 0
                                ? bench_floor_seconds(line->traffic, table->rates) / line->seconds
                                : NAN;
        line->speed_up = NAN;
        for (int i = 0; i < bench->peer_count; i++)
            line->speed_up = fmin(line->speed_up, line->peer_seconds[i] / line->seconds);
        log_shares += log(line->floor_share);
        if (!isnan(line->speed_up)) {
            log_speed_ups += log(line->speed_up);
            contested++;
        }
    }
    table->mean_floor_share = exp(log_shares / table->count);
    table->mean_speed_up = contested ? exp(log_speed_ups / contested) : NAN;
}

/* ---- Reporting ---- */

static double gigabytes_per_second(const struct line *line, double seconds)
{
    return (line->traffic.read + line->traffic.written) * 1e-9 / seconds;
}

static void print_cell(double value, int decimals, const char *unit)
{
    if (isnan(value))
        printf(" %9s", "-");
    else
        printf(" %*.*f%s", 9 - (int)strlen(unit), decimals, value, unit);
}

static void print_table(const struct bench *bench, const struct table *table)
{
    put_plain(bench->machine, stdout);
    if (table->rates.read > 0)
        printf("; memory reads %.1f GB/s and copies %.1f GB/s", table->rates.read * 1e-9,
               table->rates.copy * 1e-9);
    printf("\n%-20s %9s %9s %9s", "row", "ms", "GB/s", "of floor");
    for (int i = 0; i < bench->peer_count; i++)
        printf(" %9s", bench->peers[i].name);
    puts(bench->peer_count ? "  speed-up" : "");

    for (const struct line *line = table->lines; line < table->lines + table->count; line++) {
        printf("%-20s", line->row->name);
        print_cell(line->seconds * 1e3, 3, "");
        print_cell(gigabytes_per_second(line, line->seconds), 1, "");
        print_cell(100 * line->floor_share, 0, "%");
        for (int i = 0; i < bench->peer_count; i++)
            print_cell(gigabytes_per_second(line, line->peer_seconds[i]), 1, "");
        if (bench->peer_count)
            print_cell(line->speed_up, 2, "x");
        putchar('\n');
    }
    printf("%-40s", "geometric mean");
    print_cell(100 * table->mean_floor_share, 0, "%");
    if (bench->peer_count) {
        printf("%*s", 10 * bench->peer_count, "");
        print_cell(table->mean_speed_up, 2, "x");
    }
    putchar('\n');
}

/* jansson has no NaN, and gives NULL for it: "o?" makes that null, and "o*" leaves it out. */
static json_t *line_json(const struct bench *bench, const struct line *line)
{
    gred_tensor x = bench_input(line->row);
    json_t *axes = json_array(), *peers = bench->peer_count ? json_object() : NULL;

    for (const char *axis = line->row->axes; *axis; axis++)
        json_array_append_new(axes, json_integer(*axis - '0'));
    for (int i = 0; i < bench->peer_count; i++)
        json_object_set_new(peers, bench->peers[i].name,
                            isnan(line->peer_seconds[i]) ? json_null()
                                                         : json_real(line->peer_seconds[i]));
    return json_pack("{s:s, s:s, s:s, s:o, s:o, s:f, s:f, s:o?, s:o*, s:o*}", "name",
                     line->row->name, "op", gred_op_name(line->row->op), "dtype",
                     gred_dtype_name(x.dtype), "shape", shape_json(&x), "axes", axes, "seconds",
                     line->seconds, "gb_per_second", gigabytes_per_second(line, line->seconds),
                     "floor_share", json_real(line->floor_share), "peer_seconds", peers, "speed_up",
                     json_real(line->speed_up));
}

static int print_table_json(const struct bench *bench, const struct table *table)
{
    json_t *rows = json_array();
    double unit = table->rates.read > 0 ? 1e-9 : NAN;

    for (int i = 0; i < table->count; i++)
        json_array_append_new(rows, line_json(bench, &table->lines[i]));
    return print_json(json_pack(
        "{s:s, s:o, s:o?, s:o?, s:o, s:o?, s:o*}", "device", device_name(bench->device), "machine",
        plain_json(bench->machine), "read_gb_per_second", json_real(table->rates.read * unit),
        "copy_gb_per_second", json_real(table->rates.copy * unit), "rows", rows, "floor_share",
        json_real(table->mean_floor_share), "speed_up", json_real(table->mean_speed_up)));
}

static int run_table(struct bench *bench, struct table *table, struct bench_row *rows)
{
    TRY(bench_choose_rows(bench, rows, &table->count));
    for (int i = 0; i < table->count; i++)
        table->lines[i].row = &rows[i];
    TRY(measure_table(bench, table));
    compare(bench, table);
    if (bench->json)
        return print_table_json(bench, table);
    print_table(bench, table);
    return 0;
}

int bench_table(struct bench *bench)
{
    size_t room = (size_t)bench_row_count + (size_t)bench_extra_row_count;
    struct bench_row *rows = calloc(room, sizeof *rows);
    struct table table = {.lines = calloc(room, sizeof *table.lines)};
    int code = rows && table.lines ? run_table(bench, &table, rows) : fail_no_memory();

    bench_close(bench);
    free(table.lines);
    free(rows);
    return code;
}
