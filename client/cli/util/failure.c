#include "client/cli/util/failure.h"

#include <stdarg.h>
#include <stdio.h>

#include "client/cli/util/progress.h"
#include "client/cli/util/text.h"

#define MESSAGE_BYTES 8192

static char message[MESSAGE_BYTES];

void failure_set(const char *format, ...)
{
    char next[MESSAGE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(next, sizeof next, format, arguments);
    va_end(arguments);
    memcpy(message, next, strlen(next) + 1);
}

const char *failure_message(void)
{
    return message;
}

int check(const gred_client *client, gred_status status)
{
    static const int codes[] = {
        [GRED_ERR_INVALID] = EX_USAGE,         [GRED_ERR_UNSUPPORTED] = EX_PROTOCOL,
        [GRED_ERR_LIMIT] = EX_DATAERR,         [GRED_ERR_NO_MEMORY] = EX_OSERR,
        [GRED_ERR_NO_DEVICE] = EX_UNAVAILABLE, [GRED_ERR_NO_DAEMON] = EX_TEMPFAIL,
        [GRED_ERR_CONNECT] = EX_TEMPFAIL,      [GRED_ERR_DISCONNECTED] = EX_TEMPFAIL,
        [GRED_ERR_PROTOCOL] = EX_PROTOCOL,     [GRED_ERR_CANCELLED] = EX_TEMPFAIL,
        [GRED_ERR_DEADLINE] = EX_TEMPFAIL,     [GRED_ERR_LOST] = EX_TEMPFAIL,
        [GRED_ERR_DENIED] = EX_NOPERM,         [GRED_ERR_NOT_FOUND] = EX_NOINPUT,
        [GRED_ERR_EXISTS] = EX_CANTCREAT,
    };

    if (status == GRED_OK)
        return 0;
    return fail((size_t)status < COUNT(codes) && codes[status] ? codes[status] : EX_SOFTWARE, "%s",
                gred_last_error(client));
}

void notify(const char *format, ...)
{
    char line[MESSAGE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    progress_hide();
    fputs("gpureduce: ", stderr);
    put_plain(line, stderr);
    fputc('\n', stderr);
}
