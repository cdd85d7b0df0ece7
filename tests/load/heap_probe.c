/* Preloaded into a daemon: on SIGUSR2 it logs how much of the heap is in use. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* Neither call is safe in a handler that interrupts malloc(), so the daemon must be idle. */
static void log_heap(int number)
{
    struct mallinfo2 heap = mallinfo2();

    (void)number;
    dprintf(STDERR_FILENO, "heap in use: %zu\n", heap.uordblks + heap.hblkhd);
}

__attribute__((constructor)) static void listen_for_signal(void)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = log_heap, .sa_flags = SA_RESTART}, NULL);
}
