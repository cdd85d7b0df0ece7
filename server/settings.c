#include "server/settings.h"

#include <errno.h>
#include <getopt.h>
#include <ini.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

#include "kernels/cpu/cpu.h"
#include "kernels/gpu/strategy.h"
#include "lib/util.h"
#include "server/log.h"

struct setting {
    const char *name;
    size_t offset;
    int64_t initial, least, most;
    const char *choices[4]; /* for a word, stored as its index */
    bool text;
    bool live; /* it can be changed by a reload */
    gred_status (*check)(const char *text, struct gred_error *error);
};

static gred_status check_tuning(const char *text, struct gred_error *error)
{
    struct gpu_tuning unused;

    return gpu_tuning_parse(&unused, text, error);
}

static gred_status check_absolute(const char *text, struct gred_error *error)
{
    if (*text && *text != '/')
        return gred_invalid(error, "events-dir is '%s', but must be an absolute path", text);
    return GRED_OK;
}

#define AT(member) offsetof(struct settings, member)
#define NUMBER(initial_, least_, most_) .initial = (initial_), .least = (least_), .most = (most_)
#define QUOTA(name, resource, total_, per_user_)                                           \
    {name, AT(total[resource]), NUMBER(total_, 1, HUGE), .live = true},                    \
    {                                                                                      \
        name "-per-user", AT(per_user[resource]), NUMBER(per_user_, 1, HUGE), .live = true \
    }
#define HUGE (INT64_C(1) << 50)

static const struct setting table[] = {
    {"socket", AT(socket), .text = true},
    {"cache-dir", AT(cache_dir), .text = true},
    {"events-dir", AT(events_dir), .text = true, .check = check_absolute},
    {"cpu-variant", AT(cpu_variant), .text = true},
    {"device", AT(device), .choices = {"auto", "cpu", "gpu"}},
    {"gpu-runtime", AT(gpu_runtime), .choices = {"auto", "hip", "cuda"}},
    {"log-jobs", AT(log_jobs), .choices = {"no", "yes"}, .live = true},
    {"threads", AT(threads), NUMBER(0, 1, 1024)},
    {"drain-seconds", AT(drain_seconds), NUMBER(10, 0, 3600), .live = true},
    {"cpu-slice-elements", AT(cpu_slice_elements), NUMBER(1 << 20, 16, 1 << 24)},
    {"gpu-device", AT(gpu_device), NUMBER(-1, 0, 1023)},
    {"gpu-library-path", AT(gpu_library_path), .text = true},
    {"gpu-wait", AT(gpu_wait), .choices = {"sleep", "spin"}},
    {"gpu-memory-bytes", AT(gpu_memory_bytes), NUMBER(0, 4 * GRED_MIB, HUGE)},
    {"gpu-self-check", AT(gpu_self_check), .initial = 1, .choices = {"no", "yes"}},
    {"gpu-tuning", AT(gpu_tuning), .text = true, .check = check_tuning},
    {"gpu-streams", AT(gpu_streams), NUMBER(4, 1, 32)},
    {"gpu-hang-seconds", AT(gpu_hang_seconds), NUMBER(120, 1, 86400), .live = true},
    {"gpu-piece-bytes", AT(gpu_piece_bytes), NUMBER(16 * GRED_MIB, GRED_MIB, GRED_GIB)},
    {"gpu-pinned-bytes", AT(gpu_pinned_bytes), NUMBER(-1, 0, HUGE), .live = true},
    {"gpu-slice-elements", AT(gpu_slice_elements), NUMBER(1 << 28, 1024, GPU_MOST_SLICE_ELEMENTS),
     .live = true},
    {"cache-kernels", AT(cache_kernels), NUMBER(512, 1, 1 << 20), .live = true},
    {"cache-bytes", AT(cache_bytes), NUMBER(256 * GRED_MIB, 0, HUGE)},
    {"compilers", AT(compilers), NUMBER(4, 1, 256), .live = true},
    {"compile-seconds", AT(compile_seconds), NUMBER(120, 1, 3600), .live = true},

    /* The limits, which come last. */
    {"message-bytes", AT(message_bytes), NUMBER(16 * GRED_MIB, 512 * GRED_KIB, GRED_GIB),
     .live = true},
    {"unanswered-requests", AT(unanswered_requests), NUMBER(4096, 1, 1 << 20), .live = true},
    {"buffers-per-connection", AT(buffers_per_connection), NUMBER(4096, 1, 1 << 20), .live = true},
    QUOTA("connections", RESOURCE_CONNECTIONS, 4096, 1024),
    /* Linux allows a process 65530 mappings. */
    QUOTA("buffers", RESOURCE_BUFFERS, 49152, 16384),
    QUOTA("shared-bytes", RESOURCE_SHARED_BYTES, 0, 0),
    QUOTA("resident-bytes", RESOURCE_RESIDENT_BYTES, 0, 0),
    QUOTA("queued-bytes", RESOURCE_QUEUED_BYTES, 2 * GRED_GIB, 512 * GRED_MIB),
    QUOTA("compiles", RESOURCE_COMPILES, 1024, 256),
    QUOTA("published", RESOURCE_PUBLISHED, 4096, 1024),
};

