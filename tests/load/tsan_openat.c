/*
 * ThreadSanitizer 14 sees neither openat() nor the raw system call by which libuv closes a
 * descriptor. When a file gets the number of a closed pipe, it takes them for one object and
 * reports a race. A daemon that is built for it therefore opens files by open(), which it sees.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

/* The linker sends calls of openat() here. The daemon's are all of a name in an open directory. */
int __wrap_openat(int directory, const char *name, int flags, mode_t mode);

int __wrap_openat(int directory, const char *name, int flags, mode_t mode)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", directory, name);
    return open(path, flags, mode);
}
