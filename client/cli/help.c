#include "client/cli/help.h"

#include "client/cli/arguments/operand_flags.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define SOCKET_HELP                                                                    \
    "  --socket PATH          the daemon's socket (default: $GPUREDUCE_SOCKET, else\n" \
    "                         the user's, else the system's)\n"

#define FILES_HELP                                                                       \
    "Raw bytes:\n"                                                                       \
    "  --dtype T              their type; for a table, f64 (the default), f32 or i64\n"  \
    "  --shape AxBx...        their extents, row-major\n"                                \
    "Tables, if a message asks for it:\n"                                                \
    "  --separator comma|semicolon|tab|space\n"                                          \
    "  --decimal point|comma\n"                                                          \
    "  --header LINE          the line that names the columns, or 'none'\n"              \
    "  --skip LINES           leave these out, as in 2,40-\n"                            \
    "  --missing LIST         more spellings of NaN, as in '?,-'; '' keeps empty rows\n" \
    "  --columns LIST         take only these, by name or as in 2-5\n"

#define REPORT_HELP                                                 \
    "  -o, --output FILE      write there, as its extension says\n" \
    "  --format table|json|csv|tsv\n" FILES_HELP "The daemon:\n"    \
    "  --device auto|cpu|gpu  where to run\n"                       \
    "  --deadline SECONDS     for each tensor\n" SOCKET_HELP

static const char introduction[] =
    "       gpureduce COMMAND ...\n"
    "Reduces or searches a tensor, or takes its softmax, through the gpureduce daemon.\n"
    "If none is running, it starts one. FILE is .npy, .npz, .safetensors, a PyTorch\n"
    "file, a sharded checkpoint's index or folder, CSV, TSV or raw bytes, of any size.\n"
    "- is standard input, and @NAME or @USER/NAME a tensor published in the daemon.\n"
    "A mask, weights or groups may also be a column or tensor of FILE, by its name,\n"
    "or a list such as 1,0,1. Masks and weights broadcast as in NumPy, as do X and Y.\n"
    "search finds the best k rows of a TABLE, N x D, for each of the QUERIES, Q x D\n"
    "or D. It needs -k, and takes no --axis. Its mask has N values, or Q x N.\n"
    "\n"
    "Examples:\n"
    "  gpureduce stats model.safetensors\n"
    "  gpureduce diff converted.safetensors model.safetensors\n"
    "  gpureduce sum x.npy --axis 0\n"
    "  gpureduce mean sales.csv --axis 0 -o means.csv\n"
    "  gpureduce mean sales.csv --by region --weights units\n"
    "  gpureduce mean hidden.npy --axis 1 --where mask.npy\n"
    "  gpureduce quantile times.npy --q 0.5,0.9,0.99\n"
    "  gpureduce histogram times.npy --bins 20\n"
    "  gpureduce std model.safetensors:wte.weight --out-dtype f64\n"
    "  gpureduce max x.npy --axis -1 --indices --nan omit --json\n"
    "  gpureduce softmax logits.npy --temperature 0.7 -o probabilities.npy\n"
    "  gpureduce topk logits.npy -k 5 --scores probabilities\n"
    "  gpureduce logprob logits.npy tokens.npy\n"
    "  gpureduce cosine before.npy after.npy\n"
    "  gpureduce kl logits.npy quantised-logits.npy\n"
    "  gpureduce compare ours.npy reference.npy --rtol 1e-5 --axis 1\n"
    "  gpureduce search @embeddings queries.npy -k 10 --metric cosine\n"
    "  zcat x.bin.gz | gpureduce argmax - --dtype bf16 --shape 8x50257\n"
    "\n"
    "Commands, each with its own --help:\n"
    "  stats     sum up each tensor of some files, and mark NaN and infinity\n"
    "  diff      show which tensors of two files or folders differ, and by how much\n"
    "  explain   show a job's output, device and plan without running it\n"
    "  replay    run and time the jobs of a log\n"
    "  bench     measure this machine on a table of common shapes\n"
    "  tensors   put, list or remove published tensors\n"
    "  status    show the daemon's devices, memory, cache and clients\n"
    "  top       show each client's load, live\n"
    "  watch     print the daemon's events as JSON lines\n"
    "  metrics   print the daemon's figures for Prometheus\n"
    "  cache     list, warm or clear the GPU's kernel cache\n"
    "  doctor    say why no GPU is in use, or check the GPU against the CPU\n"
    "\n";