static const char usage[] =
    "Usage: gpureduced [OPTION]...\n"
    "Runs tensor reductions and softmax for other processes, on a GPU or the CPU.\n"
    "\n"
    "  --socket PATH       listen here (default: $GPUREDUCE_SOCKET, else\n"
    "                      $XDG_RUNTIME_DIR/gpureduce/socket, else /run/gpureduce/socket)\n"
    "  --device auto|cpu|gpu\n"
    "                      cpu: load no GPU runtime; gpu: fail without a GPU, and run\n"
    "                      jobs there unless they ask for the CPU (default: auto)\n"
    "  --gpu-device N      use this GPU of the host's (default: the first card)\n"
    "  --threads N         CPU workers (default: one for each core within the CPU limit)\n"
    "  --cache-dir DIR     keep compiled GPU kernels here (default: ~/.cache/gpureduce)\n"
    "  --config FILE       read 'name = value' lines, again on SIGHUP; flags take precedence\n"
    "  --check-config      check the file and the flags, and exit\n"
    "  --set NAME=VALUE    set anything that the file can\n"
    "  --help, --version\n"
    "\n"
    "Settings:\n";

static int64_t *number_in(const struct settings *settings, const struct setting *setting)
{
    return (int64_t *)(void *)((char *)settings + setting->offset);
}

/* A whole number, perhaps followed by K, M, G or T for a power of 1024. */
static bool read_number(const char *text, int64_t *number)
{
    static const char units[] = "KMGT";
    char *end;

    errno = 0;
    *number = strtoll(text, &end, 10);
    if (errno || end == text)
        return false;
    if (!*end)
        return true;

    const char *unit = strchr(units, *end);

    return unit && !end[1] &&
           !__builtin_mul_overflow(*number, GRED_KIB << 10 * (unit - units), number);
}

static gred_status set_word(int64_t *to, const struct setting *setting, const char *value,
                            struct gred_error *error)
{
    const char *const *choices = setting->choices;

    for (*to = 0; choices[*to]; ++*to)
        if (strcmp(choices[*to], value) == 0)
            return GRED_OK;
    return gred_invalid(error, "%s is '%s', but must be %s%s%s or %s", setting->name, value,
                        choices[0], choices[2] ? ", " : "", choices[2] ? choices[1] : "",
                        choices[*to - 1]);
}

static gred_status set(struct settings *settings, const char *name, const char *value,
                       struct gred_error *error)
{
    const struct setting *setting = table;

    while (strcmp(setting->name, name) != 0)
        if (++setting == table + GRED_COUNT(table))
            return gred_invalid(error, "there is no setting '%s'; --help lists them", name);
    if (setting->text) {
        if (snprintf((char *)settings + setting->offset, PATH_MAX, "%s", value) >= PATH_MAX)
            return gred_invalid(error, "%s is too long", name);
        return setting->check ? setting->check(value, error) : GRED_OK;
    }

    int64_t *number = number_in(settings, setting);

    if (setting->choices[0])
        return set_word(number, setting, value, error);
    if (!read_number(value, number) || *number < setting->least || *number > setting->most)
        return gred_invalid(error,
                            "%s is '%s', but must be a number from %" PRId64 " to %" PRId64
                            ": a whole one, perhaps with K, M, G or T after it",
                            name, value, setting->least, setting->most);
    return GRED_OK;
}

struct file_reader {
    struct settings *settings;
    struct gred_error error;
};

static int set_from_file(void *user, const char *section, const char *name, const char *value)
{
    struct file_reader *reader = user;

    if (*section)
        gred_error_set(&reader->error, GRED_ERR_INVALID,
                       "there are no sections, such as [%s]; give each daemon a file", section);
    else if (*value == '"' || *value == '\'')
        gred_error_set(&reader->error, GRED_ERR_INVALID, "write the value of %s without quotes",
                       name);
    else
        (void)set(reader->settings, name, value, &reader->error);
    return !reader->error.status;
}

