/* The defaults of the quotas that depend on how much memory there is. */
#ifndef GRED_QUOTAS_H
#define GRED_QUOTAS_H

struct server;

/* Fills in those that were not set. Call it once it is known whether there is a GPU. */
void quotas_set_defaults(struct server *server);

#endif
