#include "client/cli/arguments/arguments.h"

#include <getopt.h>

#include "client/cli/arguments/job_options.h"
#include "client/cli/arguments/operand_flags.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"
#include "client/cli/util/suggest.h"

enum kind {
    SWITCH,
    TEXT,
    TEXTS,
    DTYPE,
    INPUT_DTYPE,
    REPEATS,
    NUMBER,
    SECONDS,
    AXES,
    JOB_OPTION,
    JOB_SWITCH,
    LARGEST,
    OPERAND
};

#define AT(member) offsetof(struct arguments, member)
#define FOR_JOBS (FOR_OPERATORS | FOR_EXPLAIN)
#define FOR_REPORTS (FOR_STATS | FOR_DIFF)
#define FOR_FILES (FOR_JOBS | FOR_REPORTS | FOR_TENSORS)
#define FOR_ALL (~0u)
#define MAX_REPEATS 10000

/* The command line's own flags. Those of the operators come from the library's tables. */
static const struct flag {
    const char *name;
    unsigned commands;
    enum kind kind;
    size_t offset;
} own_flags[] = {
    {"help", FOR_ALL, SWITCH, AT(help)},
    {"version", FOR_ALL, SWITCH, AT(version)},
    {"json", FOR_ALL & ~FOR_METRICS, SWITCH, AT(json)},
    {"socket", FOR_ALL, TEXT, AT(socket)},
    {"device", FOR_JOBS | FOR_REPORTS | FOR_REPLAY | FOR_BENCH, JOB_OPTION, AT(job)},
    {"deadline", FOR_JOBS | FOR_REPORTS, JOB_OPTION, AT(job)},

    {"axis", FOR_JOBS | FOR_STATS, AXES, AT(job)},
    {"keepdims", FOR_JOBS, SWITCH, AT(keepdims)},
    {"out-dtype", FOR_JOBS, DTYPE, AT(out_dtype)},
    {"indices", FOR_JOBS, SWITCH, AT(indices)},
    {"index-dtype", FOR_JOBS, DTYPE, AT(index_dtype)},
    {"index-offset", FOR_JOBS, JOB_OPTION, AT(job)},
    {"by", FOR_JOBS | FOR_STATS | FOR_BENCH, TEXT, AT(by)},
    {"largest", FOR_JOBS, LARGEST, AT(job.smallest)},
    {"range", FOR_JOBS, TEXT, AT(range)},
    {"check", FOR_STATS, SWITCH, AT(check)},
    {"match", FOR_REPORTS, TEXT, AT(match)},
    {"trouble", FOR_STATS, SWITCH, AT(trouble)},
    {"sort", FOR_STATS, TEXT, AT(sort)},
    {"histogram", FOR_STATS, SWITCH, AT(histogram)},
    {"rtol", FOR_JOBS | FOR_DIFF, JOB_OPTION, AT(job)},
    {"atol", FOR_JOBS | FOR_DIFF, JOB_OPTION, AT(job)},
    {"strip-prefix", FOR_DIFF, TEXTS, AT(prefixes)},
    {"all", FOR_DIFF, SWITCH, AT(all)},

    {"output", FOR_OPERATORS | FOR_REPORTS, TEXT, AT(output)},
    {"format", FOR_OPERATORS | FOR_REPORTS, TEXT, AT(format)},
    {"indices-output", FOR_OPERATORS, TEXT, AT(indices_output)},
    {"edges-output", FOR_OPERATORS, TEXT, AT(edges_output)},
    {"old-output", FOR_OPERATORS, TEXT, AT(old_output)},

    {"shape", FOR_FILES | FOR_REPLAY | FOR_CACHE, TEXT, AT(file.shape)},
    {"dtype", FOR_FILES | FOR_CACHE, INPUT_DTYPE, AT(file.dtype)},
    {"separator", FOR_FILES, TEXT, AT(file.separator)},
    {"decimal", FOR_FILES, TEXT, AT(file.decimal)},
    {"header", FOR_FILES, TEXT, AT(file.header)},
    {"skip", FOR_FILES, TEXT, AT(file.skip)},
    {"columns", FOR_FILES, TEXT, AT(file.columns)},
    {"missing", FOR_FILES, TEXT, AT(file.missing)},

    {"layout", FOR_EXPLAIN, TEXT, AT(layout)},
    {"out-layout", FOR_EXPLAIN, TEXT, AT(out_layout)},
    {"repeat", FOR_REPLAY | FOR_BENCH, REPEATS, AT(repeat)},
    {"bytes", FOR_BENCH, NUMBER, AT(bytes)},

    {"everyone", FOR_TENSORS, SWITCH, AT(everyone)},
    {"replace", FOR_TENSORS, SWITCH, AT(replace)},
    {"as-version", FOR_TENSORS, NUMBER, AT(as_version)},
    {"interval", FOR_TOP, SECONDS, AT(interval_us)},
    {"count", FOR_TOP | FOR_WATCH, NUMBER, AT(count)},
    {"root", FOR_DOCTOR, TEXT, AT(root)},
};

