/* Stacks that take turns on one host thread. The caller holds the device lock. */
#ifndef GPUSIM_FIBRE_H
#define GPUSIM_FIBRE_H

#include <stdint.h>

#if !defined(__x86_64__) && !defined(GPUSIM_UCONTEXT)
#define GPUSIM_UCONTEXT
#endif
#ifdef GPUSIM_UCONTEXT
#include <ucontext.h>
#endif

/* All zero at first. One that is never started can stand for the host thread. */
struct gpusim_fibre {
#ifdef GPUSIM_UCONTEXT
    ucontext_t context;
#else
    void *stack_pointer;
#endif
    char *stack_top; /* mapped by the first start, and kept */
};

/* Makes the next switch to `fibre` call `body`, which must not return. */
void gpusim_fibre_start(struct gpusim_fibre *fibre, void (*body)(void));
void gpusim_fibre_switch(struct gpusim_fibre *from, struct gpusim_fibre *to);

/* A hash of the return addresses on the running fibre's stack. */
uintptr_t gpusim_fibre_call_chain(const struct gpusim_fibre *running);

#endif
