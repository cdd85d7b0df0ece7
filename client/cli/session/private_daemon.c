#include "client/cli/session/private_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define DIRECTORY_NAME "/gpureduce-XXXXXX"

/* Has SIGTERM sent when `parent` dies, which it may have done already. */
static void follow(pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        raise(SIGTERM);
}

static _Noreturn void become_daemon(char *const *command, pid_t keeper)
{
    sigset_t none;

    signal(SIGTERM, SIG_DFL);
    follow(keeper);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(command[0], command);
    dprintf(STDERR_FILENO, "gpureduce: cannot run %s: %s\n", command[0], strerror(errno));
    _exit(EX_UNAVAILABLE);
}

/* If this command is part of a systemd service, its daemon is not. Python has the same list. */
static void leave_service(void)
{
    static const char *const variables[] = {"NOTIFY_SOCKET",
                                            "LISTEN_FDS",
                                            "LISTEN_FDNAMES",
                                            "LISTEN_PID",
                                            "LISTEN_PIDFDID",
                                            "FDSTORE",
                                            "WATCHDOG_PID",
                                            "WATCHDOG_USEC",
                                            "MEMORY_PRESSURE_WATCH",
                                            "MEMORY_PRESSURE_WRITE",
                                            "JOURNAL_STREAM",
                                            "INVOCATION_ID",
                                            "SYSTEMD_EXEC_PID",
                                            "MAINPID",
                                            "MANAGERPID",
                                            "PIDFILE",
                                            "RUNTIME_DIRECTORY",
                                            "STATE_DIRECTORY",
                                            "CACHE_DIRECTORY",
                                            "LOGS_DIRECTORY",
                                            "CONFIGURATION_DIRECTORY",
                                            "CREDENTIALS_DIRECTORY"};

    for (size_t i = 0; i < COUNT(variables); i++)
        unsetenv(variables[i]);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
}

/* Entered with every signal blocked. Exits with 0 if the daemon did. */
static _Noreturn void become_keeper(const struct private_daemon *daemon, char *const *command,
                                    pid_t owner)
{
    pid_t keeper = getpid();
    sigset_t endings;
    int ending, status = -1;

    setsid();
    follow(owner);
    dup2(daemon->log, STDOUT_FILENO);
    dup2(daemon->log, STDERR_FILENO);
    leave_service();
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);

    pid_t child = fork();

    if (child == 0)
        become_daemon(command, keeper);
    if (child > 0) {
        sigemptyset(&endings);
        sigaddset(&endings, SIGTERM);
        sigaddset(&endings, SIGCHLD);
        sigwait(&endings, &ending);
        kill(child, SIGTERM);
        waitpid(child, &status, 0);
    }
    unlink(daemon->socket);
    rmdir(daemon->directory);
    _exit(status != 0);
}

static int make_directory(struct private_daemon *daemon)
{
    const char *parent = getenv("TMPDIR");

    /* A socket's address is short. */
    if (!parent || !*parent || strlen(parent) + sizeof DIRECTORY_NAME > sizeof daemon->directory)
        parent = P_tmpdir;
    snprintf(daemon->directory, sizeof daemon->directory, "%s" DIRECTORY_NAME, parent);
    if (!mkdtemp(daemon->directory))
        return fail(EX_CANTCREAT, "cannot make a directory for a private daemon in %s: %s", parent,
                    strerror(errno));
    snprintf(daemon->socket, sizeof daemon->socket, "%s/socket", daemon->directory);
    return 0;
}

static int start_keeper(struct private_daemon *daemon, char *const *command)
{
    pid_t owner = getpid();

    TRY(make_directory(daemon));
    daemon->log = memfd_create("gpureduced.log", MFD_CLOEXEC);

    pid_t keeper = daemon->log < 0 ? -1 : fork();

    if (keeper == 0)
        become_keeper(daemon, command, owner);
    if (keeper > 0) {
        daemon->keeper = keeper;
        return 0;
    }
    failure_set("cannot start a private daemon: %s", strerror(errno));
    close(daemon->log);
    rmdir(daemon->directory);
    return EX_OSERR;
}

int private_daemon_start(struct private_daemon *daemon, bool cpu_only)
{
    char self[PATH_MAX], program[PATH_MAX + sizeof "/gpureduced"];
    char *const command[] = {program,
                             "--socket",
                             daemon->socket,
                             "--set=drain-seconds=0",
                             "--set=single-user=yes",
                             "--device",
                             cpu_only ? "cpu" : "auto",
                             NULL};
    sigset_t all, before;

    if (!realpath("/proc/self/exe", self))
        return fail(EX_OSERR, "cannot find gpureduced without /proc/self/exe: %s", strerror(errno));
    snprintf(program, sizeof program, "%s/gpureduced", dirname(self));

    /* If our parent left SIGCHLD ignored, there would be no child to wait for. */
    signal(SIGCHLD, SIG_DFL);

    /* No interrupt may come between the directory and the keeper that removes it. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);

    int code = start_keeper(daemon, command);

    sigprocmask(SIG_SETMASK, &before, NULL);
    return code;
}

bool private_daemon_ended(const struct private_daemon *daemon)
{
    siginfo_t child = {0};

    return waitid(P_PID, (id_t)daemon->keeper, &child, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           child.si_pid != 0;
}

static void pass_on_log(int log)
{
    char text[16384];
    ssize_t length = pread(log, text, sizeof text - 1, 0);

    text[length > 0 ? length : 0] = '\0';
    for (char *rest, *line = strtok_r(text, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        put_plain(line, stderr);
        fputc('\n', stderr);
    }
}

void private_daemon_stop(struct private_daemon *daemon)
{
    int status = 0;

    if (!daemon->keeper)
        return;
    kill(daemon->keeper, SIGTERM);
    waitpid(daemon->keeper, &status, 0);
    if (status != 0)
        pass_on_log(daemon->log);
    close(daemon->log);
    daemon->keeper = 0;
}
