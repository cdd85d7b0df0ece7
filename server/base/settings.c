#include "server/base/settings.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

#include "kernels/cpu/cpu.h"
#include "kernels/gpu/strategy.h"
#include "lib/util.h"
#include "server/base/log.h"
#include "server/base/settings_file.h"

struct setting {
    const char *name;
    size_t offset;
    int64_t initial, least, most;
    const char *choices[4]; /* for a word, stored as its index */
    bool text;
    bool tenant; /* each use adds a socket to `tenants` */
    bool live;   /* it can be changed by a reload */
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
    {"tenant", AT(tenants), .tenant = true},
    {"cache-dir", AT(cache_dir), .text = true},
    {"events-dir", AT(events_dir), .text = true, .check = check_absolute},
    {"cpu-variant", AT(cpu_variant), .text = true},
    {"device", AT(device), .choices = {"auto", "cpu", "gpu"}},
    {"gpu-runtime", AT(gpu_runtime), .choices = {"auto", "hip", "cuda"}},
    {"log-jobs", AT(log_jobs), .choices = {"no", "yes"}, .live = true},
    {"single-user", AT(single_user), .choices = {"no", "yes"}},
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
    QUOTA("queued-bytes", RESOURCE_QUEUED_BYTES, 0, 0),
    QUOTA("compiles", RESOURCE_COMPILES, 1024, 256),
    QUOTA("published", RESOURCE_PUBLISHED, 4096, 1024),
};

static const char usage[] =
    "Usage: gpureduced [OPTION]...\n"
    "Runs tensor reductions, softmax and search for other processes, on a GPU or CPU.\n"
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

/* NAME:PATH, or NAME:PATH:MODE with the mode in octal. */
static gred_status add_tenant(struct tenant_sockets *tenants, const char *value,
                              struct gred_error *error)
{
    struct tenant_socket tenant = {.mode = MODE_BY_UMASK};
    char text[PATH_MAX], *mode = text, *end;

    snprintf(text, sizeof text, "%s", value);

    const char *name = strsep(&mode, ":"), *path = strsep(&mode, ":");

    if (!path || *path != '/')
        return gred_invalid(error,
                            "tenant is '%s', but must be NAME:PATH or NAME:PATH:MODE, "
                            "with an absolute path",
                            value);
    GRED_TRY(identity_check_tenant(name, error));
    if (strlen(path) >= sizeof tenant.path)
        return gred_invalid(error, "the socket path of tenant %s has %zu bytes; the limit is %zu",
                            name, strlen(path), sizeof tenant.path - 1);
    if (mode) {
        unsigned long bits = strtoul(mode, &end, 8);

        if (*end || end == mode || bits > 0777)
            return gred_invalid(error, "the mode of tenant %s is '%s', but must be octal, as 0660",
                                name, mode);
        tenant.mode = (int)bits;
    }
    for (int i = 0; i < tenants->count; i++)
        if (strcmp(tenants->all[i].path, path) == 0)
            return gred_invalid(error, "%s is already the socket of tenant %s", path,
                                tenants->all[i].name);
    if (tenants->count == MAX_TENANT_SOCKETS)
        return gred_invalid(error, "there are more than %d tenants' sockets", MAX_TENANT_SOCKETS);
    memcpy(tenant.name, name, strlen(name));
    memcpy(tenant.path, path, strlen(path));
    tenants->all[tenants->count++] = tenant;
    return GRED_OK;
}

static bool same_tenants(const struct tenant_sockets *a, const struct tenant_sockets *b)
{
    for (int i = 0; i < a->count; i++)
        if (a->all[i].mode != b->all[i].mode || strcmp(a->all[i].name, b->all[i].name) != 0 ||
            strcmp(a->all[i].path, b->all[i].path) != 0)
            return false;
    return a->count == b->count;
}

static gred_status set(struct settings *settings, const char *name, const char *value,
                       struct gred_error *error)
{
    const struct setting *setting = table;

    while (strcmp(setting->name, name) != 0)
        if (++setting == table + GRED_COUNT(table))
            return gred_invalid(error, "there is no setting '%s'; --help lists them", name);
    if (setting->tenant)
        return add_tenant(&settings->tenants, value, error);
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
            GRED_TRY(kind == FLAG_CONFIG ? settings_file_read(optarg, set, settings, error)
                                         : set_from_flag(settings, name, optarg, error));
    return GRED_OK;
}

/* Returns an exit code. Flags override the file wherever they stand. */
static int read_all(struct settings *settings, int argc, char **argv, struct gred_error *error)
{
    *settings = (struct settings){.argc = argc, .argv = argv};
    error->status = GRED_OK;
    for (size_t i = 0; i < GRED_COUNT(table); i++)
        if (!table[i].text && !table[i].tenant)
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

static bool is_same(const struct setting *setting, const struct settings *a,
                    const struct settings *b)
{
    if (setting->tenant)
        return same_tenants(&a->tenants, &b->tenants);
    if (setting->text)
        return strcmp((const char *)a + setting->offset, (const char *)b + setting->offset) == 0;
    return *number_in(a, setting) == *number_in(b, setting);
}

gred_status settings_reload(struct settings *settings, struct gred_error *error)
{
    struct settings fresh;

    if (read_all(&fresh, settings->argc, settings->argv, error))
        return error->status;
    for (const struct setting *setting = table; setting < table + GRED_COUNT(table); setting++) {
        if (setting->live)
            *number_in(settings, setting) = *number_in(&fresh, setting);
        else if (!is_same(setting, settings, &fresh))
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
