/*
 * Tensors with a name. A publication holds a reference to a frozen resident buffer, and so keeps it
 * on its owner's quota. Readers get a handle on the bytes that the tensor spans and no others.
 *
 * A replacement is one step of the loop thread, and a job is bound to its memory in another, so a
 * job sees one version. Its reference keeps that version's buffer until it ends.
 *
 * Loop thread only. Each of these but the last handles a request, as request.h says.
 */
#ifndef GRED_PUBLISHED_H
#define GRED_PUBLISHED_H

#include "server/transport/request.h"

gred_status published_add(struct request *request, const Gred__Publish *message);
gred_status published_open(struct request *request, const Gred__Name *name);
gred_status published_reopen(struct request *request, const Gred__Reopen *message);
gred_status published_remove(struct request *request, const Gred__Name *name);
gred_status published_list(struct request *request);

void published_remove_all(struct transport *transport);

#endif
