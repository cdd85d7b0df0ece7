#include "client/cli/util/identity.h"

#include <grp.h>
#include <inttypes.h>
#include <pwd.h>

static struct phrase name_or_number(const char *name, uint32_t number)
{
    return name ? phrase_of("%s", name) : phrase_of("%" PRIu32, number);
}

struct phrase user_phrase(uint32_t uid)
{
    /* A look-up may go to a directory server, and a list names the same few users again. */
    static struct {
        uint32_t uid;
        struct phrase name;
    } known[64];
    size_t slot = uid % (sizeof known / sizeof *known);

    if (known[slot].uid != uid || !*known[slot].name.text) {
        const struct passwd *user = getpwuid(uid);

        known[slot].uid = uid;
        known[slot].name = name_or_number(user ? user->pw_name : NULL, uid);
    }
    return known[slot].name;
}

struct phrase owner_phrase(uint32_t uid, const char *tenant)
{
    if (*tenant)
        return phrase_of("tenant:%s", tenant);
    return uid == UINT32_MAX ? (struct phrase){"unmapped"} : user_phrase(uid);
}

json_t *tenant_json(const char *tenant)
{
    return *tenant ? plain_json(tenant) : NULL;
}

struct phrase group_phrase(uint32_t gid)
{
    const struct group *group = getgrgid(gid);

    return name_or_number(group ? group->gr_name : NULL, gid);
}

struct phrase process_phrase(int32_t pid)
{
    return phrase_from_file(phrase_of("/proc/%" PRId32 "/comm", pid).text);
}

void table_add_who(struct table *table, const gred_client_info *client, const char *process)
{
    table_add(table, "%s", client->pid ? phrase_of("%d", client->pid).text : "-");
    table_add(table, "%s", owner_phrase(client->uid, client->tenant).text);
    table_add(table, "%s", *process ? process : "-");
}

json_t *client_json(const gred_client_info *client, const char *process)
{
    return json_pack("{s:I, s:I, s:o, s:i, s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o*}",
                     "id", (json_int_t)client->id, "uid", (json_int_t)client->uid, "user",
                     plain_json(owner_phrase(client->uid, client->tenant).text), "pid", client->pid,
                     "process", plain_json(process), "unanswered", (json_int_t)client->unanswered,
                     "shared_bytes", (json_int_t)client->shared_bytes, "resident_bytes",
                     (json_int_t)client->resident_bytes, "jobs", (json_int_t)client->jobs,
                     "failed_jobs", (json_int_t)client->failed_jobs, "bytes",
                     (json_int_t)client->bytes, "queued_ns", (json_int_t)client->queued_ns,
                     "run_ns", (json_int_t)client->run_ns, "tenant", tenant_json(client->tenant));
}
