/* A fixture: each test gets a daemon of its own on the CPU, and a client of it. */
#ifndef GRED_SESSION_H
#define GRED_SESSION_H

#include <gpureduce.h>
#include <sys/types.h>

#include "unit.h"

#define MIB (INT64_C(1) << 20)

extern struct session {
    char folder[32], socket[64];
    const char *setting;
    pid_t daemon;
    gred_client *client;
} session;

/* `*state` is NULL or a setting, such as "threads=1". */
int session_begin(void **state);

/* Fails unless the daemon stops cleanly, or was killed on purpose. */
int session_end(void **state);

void session_kill_daemon(void);

/* Starts another on the same socket. The client stays as it is. */
void session_start_daemon(void);

#define SESSION_TEST_WITH(test, setting) \
    cmocka_unit_test_prestate_setup_teardown(test, session_begin, session_end, (void *)(setting))
#define SESSION_TEST(test) SESSION_TEST_WITH(test, NULL)

#define assert_ok(call) assert_fails(call, GRED_OK, "")
#define assert_fails(call, status, words) session_expect(call, status, words, __FILE__, __LINE__)
void session_expect(gred_status got, gred_status wanted, const char *words, const char *file,
                    int line);

/* One of the daemon's counters, such as "your_buffers". */
uint64_t session_counter(const char *name);

gred_tensor vector(gred_dtype dtype, int64_t count, const void *data);
gred_tensor scalar(gred_dtype dtype, const void *data);

/* Submits the f32 sum of `count` ones, which take no memory. 2^40 of them take many minutes. */
gred_status submit_count(int64_t count, float *result, gred_ticket *ticket);
#define ENDLESS GRED_MAX_ELEMENTS

void assert_client_works(gred_client *client);

#endif
