/*
 * Tensors with a name. A publication holds a reference to a frozen resident buffer, and so keeps it
 * on its owner's quota. Readers get a handle on the bytes that the tensor spans and no others.
 * Loop thread only. Each of these but the last handles a request, as request.h says.
 */
#ifndef GRED_PUBLISHED_H
#define GRED_PUBLISHED_H

#include "server/jobs/task.h"

gred_status published_add(struct task *task, const Gred__Publish *message, struct device **device);
gred_status published_open(struct task *task, const Gred__Name *name);
gred_status published_remove(struct task *task, const Gred__Name *name);
gred_status published_list(struct task *task);

void published_remove_all(struct server *server);

#endif
