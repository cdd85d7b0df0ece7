#include "fibre.h"

#include <string.h>
#include <sys/mman.h>

#include "control.h"

enum { STACK_SIZE = 256 << 10, GUARD_SIZE = 64 << 10, CACHE_LINE = 64 };

static char *map_stack(void)
{
    static unsigned stacks;
    char *base = mmap(NULL, GUARD_SIZE + STACK_SIZE + (64 << 10), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (base == MAP_FAILED || mprotect(base, GUARD_SIZE, PROT_NONE))
        gpusim_die("cannot map a stack");
    /* Stagger the tops over 64 KiB, or every fibre's frames would fall in the same cache sets. */
    return base + GUARD_SIZE + STACK_SIZE + stacks++ * 17 % 1024 * CACHE_LINE;
}

#ifdef GPUSIM_UCONTEXT

void gpusim_fibre_start(struct gpusim_fibre *fibre, void (*body)(void))
{
    if (!fibre->stack_top)
        fibre->stack_top = map_stack();
    getcontext(&fibre->context);
    fibre->context.uc_stack =
        (stack_t){.ss_sp = fibre->stack_top - STACK_SIZE, .ss_size = STACK_SIZE};
    makecontext(&fibre->context, body, 0);
}

void gpusim_fibre_switch(struct gpusim_fibre *from, struct gpusim_fibre *to)
{
    swapcontext(&from->context, &to->context);
}

#else

/* swapcontext makes a system call for the signal mask. This saves only what a callee must. */
__asm__(".pushsection .text\n"
        ".globl gpusim_fibre_switch\n"
        ".hidden gpusim_fibre_switch\n"
        ".type gpusim_fibre_switch, @function\n"
        "gpusim_fibre_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".popsection");

void gpusim_fibre_start(struct gpusim_fibre *fibre, void (*body)(void))
{
    if (!fibre->stack_top)
        fibre->stack_top = map_stack();
    /* Six registers, where the switch returns to, and the return address that `body` never uses. */
    const uintptr_t frame[8] = {[6] = (uintptr_t)body};
    fibre->stack_pointer = memcpy(fibre->stack_top - sizeof frame, frame, sizeof frame);
}

#endif

uintptr_t gpusim_fibre_call_chain(const struct gpusim_fibre *running)
{
    /* The frame record of x86-64 and AArch64. */
    const struct frame {
        const struct frame *caller;
        uintptr_t return_address;
    } *frame = __builtin_frame_address(0);

    uintptr_t hash = 0;
    for (; frame->caller > frame && (const char *)frame->caller < running->stack_top;
         frame = frame->caller)
        hash = hash * 1000003 + frame->return_address;
    return hash;
}
