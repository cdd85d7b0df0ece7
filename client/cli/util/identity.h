/* Who is behind a number. Users and processes choose their names, so the text is untrusted. */
#ifndef CLI_IDENTITY_H
#define CLI_IDENTITY_H

#include "client/cli/util/table.h"
#include "client/cli/util/text.h"

/* These two give the number where there is no name. */
struct phrase user_phrase(uint32_t uid);
struct phrase group_phrase(uint32_t gid);

/* A user's name, "tenant:NAME", or "unmapped" for a user whom the daemon cannot identify. */
struct phrase owner_phrase(uint32_t uid, const char *tenant);

/* For json_pack()'s "o*", which leaves the key out for one who is no tenant. */
json_t *tenant_json(const char *tenant);

/* Empty if the process has ended or cannot be seen from here. */
struct phrase process_phrase(int32_t pid);

/* Adds three cells: the client's pid, user and process. */
void table_add_who(struct table *table, const gred_client_info *client, const char *process);

/* A client with its user's and its process's name, and its totals. */
json_t *client_json(const gred_client_info *client, const char *process);

#endif
