/* Judges what a job left in memory, against the reference and the trial's own answers. */
#ifndef CONFORMANCE_VERIFY_H
#define CONFORMANCE_VERIFY_H

#include "trial.h"

struct verdict {
    char fault[256]; /* the first one found; empty if all is well */
    int64_t results, unpromised;
    double worst_share; /* the largest error, as a share of its bound; for f64 outputs only */
};

struct verdict verify(const struct trial *trial);

#endif
