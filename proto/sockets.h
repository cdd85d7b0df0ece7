/* Where the daemon listens unless it is told. */
#ifndef GRED_SOCKETS_H
#define GRED_SOCKETS_H

#define GRED_SOCKET_VARIABLE "GPUREDUCE_SOCKET"
#define GRED_USER_SOCKET "gpureduce/socket" /* below $XDG_RUNTIME_DIR */
#define GRED_SYSTEM_SOCKET_DIRECTORY "/run/gpureduce"
#define GRED_SYSTEM_SOCKET GRED_SYSTEM_SOCKET_DIRECTORY "/socket"

#endif
