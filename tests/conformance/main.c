/* The conformance suite's command line, and its walk over groups and cases. */
#include <getopt.h>
#include <inttypes.h>

#include "lib/work.h" /* for GRED_NUMERICS_VERSION alone */
#include "suite.h"

#define DEFAULT_SEED 1

static const char usage[] =
    "usage: conformance --socket PATH [--device cpu|gpu] [OPTION...]\n"
    "       conformance --direct avx512|avx2|neon|baseline|best|local [OPTION...]\n"
    "\n"
    "  --size small|normal|huge  small suits the GPU simulator; huge needs 13 GiB (normal)\n"
    "  --group NAME[,NAME...]    only these groups\n"
    "  --without NAME[,NAME...]  not these\n"
    "  --case N                  only this case of each group\n"
    "  --cases N                 how many cases each random group makes\n"
    "  --seed N                  other shapes and data, which have no golden hashes (1)\n"
    "  --hash-only               check golden hashes, but not against the reference\n"
    "  --list                    only name the groups that have cases of this size\n"
    "  --verbose                 print each job and its plan\n";

static const char *const size_names[SIZES] = {"small", "normal", "huge"};

static const struct group *const groups[] = {
    &random_group,
    &strategies_group,
    &order_group,
    &invariance_group,
    &states_group,
    &examples_group,
    &numeric_group,
    &widths_group,
    &accuracy_group,
    &huge_group,
    &random_answers_group,
    &answer_strategies_group,
    &answer_invariance_group,
    &summary_states_group,
    &agreement_group,
    &answer_numeric_group,
    &answer_accuracy_group,
    &tilings_group,
    &conversions_group,
    &masks_group,
    &weights_group,
    &temperatures_group,
    &rankings_group,
    &mask_strategies_group,
    &padding_group,
    &full_mask_group,
    &row_alone_group,
    &chosen_states_group,
    &groups_group,
    &group_strategies_group,
    &group_alone_group,
    &grouped_tour_group,
    &quantiles_group,
    &histograms_group,
    &quantile_strategies_group,
    &sparse_groups_group,
    &bad_lists_group,
    &chosen_examples_group,
    &weighted_accuracy_group,
    &pairs_group,
    &pair_shapes_group,
    &pair_examples_group,
    &pair_states_group,
    &pair_accuracy_group,
    &searches_group,
    &search_shapes_group,
    &search_examples_group,
    &search_tables_group,
    &search_alone_group,
    &contrasts_group,
    &contrast_shapes_group,
    &comparison_states_group,
    &limited_types_group,
    &tour_group,
};

static const struct golden {
    int version;
    const char *size, *group;
    uint64_t hash;
} goldens[] = {
#include "golden.inc"
    {0},
};

struct options {
    const char *socket, *variant;
    gred_device device;
    enum size size;
    uint64_t groups, without; /* a bit for each */
    int64_t seed, only_case, cases;
    bool hash_only, verbose, lists;
};

struct tally {
    int passed, failed, skipped;
};

/* ---- Running ---- */

static void count(struct tally *tally, bool passed)
{
    tally->passed += passed;
    tally->failed += !passed;
}

static bool run_case(struct suite *suite, const struct options *options, const struct group *group,
                     int number)
{
    uint64_t seed = mix(mix((uint64_t)options->seed) + (uint64_t)number);
    char reproduction[128];

    for (const char *letter = group->name; *letter; letter++)
        seed = mix(seed + (uint64_t)*letter);
    snprintf(reproduction, sizeof reproduction, "--size %s --seed %" PRId64 " --group %s --case %d",
             size_names[suite->size], options->seed, group->name, number);
    if (suite->verbose)
        puts(reproduction);
    suite->random.state = seed;
    suite->manners.state = mix(seed);
    suite->reproduction = reproduction;
    suite->failed = false;
    group->run(suite, number);
    suite->reproduction = NULL;
    return !suite->failed;
}

static bool is_golden(const struct suite *suite, const struct group *group)
{
    const char *size = size_names[suite->size];

    for (const struct golden *golden = goldens; golden->version; golden++)
        if (golden->version == GRED_NUMERICS_VERSION && strcmp(golden->size, size) == 0 &&
            strcmp(golden->group, group->name) == 0 && golden->hash == suite->hash)
            return true;
    printf("FAILED golden hash: golden.inc does not have the line\n"
           "{%d, \"%s\", \"%s\", 0x%016" PRIx64 "},\n",
           GRED_NUMERICS_VERSION, size, group->name, suite->hash);
    return false;
}

static void run_group(struct suite *suite, const struct options *options, const struct group *group,
                      struct tally *tally)
{
    int64_t usual = group->cases[suite->size];
    int64_t first = 0, end = group->endless && options->cases ? options->cases : usual;

    if (options->only_case >= 0) {
        first = options->only_case;
        end = group->endless || first < usual ? first + 1 : first;
    }
    if (first == end)
        return;
    suite->hash = 0;
    suite->coverage.count = 0;
    for (int64_t number = first; number < end; number++)
        count(tally, run_case(suite, options, group, (int)number));
    printf("%s: %" PRId64 " cases, hash %016" PRIx64 "\n", group->name, end - first, suite->hash);

