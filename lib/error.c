#include "lib/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/util.h"

void gred_error_set(struct gred_error *error, gred_status status, const char *format, ...)
{
    va_list arguments;

    error->status = status;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

const char *gred_status_name(gred_status status)
{
    static const char *const names[] = {
        [GRED_OK] = "ok",
        [GRED_ERR_INVALID] = "invalid",
        [GRED_ERR_UNSUPPORTED] = "unsupported",
        [GRED_ERR_LIMIT] = "limit",
        [GRED_ERR_NO_MEMORY] = "no-memory",
        [GRED_ERR_NO_DEVICE] = "no-device",
        [GRED_ERR_COMPILE] = "compile",
        [GRED_ERR_DEVICE] = "device",
        [GRED_ERR_SKIPPED] = "skipped",
        [GRED_ERR_NO_DAEMON] = "no-daemon",
        [GRED_ERR_CONNECT] = "connect",
        [GRED_ERR_DISCONNECTED] = "disconnected",
        [GRED_ERR_PROTOCOL] = "protocol",
        [GRED_ERR_FORKED] = "forked",
        [GRED_ERR_AGAIN] = "again",
        [GRED_ERR_CANCELLED] = "cancelled",
        [GRED_ERR_DEADLINE] = "deadline",
        [GRED_ERR_LOST] = "lost",
        [GRED_ERR_DENIED] = "denied",
        [GRED_ERR_NOT_FOUND] = "not-found",
        [GRED_ERR_EXISTS] = "exists",
    };

    return (unsigned)status < GRED_COUNT(names) ? names[status] : NULL;
}
