/*
 * What an operator can set, from flags and the configuration file. A reload changes only settings
 * that the loop thread alone reads.
 */
#ifndef GRED_SETTINGS_H
#define GRED_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <sys/un.h>

#include "server/base/identity.h"

/* What is rationed for each user and in total. */
enum resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_BUFFERS,
    RESOURCE_SHARED_BYTES,
    RESOURCE_RESIDENT_BYTES, /* workspaces too */
    RESOURCE_QUEUED_BYTES,
    RESOURCE_COMPILES,
    RESOURCE_PUBLISHED,
    RESOURCE_COUNT
};

#define MAX_TENANT_SOCKETS 256
#define MODE_BY_UMASK (-1)

struct tenant_sockets {
    int count;
    struct tenant_socket {
        int mode;
        char path[sizeof((struct sockaddr_un){0}.sun_path)];
        char name[MAX_TENANT_NAME + 1];
    } all[MAX_TENANT_SOCKETS];
};

/* Where docs/daemon.md gives a default that depends on the host, 0 or "" stands for it here. */
struct settings {
    int argc;
    char **argv;

    char socket[PATH_MAX];
    struct tenant_sockets tenants;
    char events_dir[PATH_MAX];
    char gpu_tuning[PATH_MAX];
    char gpu_library_path[PATH_MAX];
    char cache_dir[PATH_MAX];
    char cpu_variant[PATH_MAX];
    int64_t device;      /* gred_device */
    int64_t gpu_runtime; /* 0 for either, else 1 + an index into gpu_vendors */
    int64_t threads;
    int64_t log_jobs;
    int64_t drain_seconds;
    int64_t single_user;

    int64_t cpu_slice_elements;
    int64_t gpu_device; /* -1 unless it is set */
    int64_t gpu_wait;   /* 0 to sleep, 1 to spin */
    int64_t gpu_memory_bytes;
    int64_t gpu_self_check;
    int64_t gpu_streams;
    int64_t gpu_hang_seconds;
    int64_t gpu_piece_bytes;
    int64_t gpu_pinned_bytes; /* -1 unless it is set */
    int64_t gpu_slice_elements;
    int64_t cache_kernels;
    int64_t cache_bytes;
    int64_t compilers, compile_seconds;

    int64_t message_bytes;
    int64_t unanswered_requests;
    int64_t buffers_per_connection;
    int64_t total[RESOURCE_COUNT], per_user[RESOURCE_COUNT];
};

/* Exits, as sysexits.h says, after --help, --version or --check-config and on a mistake. */
void settings_load(struct settings *settings, int argc, char **argv);

/* Reads the file and the flags again. Logs what needs a restart; a mistake changes nothing. */
gred_status settings_reload(struct settings *settings, struct gred_error *error);

/* The name that sets one of the members of `settings`. */
const char *settings_name_of(const struct settings *settings, const int64_t *member);

/* The limits, for status; false past the last. */
bool settings_limit_at(const struct settings *settings, size_t number, gred_figure *limit);

#endif
