/*
 * Threads that help with a pass. After one they stay awake for a moment, in case another follows,
 * and then end. So an idle process has none, and fork() finds no pool to repair.
 */
#ifndef GRED_HELPERS_H
#define GRED_HELPERS_H

#include <stdbool.h>
#include <stdint.h>

#define MOST_THREADS 1024

/* How long a helper waits for more work. */
#define LINGER_NS 300000

struct chore {
    void (*help)(struct chore *chore);
};

/*
 * Offers the chore to up to `wanted` of the helpers numbered below `limit`, and starts at most
 * `fresh` of those anew. Any that are busy, or cannot be started, are done without.
 */
void helpers_offer(struct chore *chore, int wanted, int fresh, int limit);

/* Takes back the offers that are still open. Returns true once no helper has the chore. */
bool helpers_withdraw(struct chore *chore, int limit);

/* In the child. */
void helpers_after_fork(void);

uint64_t now_ns(void);

#endif
