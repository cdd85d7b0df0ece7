/*
 * The whole terminal on stdout, for a live view. However the process ends or is suspended, short
 * of SIGKILL and SIGSTOP, the terminal is left as it was found. There is one, so it has no handle.
 */
#ifndef CLI_SCREEN_H
#define CLI_SCREEN_H

#include <stdbool.h>
#include <stddef.h>

struct screen_size {
    size_t columns, rows;
};

/* Whether stdout is a terminal that can move its cursor. */
bool screen_is_possible(void);

int screen_open(void);

/* Two descriptors to poll, either of which may be -1. They stay at this address. */
const int *screen_fds(void);

/* Call when one is readable, and then draw again. Returns false if the user asked to quit. */
bool screen_attend(void);

struct screen_size screen_size(void);

/* Shows as much as fits of lines of plain text, line number `heading` in reverse video. */
int screen_draw(char *lines, size_t heading);

void screen_close(void);

#endif
