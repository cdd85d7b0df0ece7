/* A failure: its code, and a sentence that names the cause. */
#ifndef GRED_ERROR_H
#define GRED_ERROR_H

#include "gpureduce/types.h"

struct gred_error {
    gred_status status;
    char message[512];
};

__attribute__((format(printf, 3, 4))) void
gred_error_set(struct gred_error *error, gred_status status, const char *format, ...);

/* Records a failure and yields its code. A macro, so that analysers see which code that is. */
#define gred_fail(error, status, ...) (gred_error_set(error, status, __VA_ARGS__), status)

#define gred_invalid(error, ...) gred_fail(error, GRED_ERR_INVALID, __VA_ARGS__)
#define gred_no_memory(error) gred_fail(error, GRED_ERR_NO_MEMORY, "out of host memory")

/* Returns from the calling function if `call` fails. */
#define GRED_TRY(call)               \
    do {                             \
        gred_status tried_ = (call); \
        if (tried_ != GRED_OK)       \
            return tried_;           \
    } while (0)

#endif
