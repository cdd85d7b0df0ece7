/* A fresh daemon for each measurement, and what /proc says of it. */
#include <err.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "latency.h"

#define START_SECONDS 30

static void become_daemon(const struct daemon *daemon)
{
    const char *arguments[6 + 2 * MAX_SETTINGS] = {"gpureduced", "--socket", daemon->socket,
                                                   "--device", "cpu"};

    for (int i = 0; i < options.setting_count; i++) {
        arguments[5 + 2 * i] = "--set";
        arguments[6 + 2 * i] = options.settings[i];
    }
    die_with_parent();
    umask(0); /* The made-up users must be able to connect. */
    dup2(daemon->log, STDERR_FILENO);
    execv(options.daemon, (char **)arguments);
    warn("%s", options.daemon);
    _exit(EX_UNAVAILABLE);
}

static bool answers(const struct daemon *daemon)
{
    gred_daemon_info info = {.size = sizeof info};
    gred_client *client;
    bool answered = !gred_connect(daemon->socket, &client) && !gred_daemon_status(client, &info);

    gred_disconnect(client);
    return answered;
}

static bool has_ended(const struct daemon *daemon)
{
    siginfo_t info = {0};

    return waitid(P_PID, (id_t)daemon->pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

struct daemon daemon_start(void)
{
    struct daemon daemon = {.folder = "/tmp/gred-latency-XXXXXX",
                            .log = memfd_create("log", MFD_CLOEXEC)};
    double deadline = seconds_now() + START_SECONDS;

    if (daemon.log < 0 || !mkdtemp(daemon.folder) || (geteuid() == 0 && chmod(daemon.folder, 0711)))
        err(EX_CANTCREAT, "%s", daemon.folder);
    snprintf(daemon.socket, sizeof daemon.socket, "%s/socket", daemon.folder);
    if ((daemon.pid = fork()) < 0)
        err(EX_OSERR, "fork");
    if (daemon.pid == 0)
        become_daemon(&daemon);
    while (!answers(&daemon)) {
        if (has_ended(&daemon) || seconds_now() > deadline) {
            daemon_stop(&daemon);
            errx(EX_UNAVAILABLE, "the daemon did not start");
        }
        sleep_seconds(0.002);
    }
    return daemon;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *where)
{
    (void)about, (void)kind, (void)where;
    return remove(path);
}

void daemon_stop(struct daemon *daemon)
{
    char log[16384] = "";
    int status = -1;

    kill(daemon->pid, SIGTERM);
    waitpid(daemon->pid, &status, 0);
    nftw(daemon->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    if (pread(daemon->log, log, sizeof log - 1, 0) < 0 || status != 0)
        errx(EX_SOFTWARE, "the daemon failed:\n%s", log);
    close(daemon->log);
}

/* The sum of the lines of a status file whose name ends as `field` does. */
static int64_t status_field(const char *path, const char *field)
{
    FILE *file = fopen(path, "re");
    char line[256], *found;
    int64_t sum = 0;

    if (!file)
        err(EX_OSFILE, "%s", path);
    while (fgets(line, sizeof line, file))
        if ((found = strstr(line, field)))
            sum += strtoll(found + strlen(field), NULL, 10);
    fclose(file);
    return sum;
}

int64_t daemon_switches(const struct daemon *daemon)
{
    char pattern[64];
    glob_t threads;
    int64_t sum = 0;

    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/status", daemon->pid);
    if (glob(pattern, 0, NULL, &threads))
        errx(EX_OSFILE, "nothing matches %s", pattern);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        sum += status_field(threads.gl_pathv[i], "ctxt_switches:");
    globfree(&threads);
    return sum;
}

/* smaps_rollup counts pages, where the figure in `status` lags behind. */
int64_t daemon_private_bytes(const struct daemon *daemon)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/smaps_rollup", daemon->pid);
    return status_field(path, "Anonymous:") * GRED_KIB;
}
