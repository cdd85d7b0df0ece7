#include "server/devices/gpu/compilation.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/devices/gpu/compiler.h"

static void on_closed(uv_handle_t *handle)
{
    struct compilation *compilation = handle->data;

    if (--compilation->open_handles == 0)
        compilation->done(compilation);
}

static void end(struct compilation *compilation, bool spawned)
{
    close(compilation->code_fd);
    close(compilation->log_fd);
    compilation->open_handles = 1 + spawned;
    compilation->process.data = compilation->timer.data = compilation;
    uv_close((uv_handle_t *)&compilation->timer, on_closed);
    if (spawned)
        uv_close((uv_handle_t *)&compilation->process, on_closed);
}

/* The compiler's first line that says "error", or else its first line. */
static void report_failure(struct compilation *compilation)
{
    char log[16384] = "";
    char *line =
        pread(compilation->log_fd, log, sizeof log - 1, 0) > 0 ? strstr(log, "error") : NULL;

    while (line && line > log && line[-1] != '\n')
        line--;
    line = line ? line : log;
    gred_error_set(&compilation->error, GRED_ERR_COMPILE, "the GPU compiler failed: %.*s",
                   (int)strcspn(line, "\n"), line);
}

static void on_exit_of_child(uv_process_t *process, int64_t code, int signal_number)
{
    struct compilation *compilation = GRED_OWNER(process, struct compilation, process);
    struct gred_error *error = &compilation->error;

    if (compilation->timed_out)
        gred_error_set(error, GRED_ERR_COMPILE,
                       "the GPU compiler took longer than compile-seconds");
    else if (signal_number)
        gred_error_set(error, GRED_ERR_COMPILE, "the GPU compiler crashed: %s",
                       strsignal(signal_number));
    else if (code || !code_read(&compilation->code, compilation->code_fd, 0))
        report_failure(compilation);
    end(compilation, true);
}

void compilation_kill(struct compilation *compilation)
{
    if (!compilation->open_handles)
        uv_process_kill(&compilation->process, SIGKILL);
}

static void on_timeout(uv_timer_t *timer)
{
    struct compilation *compilation = GRED_OWNER(timer, struct compilation, timer);

    compilation->timed_out = true;
    compilation_kill(compilation);
}

void compilation_start(struct compilation *compilation, uv_loop_t *loop,
                       const struct compiler *compiler, const char *defines, int64_t seconds,
                       void (*done)(struct compilation *))
{
    /* The child writes to memory files, so nothing needs reading until it has ended. */
    *compilation = (struct compilation){.code_fd = memfd_create("code", MFD_CLOEXEC),
                                        .log_fd = memfd_create("log", MFD_CLOEXEC),
                                        .done = done};

    const char *arguments[] = {"gpureduced",
                               COMPILER_FLAG,
                               compiler->vendor->name,
                               compiler->library.path,
                               compiler->target,
                               defines,
                               NULL};
    uv_stdio_container_t files[COMPILER_OUTPUT_FD + 1] = {
        {.flags = UV_IGNORE},
        {.flags = UV_INHERIT_FD, .data.fd = compilation->log_fd},
        {.flags = UV_INHERIT_FD, .data.fd = compilation->log_fd},
        {.flags = UV_INHERIT_FD, .data.fd = compilation->code_fd}};
    /* By this name it is the running program, even after an upgrade has replaced the file. */
    uv_process_options_t options = {.exit_cb = on_exit_of_child,
                                    .file = "/proc/self/exe",
                                    .args = (char **)arguments,
                                    .stdio_count = GRED_COUNT(files),
                                    .stdio = files};
    bool has_files = compilation->code_fd >= 0 && compilation->log_fd >= 0;
    int code = has_files ? uv_spawn(loop, &compilation->process, &options) : UV_EMFILE;

    uv_timer_init(loop, &compilation->timer);
    if (code == 0) {
        uv_timer_start(&compilation->timer, on_timeout, (uint64_t)seconds * 1000, 0);
        return;
    }
    gred_error_set(&compilation->error, GRED_ERR_COMPILE, "cannot start the GPU compiler: %s",
                   uv_strerror(code));
    end(compilation, has_files);
}