static const char result_help[] =
    "The result:\n"
    "  --axis A[,B...]        negative ones count from the end; also 'all', 'none'\n"
    "  --keepdims             keep the reduced axes, with extent 1\n"
    "  --out-dtype T          f16 bf16 f32 f64 i8 u8 i16 u16 i32 u32 i64 bool\n"
    "  -o, --output FILE      write the result there, as its extension says (or .npy)\n"
    "  --format table|json|csv|tsv|npy|safetensors\n"
    "  --json                 print JSON, with the type, shape, device and time\n"
    "  --old-output FILE[:TENSOR]\n"
    "                         the old output, which --beta needs\n"
    "  --indices              print each extreme's index beside it\n"
    "  --indices-output FILE  write the indices there\n"
    "  --index-dtype i64|i32\n";

#define PAGE_WIDTH 80
#define HELP_COLUMN 25

/* The general page leaves out the operator stats, which is a command with a page of its own. */

static void print_usage(void)
{
    puts("Usage: gpureduce OP FILE[:TENSOR] [OPTION]...");
    for (gred_op op = 1; gred_op_describe(op); op++)
        if (gred_op_describe(op)->inputs)
            printf("       gpureduce %s %s [OPTION]...\n", gred_op_name(op),
                   gred_op_describe(op)->inputs);
}

static void print_operators(const char *heading, bool last_axis)
{
    size_t column = PAGE_WIDTH;

    fputs(heading, stdout);
    for (gred_op op = 1; gred_op_describe(op); op++) {
        if (op == GRED_STATS || gred_op_describe(op)->last_axis != last_axis)
            continue;
        if (column + 1 + strlen(gred_op_name(op)) > PAGE_WIDTH)
            column = (size_t)printf("\n ") - 1;
        column += (size_t)printf(" %s", gred_op_name(op));
    }
    putchar('\n');
}

static void print_flag(struct phrase flag, const char *help)
{
    if (strlen(flag.text) + 2 > HELP_COLUMN) {
        puts(flag.text);
        flag.text[0] = '\0';
    }
    printf("%-*s%s\n", HELP_COLUMN, flag.text, help);
}

static void print_option(const gred_option_info *option)
{
    struct phrase flag =
        phrase_of("  %s--%s", strcmp(option->name, "k") == 0 ? "-k, " : "", option->name);
    struct phrase help = phrase_of("%s", option->help);

    if (option->value_name)
        phrase_append(&flag, " %s", option->value_name);
    for (int i = 0; option->type == GRED_OPTION_WORD && option->words[i]; i++)
        phrase_append(&flag, "%c%s", i ? '|' : ' ', option->words[i]);
    if (option->type == GRED_OPTION_REAL)
        phrase_append(&help, " (default: %g)", option->initial);
    print_flag(flag, help.text);
}

/* The command line's own flags that only some operators take: those with the role and the option.
 */
static const struct {
    gred_role role;
    const char *option, *flag, *help;
} companions[] = {
    {GRED_ROLE_LABELS, NULL, "--by COLUMN", "group the rows of a table by this column"},
    {GRED_ROLE_X, "smallest", "--largest true|false", "false is the same as --smallest"},
    {GRED_ROLE_EDGES, NULL, "--range LO,HI",
     "of equal bins (default: the finite minimum and maximum)"},
    {GRED_ROLE_EDGES, NULL, "--edges-output FILE", "write the edges there"},
};

