/* Where the daemon listens unless it is told, and how both ends name those who connect. */
#ifndef GRED_SOCKETS_H
#define GRED_SOCKETS_H

#define GRED_SOCKET_VARIABLE "GPUREDUCE_SOCKET"
#define GRED_USER_SOCKET "gpureduce/socket" /* below $XDG_RUNTIME_DIR */
#define GRED_SYSTEM_SOCKET_DIRECTORY "/run/gpureduce"
#define GRED_SYSTEM_SOCKET GRED_SYSTEM_SOCKET_DIRECTORY "/socket"

/* Of a published tensor's name, and of a tenant's. */
#define GRED_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* The user id of a tenant, and of a peer that the daemon cannot identify. No user can have it. */
#define GRED_NO_UID 4294967295U

/* What Linux reports for any user that a user namespace does not map, unless it is told otherwise.
 */
#define GRED_USUAL_OVERFLOW_UID 65534

#endif
