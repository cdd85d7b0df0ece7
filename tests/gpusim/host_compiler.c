#include "host_compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "control.h"

/* -O0 is the quickest, and with frame pointers it keeps each call chain to a barrier or a shuffle
 * distinct and single, which is how block.c recognises divergence. */
#define COMMAND                                                                                    \
    GPUSIM_CXX, "-std=c++17", "-O0", "-ffp-contract=off", "-fsigned-char",                         \
        "-fno-omit-frame-pointer", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics",      \
        "-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-fvisibility=hidden", "-fPIC", \
        "-Werror=return-type", "-nostdinc", "-nostdlib", "-shared", "-pipe", "-xc++", "-"

/* The whole file and a NUL; no data if it cannot be opened. */
static struct gpusim_bytes read_and_close(int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status))
        return (struct gpusim_bytes){0};
    struct gpusim_bytes bytes = {gpusim_need(calloc(status.st_size + 1, 1)), status.st_size};
    if (pread(fd, bytes.data, bytes.size, 0) != status.st_size)
        gpusim_die("cannot read the compiler's output: %s", strerror(errno));
    close(fd);
    return bytes;
}

static int memory_file(const char *text)
{
    int fd = memfd_create("gpusim", MFD_CLOEXEC);
    if (fd < 0 || pwrite(fd, text, strlen(text), 0) != (ssize_t)strlen(text))
        gpusim_die("cannot make a memory file: %s", strerror(errno));
    return fd;
}

/* Gives a program `text` as its input. `log` gets its output and its messages. */
static bool run(char *const *arguments, const char *text, char **log)
{
    int input = memory_file(text), messages = memory_file("");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, messages, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO);

    /* The caller's environment may preload a sanitizer, or have no PATH to find the linker by. */
    char *temporary = gpusim_format("TMPDIR=%s", getenv("TMPDIR") ?: "/tmp");
    char *environment[] = {"PATH=" GPUSIM_CXX_DIR ":/usr/bin:/bin", temporary, NULL};
    pid_t child;
    int error = posix_spawn(&child, arguments[0], &actions, NULL, arguments, environment);
    if (error)
        gpusim_die("cannot run %s: %s", arguments[0], strerror(error));
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        gpusim_die("cannot wait for %s: %s", arguments[0], strerror(errno));

    posix_spawn_file_actions_destroy(&actions);
    free(temporary);
    close(input);
    *log = gpusim_need(read_and_close(messages).data);
    return status == 0;
}

/* The object appears at `cached_path`, if that is given, whole or not at all. */
static struct gpusim_bytes build(const char *unit, const char *cache, const char *cached_path,
                                 char **log)
{
    struct gpusim_bytes object = {0};
    char *path = gpusim_write_new_file(cache, "", 0);
    if (run((char *[]){COMMAND, "-o", path, NULL}, unit, log))
        object = read_and_close(open(path, O_RDONLY | O_CLOEXEC));
    if (!object.data || !cached_path || rename(path, cached_path))
        unlink(path);
    free(path);
    return object;
}

static char *path_in_cache(const char *cache, const char *unit)
{
    static const char *const command[] = {COMMAND};
    XXH64_hash_t seed = 0;
    for (size_t i = 0; i < sizeof command / sizeof *command; i++)
        seed = XXH3_64bits_withSeed(command[i], strlen(command[i]), seed);
    XXH128_hash_t key = XXH3_128bits_withSeed(unit, strlen(unit), seed);
    return gpusim_format("%s/%016" PRIx64 "%016" PRIx64 ".so", cache, key.high64, key.low64);
}

struct gpusim_bytes gpusim_host_compile(const char *unit, char **log)
{
    const char *cache = getenv("GPUSIM_OBJECT_CACHE");
    if (!cache || !*cache)
        return build(unit, NULL, NULL, log);

    if (mkdir(cache, 0700) && errno != EEXIST)
        gpusim_die("GPUSIM_OBJECT_CACHE: cannot make %s: %s", cache, strerror(errno));
    char *path = path_in_cache(cache, unit);
    struct gpusim_bytes object = read_and_close(open(path, O_RDONLY | O_CLOEXEC));
    if (object.data)
        *log = gpusim_need(strdup(""));
    else
        object = build(unit, cache, path, log);
    free(path);
    return object;
}

struct gpusim_bytes gpusim_host_compile_ptx(const char *ptx, char **log)
{
    char *translator = GPUSIM_SOURCE_DIR "/ptx/translate.py";
    if (!run((char *[]){GPUSIM_PYTHON, "-B", "-S", translator, NULL}, ptx, log))
        return (struct gpusim_bytes){0};
    char *unit = *log;
    struct gpusim_bytes object = gpusim_host_compile(unit, log);
    free(unit);
    return object;
}