/* A bit for each operator with the role and that group of options, apart from stats. */
static uint64_t takers_of(gred_role role, uint32_t group)
{
    uint64_t takers = 0;

    for (gred_op op = 1; gred_op_describe(op); op++)
        if (op != GRED_STATS && op_takes(op, role) &&
            !(group & ~gred_op_describe(op)->option_groups))
            takers |= UINT64_C(1) << op;
    return takers;
}

/* It names the operators that take the flags below it, or those that do not if they are fewer. */
static void print_heading(uint64_t takers)
{
    uint64_t others = takers_of(GRED_ROLE_X, 0) & ~takers;
    bool by_others = __builtin_popcountll(others) < __builtin_popcountll(takers);
    size_t column = by_others ? (size_t)printf("All but") : 0;

    for (uint64_t left = by_others ? others : takers; left; left &= left - 1) {
        const char *name = gred_op_name((gred_op)__builtin_ctzll(left));

        if (column + strlen(name) + 2 > PAGE_WIDTH)
            column = (size_t)printf("\n") - 1;
        column +=
            (size_t)printf("%s%s%s", column ? " " : "", name, left & (left - 1) ? "," : ":\n");
    }
}

static bool is_listed_with_operands(const gred_option_info *option)
{
    for (gred_role role = 0; gred_role_describe(role); role++)
        if (operand_flag_option(role) == option)
            return true;
    return false;
}

static void print_companions(uint64_t takers, const gred_option_info *option)
{
    for (size_t i = 0; i < COUNT(companions); i++)
        if (companions[i].option ? option && strcmp(option->name, companions[i].option) == 0
                                 : !option && takers_of(companions[i].role, 0) == takers)
            print_flag(phrase_of("  %s", companions[i].flag), companions[i].help);
}

static void print_flags_of(uint64_t takers)
{
    const gred_option_info *option;

    for (gred_role role = 0; gred_role_describe(role); role++) {
        struct operand_flag flag = operand_flag_of(role);

        if (flag.name && takers_of(role, 0) == takers)
            print_flag(phrase_of("  --%s %s", flag.name, flag.value_name), flag.help);
    }
    print_companions(takers, NULL);
    for (int i = 0; (option = gred_option_describe(i)); i++) {
        if (option->field && option->help && takers_of(GRED_ROLE_X, option->group) == takers &&
            !is_listed_with_operands(option)) {
            print_option(option);
            print_companions(takers, option);
        }
    }
}

/* Flags that the same operators take stand under one heading, and the commonest come first. */
static void print_sections(void)
{
    uint64_t sets[GRED_MAX_ROLES + GRED_MAX_OPTIONS], all = takers_of(GRED_ROLE_X, 0);
    const gred_option_info *option;
    size_t count = 0;

    for (gred_role role = 0; gred_role_describe(role); role++)
        if (operand_flag_of(role).name)
            sets[count++] = takers_of(role, 0);
    for (int i = 0; (option = gred_option_describe(i)); i++)
        if (option->field && option->help)
            sets[count++] = takers_of(GRED_ROLE_X, option->group);
    for (int size = __builtin_popcountll(all); size > 0; size--) {
        for (size_t i = 0; i < count; i++) {
            size_t first = 0;

            while (sets[first] != sets[i])
                first++;
            if (first < i || __builtin_popcountll(sets[i]) != size)
                continue;
            if (sets[i] != all)
                print_heading(sets[i]);
            print_flags_of(sets[i]);
        }
    }
}

void print_general_help(void)
{
    const gred_option_info *option;

    print_usage();
    fputs(introduction, stdout);
    print_operators("Operators over all axes, unless --axis names some:", false);
    print_operators("Operators over the last axis, unless --axis names others:", true);
    printf("\n%s", result_help);
    print_sections();
    fputs(FILES_HELP "The daemon:\n", stdout);
    for (int i = 0; (option = gred_option_describe(i)); i++)
        if (!option->field && option->help)
            print_option(option);
    fputs(SOCKET_HELP
          "\n"
          "  -h, --help, --version\n"
          "Of several choices the first is the default. Exit codes follow sysexits.h.\n",
          stdout);
}