    if (options->seed != DEFAULT_SEED || first != 0 || end != usual) {
        printf("SKIPPED %s: the golden hash and coverage are those of the default cases\n",
               group->name);
        tally->skipped++;
        return;
    }
    count(tally, is_golden(suite, group));
    if (group->covers)
        count(tally, group->covers(&suite->coverage, suite->backend->device));
    if (group->covers_in_depth && suite->size != SMALL)
        count(tally, group->covers_in_depth(&suite->coverage, suite->backend->device));
}

static struct backend *open_backend(const struct options *options)
{
    if (options->variant)
        return strcmp(options->variant, "local") == 0 ? local_open()
                                                      : direct_open(options->variant);
#ifdef GRED_KERNELS_ONLY
    fputs("conformance: this build has only the direct back end\n", stderr);
    return NULL;
#else
    return daemon_open(options->socket, options->device);
#endif
}

/* ---- The command line ---- */

static _Noreturn void refuse(const char *what, const char *text)
{
    fprintf(stderr, "conformance: '%s' is not %s\n%s", text, what, usage);
    exit(EX_USAGE);
}

static int64_t parse_number(const char *text, int64_t least)
{
    char *end;
    int64_t number = strtoll(text, &end, 10);

    if (end == text || *end || number < least || number >= INT32_MAX)
        refuse("a number in range", text);
    return number;
}

static int parse_word(const char *text, const char *const *words, int word_count, const char *what)
{
    for (int i = 0; i < word_count; i++)
        if (strcmp(words[i], text) == 0)
            return i;
    refuse(what, text);
}

static uint64_t parse_groups(char *list)
{
    const char *names[COUNT(groups)];
    uint64_t chosen = 0;

    for (int i = 0; i < COUNT(groups); i++)
        names[i] = groups[i]->name;
    while (list)
        chosen |= UINT64_C(1) << parse_word(strsep(&list, ","), names, COUNT(names), "a group");
    return chosen;
}

static struct options parse_options(int argc, char **argv)
{
    static const char *const devices[] = {"cpu", "gpu"};
    static const struct option flags[] = {
        {"socket", required_argument, NULL, 's'}, {"device", required_argument, NULL, 'd'},
        {"direct", required_argument, NULL, 'D'}, {"size", required_argument, NULL, 'z'},
        {"group", required_argument, NULL, 'g'},  {"case", required_argument, NULL, 'c'},
        {"cases", required_argument, NULL, 'n'},  {"seed", required_argument, NULL, 'r'},
        {"hash-only", no_argument, NULL, 'H'},    {"list", no_argument, NULL, 'l'},
        {"verbose", no_argument, NULL, 'v'},      {"without", required_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    struct options options = {.size = NORMAL, .seed = DEFAULT_SEED, .only_case = -1};
    int flag;

    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) != -1) {
        switch (flag) {
        case 's':
            options.socket = optarg;
            break;
        case 'd':
            options.device = GRED_DEVICE_CPU + parse_word(optarg, devices, 2, "a device");
            break;
        case 'D':
            options.variant = optarg;
            break;
        case 'z':
            options.size = parse_word(optarg, size_names, SIZES, "a size");
            break;
        case 'g':
            options.groups |= parse_groups(optarg);
            break;
        case 'w':
            options.without |= parse_groups(optarg);
            break;
        case 'c':
            options.only_case = parse_number(optarg, 0);
            break;
        case 'n':
            options.cases = parse_number(optarg, 1);
            break;
        case 'r':
            options.seed = parse_number(optarg, 0);
            break;
        case 'H':
            options.hash_only = true;
            break;
        case 'l':
            options.lists = true;
            break;
        case 'v':
            options.verbose = true;
            break;
        default:
            fputs(usage, flag == 'h' ? stdout : stderr);
            exit(flag == 'h' ? EX_OK : EX_USAGE);
        }
    }
    if (optind < argc || (!options.lists && !options.socket == !options.variant) ||
        (options.variant && options.device)) {
        fputs(usage, stderr);
        exit(EX_USAGE);
    }
    return options;
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    struct suite suite = {.size = options.size, .verbose = options.verbose};
    struct tally tally = {0};

    if (options.lists) {
        for (int i = 0; i < COUNT(groups); i++)
            if (groups[i]->cases[options.size])
                puts(groups[i]->name);
        return EXIT_SUCCESS;
    }

    /* If a kernel crashes this process, the log should show how far it came. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    suite.backend = open_backend(&options);
    if (!suite.backend)
        return EX_UNAVAILABLE;
    suite.twin = options.hash_only ? NULL : direct_open("best");

    for (int i = 0; i < COUNT(groups); i++)
        if ((!options.groups || options.groups >> i & 1) && !(options.without >> i & 1))
            run_group(&suite, &options, groups[i], &tally);

    suite.backend->close(suite.backend);
    printf("%" PRId64 " jobs ran in %" PRId64 " slices\n", suite.jobs, suite.slices);
    if (suite.twin) {
        suite.twin->close(suite.twin);
        printf("%" PRId64 " results went to the reference; the contract sets no bound on %" PRId64
               "\n",
               suite.results, suite.unpromised);
    }
    printf("%d passed, %d failed, %d skipped\n", tally.passed, tally.failed, tally.skipped);
    return tally.failed || !tally.passed ? EXIT_FAILURE : EXIT_SUCCESS;
}
