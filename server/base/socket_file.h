/* The file of a listening socket. The daemon removes only dead sockets, and those that it made. */
#ifndef GRED_SOCKET_FILE_H
#define GRED_SOCKET_FILE_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

struct socket_file {
    struct sockaddr_un address;
    bool ours;
    dev_t device; /* these tell it from a later file at the same path */
    ino_t inode;
};

/* False if the path is too long for an address. */
bool socket_file_name(struct socket_file *file, const char *path);

/*
 * Keeps other daemons from changing the sockets of the file's folder, so that none takes another's
 * new socket for a dead one. Returns a descriptor to close, or -1. It waits a second at most.
 */
int socket_file_lock(const struct socket_file *file);

/* Frees the path of a dead socket, or with `even_live` of any. Returns why it cannot, or NULL. */
const char *socket_file_make_way(const struct socket_file *file, bool even_live);

/* Notes that what lies at the path now is this daemon's. */
void socket_file_own(struct socket_file *file);

/* Call it while the socket is open, which keeps its inode's number from being used again. */
void socket_file_remove(struct socket_file *file);

#endif
