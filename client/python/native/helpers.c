#include "client/python/native/helpers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

/* A helper's mailbox holds one of these, or a chore's address, plus TAKEN once it has begun. */
enum { ABSENT = 0, TAKEN = 1, IDLE = 2 };

static struct mailbox {
    _Alignas(64) atomic_uintptr_t content;
} mailboxes[MOST_THREADS];

uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool replace(struct mailbox *mailbox, uintptr_t old, uintptr_t content)
{
    return mailbox->content == old &&
           atomic_compare_exchange_strong(&mailbox->content, &old, content);
}

static void *serve(void *argument)
{
    struct mailbox *own = argument;

    for (uint64_t until = now_ns() + LINGER_NS; now_ns() < until || !replace(own, IDLE, ABSENT);) {
        uintptr_t offer = own->content;

        if (offer == IDLE || !replace(own, offer, offer + TAKEN)) {
            sched_yield();
            continue;
        }
        ((struct chore *)offer)->help((struct chore *)offer);
        own->content = IDLE;
        until = now_ns() + LINGER_NS;
    }
    return NULL;
}

/* Signals must go to Python's threads. */
static bool start(struct mailbox *mailbox)
{
    sigset_t blocked, before;
    pthread_t thread;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);

    bool started = pthread_create(&thread, NULL, serve, mailbox) == 0;

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    else
        mailbox->content = ABSENT;
    return started;
}

void helpers_offer(struct chore *chore, int wanted, int fresh, int limit)
{
    for (struct mailbox *each = mailboxes; wanted > 0 && each < mailboxes + limit; each++) {
        if (replace(each, IDLE, (uintptr_t)chore)) {
            wanted--;
        } else if (fresh > 0 && replace(each, ABSENT, (uintptr_t)chore)) {
            fresh = start(each) ? fresh - 1 : 0;
            wanted--;
        }
    }
}

bool helpers_withdraw(struct chore *chore, int limit)
{
    bool is_free = true;

    for (struct mailbox *each = mailboxes; each < mailboxes + limit; each++)
        if (!replace(each, (uintptr_t)chore, IDLE) && each->content == (uintptr_t)chore + TAKEN)
            is_free = false;
    return is_free;
}

void helpers_after_fork(void)
{
    for (int i = 0; i < MOST_THREADS; i++)
        if (mailboxes[i].content)
            mailboxes[i].content = ABSENT;
}
