/* What lies below a GPU runtime: the card, its kernel driver and its device nodes. */
#ifndef CLI_HOST_H
#define CLI_HOST_H

#include "client/cli/doctor/credentials.h"
#include "client/cli/doctor/findings.h"

enum vendor { AMD, NVIDIA, VENDOR_COUNT };

struct host {
    const char *root;               /* the folder with sys and dev, without a last slash */
    const struct credentials *user; /* the daemon's; NULL if they cannot be seen */

    /* Set by host_examine(). */
    bool has_card[VENDOR_COUNT];
    bool at_fault[VENDOR_COUNT]; /* a problem was found, which explains the runtime's failure */
};

/* Only looks at files; it opens no device. */
void host_examine(struct host *host, struct findings *findings);

#endif