static gred_status read_file(struct settings *settings, const char *path, struct gred_error *error)
{
    struct file_reader reader = {.settings = settings};

    /* An indented line is a setting like any other, and a line may hold a whole path. */
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = "#;";
    ini_max_line = 2 * PATH_MAX;

    FILE *file = fopen(path, "re");
    int line = file ? ini_parse_file(file, set_from_file, &reader) : -1;

    if (line < 0 || ferror(file))
        gred_error_set(error, GRED_ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    else if (line > 0)
        gred_error_set(error, GRED_ERR_INVALID, "%s:%d: %s", path, line,
                       reader.error.status ? reader.error.message
                                           : "expected 'name = value' in UTF-8");
    if (file)
        fclose(file);
    return error->status;
}

static gred_status set_from_flag(struct settings *settings, const char *flag, const char *value,
                                 struct gred_error *error)
{
    char name[64];

    if (strcmp(flag, "set") == 0) {
        size_t length = strcspn(value, "=");

        snprintf(name, sizeof name, "%.*s", (int)length, value);
        flag = name;
        value += length + (value[length] == '=');
    }
    return set(settings, flag, value, error);
}

static void print_help(void)
{
    fputs(usage, stdout);
    for (size_t i = 0; i < GRED_COUNT(table); i++)
        printf("  %-24s%s", table[i].name, i % 3 == 2 || i + 1 == GRED_COUNT(table) ? "\n" : "");
}

enum { FLAG_SETTING = 's', FLAG_CONFIG = 'c', FLAG_CHECK = 'k' };

static int next_flag(int argc, char **argv, const char **name)
{
    static const struct option flags[] = {
        {"socket", required_argument, NULL, FLAG_SETTING},
        {"device", required_argument, NULL, FLAG_SETTING},
        {"gpu-device", required_argument, NULL, FLAG_SETTING},
        {"threads", required_argument, NULL, FLAG_SETTING},
        {"set", required_argument, NULL, FLAG_SETTING},
        {"cache-dir", required_argument, NULL, FLAG_SETTING},
        {"config", required_argument, NULL, FLAG_CONFIG},
        {"check-config", no_argument, NULL, FLAG_CHECK},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {NULL, 0, NULL, 0},
    };
    int index = 0, flag = getopt_long(argc, argv, "h", flags, &index);

    *name = flags[index].name;
    return flag;
}

static gred_status apply_flags(struct settings *settings, int kind, struct gred_error *error)
{
    const char *name;
    int flag;

    optind = 0;
    while ((flag = next_flag(settings->argc, settings->argv, &name)) != -1)
        if (flag == kind)
            GRED_TRY(kind == FLAG_CONFIG ? read_file(settings, optarg, error)
                                         : set_from_flag(settings, name, optarg, error));
    return GRED_OK;
}

/* Returns an exit code. Flags override the file wherever they stand. */
static int read_all(struct settings *settings, int argc, char **argv, struct gred_error *error)
{
    *settings = (struct settings){.argc = argc, .argv = argv};
    error->status = GRED_OK;
    for (size_t i = 0; i < GRED_COUNT(table); i++)
        if (!table[i].text)
            *number_in(settings, &table[i]) = table[i].initial;
    if (apply_flags(settings, FLAG_CONFIG, error))
        return EX_CONFIG;
    return apply_flags(settings, FLAG_SETTING, error) ? EX_USAGE : EX_OK;
}

void settings_load(struct settings *settings, int argc, char **argv)
{
    struct gred_error error;
    bool only_checks = false;
    const char *name;
    int flag;

    optind = 0;
    while ((flag = next_flag(argc, argv, &name)) != -1) {
        only_checks |= flag == FLAG_CHECK;
        if (flag == 'h')
            print_help();
        else if (flag == 'v')
            puts("gpureduced " GRED_VERSION);
        if (strchr("hv?", flag))
            exit(flag == '?' ? EX_USAGE : EX_OK);
    }
    if (optind < argc) {
        log_line(LOG_ERR, "unexpected argument '%s'; try --help", argv[optind]);
        exit(EX_USAGE);
    }

    int code = read_all(settings, argc, argv, &error);

    if (!code && *settings->cpu_variant && !cpu_variant_named(settings->cpu_variant)) {
        gred_error_set(&error, GRED_ERR_NO_DEVICE,
                       "this processor cannot run the cpu-variant '%s'; its best is %s",
                       settings->cpu_variant, cpu_variant_at(0)->name);
        code = EX_UNAVAILABLE;
    }
    if (code)
        log_line(LOG_ERR, "%s", error.message);
    if (code || only_checks)
        exit(code);
}

gred_status settings_reload(struct settings *settings, struct gred_error *error)
{
    struct settings fresh;

    if (read_all(&fresh, settings->argc, settings->argv, error))
        return error->status;
    for (const struct setting *setting = table; setting < table + GRED_COUNT(table); setting++) {
        const char *was = (char *)settings + setting->offset,
                   *is = (char *)&fresh + setting->offset;

        if (setting->live)
            *number_in(settings, setting) = *number_in(&fresh, setting);
        else if (setting->text ? strcmp(was, is) != 0 : memcmp(was, is, sizeof(int64_t)) != 0)
            log_line(LOG_WARNING, "the change of %s needs a restart", setting->name);
    }
    return GRED_OK;
}

static const struct setting *setting_at(size_t offset)
{
    const struct setting *setting = table;

    while (setting->offset != offset)
        setting++;
    return setting;
}

const char *settings_name_of(const struct settings *settings, const int64_t *member)
{
    return setting_at((size_t)((const char *)member - (const char *)settings))->name;
}

bool settings_limit_at(const struct settings *settings, size_t number, gred_figure *limit)
{
    number += (size_t)(setting_at(AT(message_bytes)) - table);
    if (number >= GRED_COUNT(table))
        return false;
    *limit = (gred_figure){table[number].name, (uint64_t)*number_in(settings, &table[number])};
    return true;
}