const char stats_help[] =
    "Usage: gpureduce stats FILE[:TENSOR]... [OPTION]...\n"
    "Prints a line for each tensor, or each column of a table: the counts of NaN,\n"
    "infinity and zero, and the min, max, mean, std and L2 norm of the finite values.\n"
    "FILE is whatever the operators read. Of a folder, it reads every .safetensors,\n"
    ".npy and .npz file at any depth, or if there is none, every PyTorch file. Other\n"
    "formats, and members that are not numeric, get a notice.\n"
    "\n"
    "Examples:\n"
    "  gpureduce stats model.safetensors --match 'h.0.*'\n"
    "  gpureduce stats run/ --trouble --sort nans\n"
    "  gpureduce stats sales.csv --by region\n"
    "  gpureduce stats checkpoint-*/ --check > report.txt || echo 'do not ship it'\n"
    "  gpureduce stats model.safetensors --json | jq '.tensors | max_by(.max).name'\n"
    "\n"
    "  --match GLOB           only the tensors whose names fit; so does FILE:GLOB\n"
    "  --check                exit with 1 if there is any NaN or infinity\n"
    "  --trouble              show only those with NaN, infinity or nothing but zeros\n"
    "  --sort name|count|min|max|mean|std|norm|nans|infinities|zeros\n"
    "                         the greatest first, but the least min\n"
    "  --histogram            draw each one's finite values, in 16 bins from min to max\n"
    "  --axis A[,B...]        fold only these, with a line for each part that is left\n"
    "  --where FILE           a mask: leave out the elements where it is false\n"
    "  --by COLUMN            a line for each group of a table's rows\n"
    "  --labels FILE          the same by the group at each position of the axis\n"
    "  --groups G             how many groups the labels name\n"
    "  --offsets FILE         the same by where each group begins\n"
    "  --correction C         divide the variance by N - C (default: 0)\n"
    "  --tie first|last       which of equal extremes argmin and argmax name\n"
    "  --json                 print JSON, with every digit, argmin and argmax\n" REPORT_HELP;

const char diff_help[] =
    "Usage: gpureduce diff FILE[:TENSOR] REFERENCE[:TENSOR] [OPTION]...\n"
    "Pairs the tensors of two files or folders, A and B, by name. It prints those\n"
    "whose values differ, worst first, and the names and shapes that do not pair.\n"
    "Formats and types may differ, and two lone tensors pair whatever their names.\n"
    "It exits with 0 if all is the same, and with 1 if anything differs.\n"
    "\n"
    "Examples:\n"
    "  gpureduce diff checkpoint-200/ checkpoint-100/\n"
    "  gpureduce diff half.safetensors model.safetensors --rtol 0.004\n"
    "  gpureduce diff trained.pt model.safetensors --strip-prefix module.\n"
    "  gpureduce diff ours.npy reference.npz:logits --json\n"
    "\n"
    "  --rtol R               a and b match if |a - b| <= A + R |b| (default: 0)\n"
    "  --atol A               the absolute part of that tolerance (default: 0)\n"
    "  --strip-prefix TEXT    take this off the names of both sides; may be repeated\n"
    "  --match GLOB           only the tensors whose names fit; so does FILE:GLOB\n"
    "  --all                  print a line for the tensors that match, too\n"
    "  --json                 print JSON, with every tensor and every digit\n" REPORT_HELP;