/* A flag may be shortened to any prefix that fits no other. These did so before newer flags came.
 */
static const char *const prefixes[][2] = {
    {"l", "layout"},           {"la", "layout"},  {"re", "repeat"},        {"rep", "repeat"},
    {"me", "method"},          {"met", "method"}, {"inde", "index-dtype"}, {"index", "index-dtype"},
    {"index-", "index-dtype"}, {"so", "socket"},  {"al", "alpha"}};

_Static_assert(COUNT(own_flags) + GRED_MAX_OPTIONS + GRED_MAX_ROLES <= MAX_FLAGS,
               "raise MAX_FLAGS");

/* All kinds together. arguments_parse() lists them. */
static struct flag flags[MAX_FLAGS];
static size_t flag_count;

/* `flag_count` if there is no such flag. */
static size_t flag_number(const char *name)
{
    size_t number = 0;

    while (number < flag_count && strcmp(flags[number].name, name) != 0)
        number++;
    return number;
}

static void list_flags(void)
{
    uint32_t of_stats = gred_op_describe(GRED_STATS)->option_groups;
    const gred_option_info *option;

    memcpy(flags, own_flags, sizeof own_flags);
    flag_count = COUNT(own_flags);
    for (gred_role role = 0; gred_role_describe(role); role++)
        if (operand_flag_of(role).name)
            flags[flag_count++] = (struct flag){
                operand_flag_of(role).name, FOR_JOBS | (op_takes(GRED_STATS, role) ? FOR_STATS : 0),
                OPERAND, AT(operands) + role * sizeof(char *)};
    for (int i = 0; (option = gred_option_describe(i)); i++)
        if (option->field && option->help && flag_number(option->name) == flag_count)
            flags[flag_count++] =
                (struct flag){option->name, FOR_JOBS | (option->group & of_stats ? FOR_STATS : 0),
                              option->type == GRED_OPTION_FLAG ? JOB_SWITCH : JOB_OPTION, AT(job)};
}

/* What getopt_long() returns for a word, and for the first row of the table. */
enum { WORD = 1, FIRST_FLAG = 256 };

static const char *long_name(int letter)
{
    return letter == 'h' ? "help" : letter == 'k' ? "k" : letter == 'o' ? "output" : NULL;
}

/* A flag that is also an option's takes a number for all rows, or names one for each. */
static int take_operand(struct arguments *arguments, const char **operand, const char *value)
{
    const gred_option_info *option =
        operand_flag_option((gred_role)(operand - arguments->operands));

    *operand = value;
    if (!option)
        return 0;
    *(double *)((char *)&arguments->job + option->member) = option->initial;
    if (!is_real(value))
        return 0;
    *operand = NULL;
    return job_option_set(&arguments->job, option->name, value);
}

/* Whoever writes --mask FILE has written a prefix of --masked. */
static int take_job_option(gred_job *job, const char *name, const char *value)
{
    int code = job_option_set(job, name, value);

    return code && strcmp(name, "masked") == 0
               ? fail(code, "%s; for a mask, use --where", failure_message())
               : code;
}

static int take_text(struct texts *texts, const char *name, const char *value)
{
    if (!*value)
        return fail(EX_USAGE, "--%s is empty", name);
    if (texts->count == MAX_TEXTS)
        return fail(EX_USAGE, "--%s is given more than %d times", name, MAX_TEXTS);
    texts->list[texts->count++] = value;
    return 0;
}

static int take_flag(struct arguments *arguments, size_t number, const char *value)
{
    const struct flag *flag = &flags[number];
    void *member = (char *)arguments + flag->offset;

    if (flag->kind == AXES && arguments->given[number])
        return fail(EX_USAGE, "--axis is given twice; list several axes as in --axis 0,2");
    arguments->given[number] = true;

    switch (flag->kind) {
    case SWITCH:
        *(bool *)member = true;
        return 0;
    case TEXT:
        *(const char **)member = value;
        return 0;
    case TEXTS:
        return take_text(member, flag->name, value);
    case DTYPE:
        return parse_dtype(flag->name, value, member);
    case INPUT_DTYPE:
        return parse_input_dtype(flag->name, value, member);
    case REPEATS:
        return parse_integer(flag->name, value, 1, MAX_REPEATS, member);
    case NUMBER:
        return parse_integer(flag->name, value, 1, INT64_MAX, member);
    case SECONDS:
        return parse_seconds(flag->name, value, member);
    case AXES:
        return parse_axes(flag->name, value, member);
    case LARGEST:
        return parse_word(flag->name, value, (const char *[]){"true", "false", NULL}, member);
    case OPERAND:
        return take_operand(arguments, member, value);
    default:
        return take_job_option(member, flag->name, flag->kind == JOB_SWITCH ? "yes" : value);
    }
}

