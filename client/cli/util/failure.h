/*
 * A function that can fail returns 0 or an exit code of sysexits.h, and leaves a sentence here.
 * Whoever gives up prints it: main(), or replay for one line of a log.
 */
#ifndef CLI_FAILURE_H
#define CLI_FAILURE_H

#include <gpureduce.h>
#include <sysexits.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define TRY(call)           \
    do {                    \
        int code_ = (call); \
        if (code_)          \
            return code_;   \
    } while (0)

/* Records the sentence and yields `code`. A macro, so that analysers see what it yields. */
#define fail(code, ...) (failure_set(__VA_ARGS__), (code))
#define fail_no_memory() fail(EX_OSERR, "out of memory")

/* The arguments may include failure_message(), to put the cause in its context. */
void failure_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *failure_message(void);

/*
 * Turns the result of a call on `client` into this convention. The client has been connected, so
 * if it finds no daemon now, that has gone away: EX_TEMPFAIL.
 */
int check(const gred_client *client, gred_status status);

/* Prints a line on stderr, as plain text whatever the arguments hold. */
void notify(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