const char explain_help[] =
    "Usage: gpureduce explain OP FILE[:TENSOR]... [OPTION]...\n"
    "       gpureduce explain OP --shape AxBx... [SHAPE] [--dtype T] [OPTION]...\n"
    "Shows a job's output, device, plan and workspace without running it. Of a\n"
    "binary file only the header is read, except to count the groups of labels. With\n"
    "--shape, a mask, weights, labels or offsets may be given as a shape too, and\n"
    "SHAPE is that of Y or of the queries.\n"
    "\n"
    "Examples:\n"
    "  gpureduce explain softmax logits.npy\n"
    "  gpureduce explain mean --shape 64x512x768 --axis 1 --where 64x512x1\n"
    "  gpureduce explain search --shape 1000000x384 64x384 -k 10\n"
    "  gpureduce explain mean --shape 64x2048x7x7 --dtype f16 --axis 2,3 \\\n"
    "      --layout nChw16c --out-layout nChw16c\n"
    "\n"
    "  --shape AxBx...        the input's extents\n"
    "  --dtype T              its type (default: f32)\n"
    "  --layout TAG           its oneDNN layout, such as nhwc or aBx16b\n"
    "  --out-layout TAG       the output's; the reduced axes stay if it names them\n"
    "  --json                 print JSON\n" SOCKET_HELP "\n"
    "The operator's own options apply too; 'gpureduce --help' lists them.\n";

const char replay_help[] =
    "Usage: gpureduce replay FILE|- [OPTION]...\n"
    "Runs the problems of a log on seeded data, and prints device, time and GB/s.\n"
    "It reads MIOpenDriver lines (reduce, reducecalculation, reduceextreme, softmax,\n"
    "sum, argmax) and those of 'gpureduced --set log-jobs=yes', and skips all others.\n"
    "\n"
    "Examples:\n"
    "  MIOPEN_ENABLE_LOGGING_CMD=1 python train.py 2> miopen.log\n"
    "  gpureduce replay miopen.log\n"
    "  echo 'MIOpenDriver reducefp16 -D 64,256,56,56 -R 2,3 -O 5' | gpureduce replay -\n"
    "\n"
    "  --shape AxBx...        for reducecalculation, which MIOpen logs without one\n"
    "  --repeat N             report the median of N runs after a warm-up (default: 5)\n"
    "  --device auto|cpu|gpu  where to run, whatever a line says\n"
    "  --json                 print JSON\n" SOCKET_HELP;

const char bench_help[] =
    "Usage: gpureduce bench [ROW]... [OPTION]...\n"
    "Runs the benchmark's shapes, or the named ones, and checks each result. Prints\n"
    "time, GB/s and the share of the memory floor, which it measures in the same run.\n"
    "\n"
    "Examples:\n"
    "  gpureduce bench\n"
    "  gpureduce bench sum-rows softmax-vocab --device cpu --json\n"
    "\n"
    "These rows have further operands or two inputs, and run only by name:\n"
    "  mean-masked softmax-masked softmax-temperatures var-weighted mean-labels\n"
    "  sum-segments median-all quantile-columns histogram-all\n"
    "  vecdot-rows cosine-rows search-one search-f16 search-few search-batch\n"
    "\n"
    "  --bytes N              grow or shrink each row to about N bytes\n"
    "  --repeat N             report the best of N runs of each row\n"
    "  --device auto|cpu|gpu  where to run\n"
    "  --json                 print JSON\n" SOCKET_HELP;

const char tensors_help[] =
    "Usage: gpureduce tensors put NAME FILE[:TENSOR] [--everyone] [--replace] [OPTION]...\n"
    "       gpureduce tensors list [OPTION]...\n"
    "       gpureduce tensors remove NAME... [OPTION]...\n"
    "Publishes one read-only copy of a tensor in the running daemon, on its GPU if it\n"
    "has one. It stays, on your quota, until it is removed or the daemon ends. Other\n"
    "commands take @NAME in place of a file, or @USER/NAME for another user's.\n"
    "\n"
    "Examples:\n"
    "  gpureduce tensors put embeddings model.safetensors:wte.weight --everyone\n"
    "  gpureduce norm @embeddings --axis 1\n"
    "  gpureduce tensors put embeddings newer.npy --everyone --replace\n"
    "  gpureduce tensors remove embeddings\n"
    "\n"
    "  --everyone             let every user of the daemon read it\n"
    "  --replace              if the name is in use, replace its tensor in one step\n"
    "  --as-version N         choose its version, which must be above the last\n"
    "  --json                 print JSON\n" SOCKET_HELP FILES_HELP;