/* getopt_long()'s own messages would repeat the word unescaped. */
static int refuse_option(int verdict, const char *word)
{
    if (verdict == ':')
        return fail(EX_USAGE, "%s needs a value", word);
    if (optopt >= FIRST_FLAG)
        return fail(EX_USAGE, "--%s takes no value", flags[optopt - FIRST_FLAG].name);
    if (optopt)
        return fail(EX_USAGE, "there is no option -%c; try --help", optopt);

    struct phrase name = phrase_of("%.*s", (int)strcspn(word + 2, "="), word + 2);
    struct suggestion suggestion = {.typed = name.text};

    /* PyTorch's word for it. */
    if (strcmp(name.text, "dim") == 0)
        suggestion.typed = "axis";
    for (size_t i = 0; i < flag_count; i++)
        suggestion_consider(&suggestion, flags[i].name);
    return fail(EX_USAGE, "there is no option %s%s", word,
                suggestion_phrase(&suggestion, "--", "; try --help").text);
}

/* -:TENSOR is a tensor of the standard input, and not a run of options. */
static int next_argument(int argc, char **argv, const struct option *options)
{
    if (optind > 1 && optind < argc && starts_with(argv[optind], "-:")) {
        optarg = argv[optind++];
        return WORD;
    }
    return getopt_long(argc, argv, "-:hk:o:", options, NULL);
}

int arguments_parse(struct arguments *arguments, int argc, char **argv)
{
    struct option options[MAX_FLAGS + COUNT(prefixes) + 1] = {{0}};
    int found;

    *arguments = (struct arguments){.words = argv, .job = gred_job_of(GRED_OP_NONE, NULL, NULL)};
    list_flags();
    for (size_t i = 0; i < flag_count; i++) {
        bool bare = flags[i].kind == SWITCH || flags[i].kind == JOB_SWITCH;

        options[i] = (struct option){flags[i].name, bare ? no_argument : required_argument, NULL,
                                     FIRST_FLAG + (int)i};
    }
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        options[flag_count + i] = options[flag_number(prefixes[i][1])];
        options[flag_count + i].name = prefixes[i][0];
    }
    while ((found = next_argument(argc, argv, options)) != -1) {
        if (found == WORD)
            argv[arguments->word_count++] = optarg;
        else if (found >= FIRST_FLAG)
            TRY(take_flag(arguments, (size_t)(found - FIRST_FLAG), optarg));
        else if (long_name(found))
            TRY(take_flag(arguments, flag_number(long_name(found)), optarg));
        else
            return refuse_option(found, argv[optind - 1]);
    }
    while (optind < argc)
        argv[arguments->word_count++] = argv[optind++];
    return 0;
}

bool arguments_have(const struct arguments *arguments, const char *option)
{
    return arguments->given[flag_number(option)];
}

bool arguments_have_operands(const struct arguments *arguments)
{
    bool any = arguments->by;

    for (int role = 0; role < GRED_MAX_ROLES; role++)
        any |= arguments->operands[role] != NULL;
    return any;
}

int arguments_check(const struct arguments *arguments, enum command_bit command)
{
    if (command == FOR_CACHE && dtype_is_limited(arguments->file.dtype))
        return fail(EX_USAGE, "the common jobs cannot read %s; warm a log of jobs that do",
                    gred_dtype_name(arguments->file.dtype));
    for (size_t i = 0; i < flag_count; i++)
        if (arguments->given[i] && !(flags[i].commands & command))
            return fail(EX_USAGE, "%s has no option --%s; try 'gpureduce %s --help'",
                        arguments->words[0], flags[i].name, arguments->words[0]);
    return 0;
}

int arguments_verb(const struct arguments *arguments, const char *const *verbs, int *index)
{
    *index = 0;
    return arguments->word_count < 2 ? 0
                                     : parse_word("the action", arguments->words[1], verbs, index);
}

int arguments_end(const struct arguments *arguments, int most)
{
    char *const *words = arguments->words;

    if (arguments->word_count <= most)
        return 0;
    return fail(EX_USAGE, "%s%s%s takes no %s, but got '%s'", words[0], most > 1 ? " " : "",
                most > 1 ? words[1] : "", most > 2 ? "further file" : "file", words[most]);
}
