/* The defaults of the quotas that depend on how much memory there is. */
#ifndef GRED_QUOTAS_H
#define GRED_QUOTAS_H

#include "server/base/settings.h"

/* Fills in those that were not set. `gpu_bytes` is what a GPU has for buffers, or else 0. */
void quotas_set_defaults(struct settings *settings, int64_t gpu_bytes, bool gpu_is_integrated);

#endif