const char status_help[] =
    "Usage: gpureduce status [OPTION]...\n"
    "Shows the running daemon's devices, memory, cache, clients, limits and counters.\n"
    "The daemon's user and root see every client; other users see their own.\n"
    "\n"
    "Examples:\n"
    "  gpureduce status\n"
    "  gpureduce status --json | jq .gpu.name\n"
    "\n"
    "  --json                 print JSON\n" SOCKET_HELP;

const char top_help[] =
    "Usage: gpureduce top [OPTION]...\n"
    "Shows each client's jobs per second, GB/s, queue time and batch size, live, the\n"
    "busiest first; q quits. If the output is not a terminal, it prints one table\n"
    "after another. For the daemon's user and root.\n"
    "\n"
    "Examples:\n"
    "  sudo gpureduce top\n"
    "  gpureduce top --interval 10 --count 1 --json\n"
    "\n"
    "  --interval SECONDS     between updates, from 0.1 (default: 1)\n"
    "  --count N              print N tables, and end\n"
    "  --json                 print a line of JSON for each update\n" SOCKET_HELP;

const char watch_help[] =
    "Usage: gpureduce watch [OPTION]...\n"
    "Prints a line of JSON for each job, connection, kernel and notice of the daemon,\n"
    "and one of kind 'lost' where some are missing. It follows the daemon through\n"
    "restarts. For the daemon's user and root.\n"
    "\n"
    "Examples:\n"
    "  sudo gpureduce watch\n"
    "  gpureduce watch | jq 'select(.kind == \"job\" and .status != \"ok\")'\n"
    "\n"
    "  --count N              end after N events\n" SOCKET_HELP;

const char metrics_help[] =
    "Usage: gpureduce metrics [OPTION]...\n"
    "Prints the daemon's counters and limits in Prometheus's text format. Only the\n"
    "daemon's user and root get the figures of all users.\n"
    "\n"
    "Example, for node_exporter's textfile collector:\n"
    "  gpureduce metrics > gpureduce.new && mv gpureduce.new gpureduce.prom\n"
    "\n" SOCKET_HELP;

const char cache_help[] =
    "Usage: gpureduce cache list [OPTION]...\n"
    "       gpureduce cache warm [FILE|-] [OPTION]...\n"
    "       gpureduce cache clear [OPTION]...\n"
    "GPU kernels are compiled when a job first needs them. warm compiles them now,\n"
    "for the jobs of a log such as replay reads, or else for a set of common jobs.\n"
    "list and clear are for the daemon's user and root.\n"
    "\n"
    "Examples:\n"
    "  gpureduce cache warm --dtype bf16\n"
    "  journalctl -u gpureduce | gpureduce cache warm -\n"
    "\n"
    "  --dtype T              the type of the common jobs (default: f32, f16 and bf16)\n"
    "  --shape AxBx...        for reducecalculation, which MIOpen logs without one\n"
    "  --json                 print JSON\n" SOCKET_HELP;

const char doctor_help[] =
    "Usage: gpureduce doctor [OPTION]...\n"
    "Says why no GPU is in use, and what to do: it looks at the daemon, its settings,\n"
    "the hardware, the driver, the device nodes, the libraries and the compiler. With\n"
    "a GPU it checks a set of jobs bit for bit against the CPU. If no daemon answers,\n"
    "it tries with a private one. It exits with 0 if it finds no problem.\n"
    "\n"
    "Examples:\n"
    "  gpureduce doctor\n"
    "  gpureduce doctor --json | jq '.findings[] | select(.verdict == \"problem\")'\n"
    "\n"
    "  --root DIR             look at DIR/sys and DIR/dev (default: the daemon's own)\n"
    "  --json                 print JSON\n" SOCKET_HELP;
