/*
 * One read for many jobs. The tasks whose current passes can share an input are the members of a
 * scan, which goes round and round that input. The places where it halts are its stops: each is the
 * chunks of one slice. A task begins wherever the scan is, so nobody waits for anybody.
 *
 * When a member gets its turn, it leads a slice at the first stop from there on that it still
 * lacks. The others that lack this stop ride along. The leader pays as if it were alone, and each
 * rider only for the work that it adds, so the lead goes round. One that cannot afford to ride, or
 * finds no room, makes up for the stop later.
 *
 * Only queue.c changes a scan, and under its mutex.
 */
#ifndef GRED_SCAN_H
#define GRED_SCAN_H

#include "server/schedule/queue.h"

/* Makes the task a member of a scan, if the stage that it begins can be shared. */
void scan_join(struct queue *queue, struct task *task);

/* For any task that has no more slices to offer in its stage. */
void scan_leave(struct task *task);

/* Whether other tasks are waiting to read what this one reads. */
bool scan_has_company(const struct task *task);

/* The slice that any task would take in its own turn. */
int64_t scan_next_slice(const struct task *task);

/*
 * For a batch whose only claim is that of a leader with company, paid for but not yet visited.
 * Appends the riders' claims, charges their owners, and moves the scan on.
 */
void scan_board(struct queue *queue, struct batch *batch);

/* Notes that any task has taken a slice. */
void scan_visit(const struct claim *claim);

#endif
