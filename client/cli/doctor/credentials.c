#include "client/cli/doctor/credentials.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <sys/xattr.h>

#include "client/cli/util/text.h"

#define READ_AND_WRITE (ACL_READ | ACL_WRITE)
#define MAX_ENTRIES 128

static void read_groups(struct credentials *credentials, const char *list)
{
    for (char *end; credentials->group_count < MAX_GROUPS; list = end) {
        unsigned long group = strtoul(list, &end, 10);

        if (end == list)
            return;
        credentials->groups[credentials->group_count++] = (uint32_t)group;
    }
}

bool credentials_read(struct credentials *credentials, int32_t pid)
{
    FILE *status = fopen(phrase_of("/proc/%d/status", pid).text, "re");
    char *line = NULL;
    size_t capacity = 0;
    int found = 0;

    if (!status)
        return false;
    credentials->group_count = 1;
    while (getline(&line, &capacity, status) > 0) {
        /* The fourth of each is the one for files. */
        found += sscanf(line, "Uid: %*u %*u %*u %u", &credentials->uid) == 1;
        found += sscanf(line, "Gid: %*u %*u %*u %u", &credentials->groups[0]) == 1;
        if (starts_with(line, "Groups:"))
            read_groups(credentials, line + strlen("Groups:"));
    }
    free(line);
    fclose(status);
    return found == 2;
}

static bool is_member(const struct credentials *credentials, uint32_t group)
{
    for (uint32_t i = 0; i < credentials->group_count; i++)
        if (credentials->groups[i] == group)
            return true;
    return false;
}

static bool suffices(unsigned permissions)
{
    return (permissions & READ_AND_WRITE) == READ_AND_WRITE;
}

/* The algorithm of acl(5). logind gives whoever sits at the machine the GPU through such a list. */
bool credentials_allow(const struct credentials *credentials, const char *path,
                       const struct stat *about)
{
    unsigned mask = about->st_mode >> 3;
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[MAX_ENTRIES];
    } list = {.entries = {{.e_tag = ACL_GROUP_OBJ, .e_perm = (uint16_t)mask}}};
    ssize_t bytes = getxattr(path, "system.posix_acl_access", &list, sizeof list);
    size_t count = bytes > 0 ? ((size_t)bytes - sizeof list.header) / sizeof *list.entries : 1;
    bool in_a_group = false;

    if (credentials->uid == 0)
        return true;
    if (credentials->uid == about->st_uid)
        return suffices(about->st_mode >> 6);
    /* Users come before groups in a list. */
    for (const struct posix_acl_xattr_entry *entry = list.entries; entry < list.entries + count;
         entry++) {
        if (entry->e_tag == ACL_USER && entry->e_id == credentials->uid)
            return suffices(entry->e_perm & mask);
        if ((entry->e_tag == ACL_GROUP_OBJ && is_member(credentials, about->st_gid)) ||
            (entry->e_tag == ACL_GROUP && is_member(credentials, entry->e_id))) {
            if (suffices(entry->e_perm & mask))
                return true;
            in_a_group = true;
        }
    }
    return !in_a_group && suffices(about->st_mode);
}
