/* A way of running a job: in this process, or through a daemon. */
#ifndef CONFORMANCE_BACKEND_H
#define CONFORMANCE_BACKEND_H

#include "trial.h"

struct outcome {
    gred_status status;
    char message[512]; /* why it failed */
    char manner[96];   /* what the back end chose, for a reproduction */
    int64_t slices;
    char *plan; /* a line for each pass, or NULL. The caller frees it. */
};

struct backend {
    gred_device device;

    /*
     * Runs the trial's job on `memory`, a copy of each of its tensors. `random` chooses among ways
     * that must all give the same bits; without it the back end takes its usual one.
     */
    struct outcome (*run)(struct backend *backend, const struct trial *trial,
                          unsigned char *const memory[ROLES], struct random *random);
    void (*close)(struct backend *backend);
};

/* These say why on stderr if they return NULL. The variant "best" is always there. */
struct backend *direct_open(const char *name);
struct backend *local_open(void);
struct backend *daemon_open(const char *socket, gred_device device);

#endif
