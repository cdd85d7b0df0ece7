#include "control.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct gpusim_settings settings;
static int log_fd = -1;

static struct {
    char function[64];
    enum gpusim_fault action;
    uint64_t nth;           /* 0 for every call */
    _Atomic uint64_t calls; /* counted by every thread that calls the function */
} fault;

void gpusim_die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("gpusim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *gpusim_need(void *allocated)
{
    if (!allocated)
        gpusim_die("out of host memory");
    return allocated;
}

static char *format_list(const char *format, va_list arguments)
{
    char *text;
    return gpusim_need(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *gpusim_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

/*
 * ThreadSanitizer sees neither mkostemp() open a descriptor nor libuv close one. With mkostemp(),
 * it would take the write for a race with whoever had the descriptor's number before.
 */
char *gpusim_write_new_file(const char *directory, const void *bytes, size_t size)
{
    unsigned long long name;
    if (getentropy(&name, sizeof name))
        gpusim_die("cannot name a file: %s", strerror(errno));
    char *path = gpusim_format("%s/gpusim-%016llx", directory ?: getenv("TMPDIR") ?: "/tmp", name);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, bytes, size) != (ssize_t)size || close(fd))
        gpusim_die("cannot write %s: %s", path, strerror(errno));
    return path;
}

static uint64_t parse_number(const char *variable, const char *text)
{
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end)
        gpusim_die("%s: '%s' is not a number", variable, text);
    return value;
}

static uint64_t read_number(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text && *text ? parse_number(variable, text) : otherwise;
}

static void parse_fault(const char *text)
{
    static const char *const actions[] = {"", "fail", "refuse", "overload", "hang", "crash"};
    char nth[21], action[16];
    if (sscanf(text, "%63[^:]:%20[^:]:%15s", fault.function, nth, action) != 3)
        gpusim_die("GPUSIM_FAULT: '%s' is not function:nth:action", text);
    if (strcmp(nth, "*") != 0) {
        fault.nth = parse_number("GPUSIM_FAULT", nth);
        if (fault.nth == 0)
            gpusim_die("GPUSIM_FAULT: calls count from 1");
    }
    while (strcmp(action, actions[fault.action]) != 0)
        if (++fault.action == GPUSIM_FAULTS)
            gpusim_die("GPUSIM_FAULT: '%s' is not an action", action);
}

static void read_environment(void)
{
    settings.wave = read_number("GPUSIM_WAVE", 64);
    settings.seed = read_number("GPUSIM_SEED", 1);
    settings.memory = read_number("GPUSIM_MEMORY", UINT64_C(1) << 30);
    settings.devices = read_number("GPUSIM_DEVICES", 1);
    settings.corrupt_from = read_number("GPUSIM_CORRUPT", 0);
    settings.counts_traffic = read_number("GPUSIM_TRAFFIC", 0);
    settings.most_blocks = read_number("GPUSIM_MOST_BLOCKS", UINT32_MAX);
    settings.any_user = read_number("GPUSIM_ANY_USER", 0);
    settings.cuda_driver = read_number("GPUSIM_CUDA_DRIVER", 13000);
    settings.cuda_architecture = getenv("GPUSIM_CUDA_ARCHITECTURE") ?: "sm_90";
    settings.hip_architectures = getenv("GPUSIM_HIP_ARCHITECTURES")
                                     ?: settings.wave == 32 ? "gfx1030"
                                                            : "gfx90a";
    settings.integrated = getenv("GPUSIM_INTEGRATED") ?: "";
    if (settings.devices > GPUSIM_MAX_DEVICES)
        gpusim_die("GPUSIM_DEVICES must be at most %d", GPUSIM_MAX_DEVICES);
    if (settings.wave != 32 && settings.wave != 64)
        gpusim_die("GPUSIM_WAVE must be 32 or 64");

    const char *text = getenv("GPUSIM_FAULT");
    if (text && *text)
        parse_fault(text);

    const char *path = getenv("GPUSIM_LOG");
    if (path && *path) {
        log_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
        if (log_fd < 0)
            gpusim_die("GPUSIM_LOG: cannot open %s: %s", path, strerror(errno));
    }
}

const struct gpusim_settings *gpusim_settings(void)
{
    pthread_once(&once, read_environment);
    return &settings;
}

void gpusim_log(const char *format, ...)
{
    pthread_once(&once, read_environment);
    if (log_fd < 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    /* One write, because other threads and processes append too. */
    struct iovec line[] = {{text, strlen(text)}, {"\n", 1}};
    if (writev(log_fd, line, 2) < 0)
        gpusim_die("GPUSIM_LOG: %s", strerror(errno));
    free(text);
}

bool gpusim_launch_corrupts(void)
{
    static _Atomic uint64_t launches; /* counted by every thread that launches */
    uint64_t first = gpusim_settings()->corrupt_from;
    return first != 0 && ++launches >= first;
}

enum gpusim_fault gpusim_call_fails(const char *function)
{
    gpusim_log("call %s", function);
    if (strcmp(function, fault.function) != 0)
        return GPUSIM_NO_FAULT;
    if (fault.nth != 0 && ++fault.calls != fault.nth)
        return GPUSIM_NO_FAULT;
    if (fault.action == GPUSIM_CRASH)
        gpusim_die("injected crash in %s", function);
    while (fault.action == GPUSIM_HANG)
        pause();
    return fault.action;
}
