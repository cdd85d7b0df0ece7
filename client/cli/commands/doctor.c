/*
 * gpureduce doctor. Only a daemon knows which libraries it needs and whether they work, so where
 * none answers, a private one is asked in its place.
 */
#include <errno.h>
#include <unistd.h>

#include "client/cli/commands/commands.h"
#include "client/cli/doctor/bit_check.h"
#include "client/cli/doctor/causes.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/identity.h"

static const char *advice_on_connecting(const char *message)
{
    const struct {
        const char *words, *advice;
    } cases[] = {
        {strerror(EACCES),
         "join the group that owns the socket ('ls -l' shows it), and log in again"},
        {strerror(ECONNREFUSED),
         "the daemon that made the socket has ended; start it again, and see its log for why"},
        {"if you trust it",
         "if that is the daemon that you want, set $GPUREDUCE_SOCKET to its path"},
        {"there is no socket",
         "run 'systemctl enable --now gpureduce.socket', or start gpureduced"},
        {strerror(ENOENT),
         "start gpureduced on that socket, or correct --socket or $GPUREDUCE_SOCKET"},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        if (strstr(message, cases[i].words))
            return cases[i].advice;
    return "see the daemon's log: 'journalctl -u gpureduce'";
}

static int find_daemon(const struct arguments *arguments, struct session *session,
                       gred_daemon_info *info, struct findings *findings)
{
    if (!session_join(session, arguments) && !session_describe(session, info)) {
        findings_add(findings, VERDICT_OK, "daemon", NULL, "gpureduced %s answers; pid %d, up %s",
                     info->version, info->pid, duration_phrase((double)info->uptime_ns).text);
        return 0;
    }
    findings_add(findings, VERDICT_PROBLEM, "daemon", advice_on_connecting(failure_message()), "%s",
                 failure_message());
    session_close(session);
    if (session_start_private(session, false) || session_describe(session, info)) {
        findings_add(findings, VERDICT_PROBLEM, "daemon", "its log follows on standard error",
                     "a private daemon does not start either");
        return EX_UNAVAILABLE;
    }
    findings_add(findings, VERDICT_NOTE, "daemon", NULL,
                 "what follows is of a private daemon, run as %s with the default settings",
                 user_phrase(geteuid()).text);
    return 0;
}

/* A sandbox or a container gives the daemon other devices than this process has. */
static struct phrase root_of(int32_t pid)
{
    struct phrase root = phrase_of("/proc/%d/root", pid);

    return access(phrase_of("%s/sys/bus", root.text).text, X_OK) == 0 ? root : (struct phrase){""};
}

/* Of a card. `info` is NULL if there is no daemon to ask. */
static void explain_absence(const gred_daemon_info *info, const char *root,
                            struct findings *findings)
{
    /* From another namespace, the daemon's pid would name some other process. */
    bool visible = info && strcmp(process_phrase(info->pid).text, "gpureduced") == 0;
    struct phrase own_root = visible ? root_of(info->pid) : (struct phrase){""};
    struct host host = {.root = root ? root : own_root.text};
    struct credentials user;

    if ((visible || !info) && credentials_read(&user, info ? info->pid : getpid()))
        host.user = &user;
    else
        findings_add(findings, VERDICT_NOTE, "permissions",
                     "run this as root, where the daemon runs",
                     "the daemon's process cannot be seen from here, nor what it may open");
    host_examine(&host, findings);
    if (info)
        causes_of_no_card(info, &host, findings);
}

static int examine(const struct arguments *arguments, struct session *session,
                   struct findings *findings, bool *has_gpu)
{
    gred_daemon_info info;
    bool answers = find_daemon(arguments, session, &info, findings) == 0;

    *has_gpu = answers && *info.gpu_name;
    if (*has_gpu) {
        findings_add(findings, VERDICT_OK, "gpu", NULL, "%s (%s, %s, %s) at %s", info.gpu_name,
                     info.gpu_runtime, info.gpu_architecture,
                     bytes_phrase(info.gpu_memory_bytes).text, info.gpu_bus_id);
        if (*info.gpu_compiler)
            findings_add(findings, VERDICT_OK, "compiler", NULL, "%s", info.gpu_compiler);
    }
    if (!*has_gpu || info.gpu_integrated)
        explain_absence(answers ? &info : NULL, arguments->root, findings);
    if (*has_gpu)
        TRY(bit_check(session->client, phrase_of("%s", info.gpu_runtime).text, findings));
    if (findings->problems)
        return fail(EX_UNAVAILABLE, "found %u problem%s", findings->problems,
                    plural(findings->problems));
    return 0;
}

int doctor_command(const struct arguments *arguments, struct session *session)
{
    TRY(arguments_end(arguments, 1));
    if (arguments->root && access(arguments->root, X_OK) != 0)
        return fail(EX_NOINPUT, "%s: %s", arguments->root, strerror(errno));

    struct findings findings = {.list = arguments->json ? json_array() : NULL};
    bool has_gpu;
    int code = examine(arguments, session, &findings, &has_gpu);

    if (arguments->json)
        TRY(print_json(json_pack("{s:b, s:i, s:o}", "gpu", has_gpu, "problems",
                                 (int)findings.problems, "findings", findings.list)));
    return code;
}
