/* The numbers that label the last axis of a result: the q of quantiles, or the edges of bins. */
#ifndef CLI_LEVELS_H
#define CLI_LEVELS_H

#include <gpureduce.h>

#include "client/cli/formats/names.h"

/* All zeros when closed. */
struct levels {
    gred_tensor tensor; /* dense f64, in this process */
    struct names names; /* the same as text, if that was asked for */
};

/* Copies them from wherever they lie, which may be the daemon. */
int levels_read(struct levels *levels, gred_client *client, const gred_tensor *source,
                bool as_names);

void levels_close(struct levels *levels);

#endif
