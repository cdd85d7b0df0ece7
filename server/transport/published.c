#include "server/transport/published.h"

#include "lib/dtype.h"
#include "server/jobs/job.h"

struct publication {
    struct gred_list link;
    struct gred_list readers;
    struct buffer *buffer;
    int64_t from; /* where the readers' window begins */
    bool pending; /* its name is taken, but earlier jobs are still writing it */

    Gred__Published entry; /* points into the members below */
    Gred__Tensor tensor;
    int64_t shape[GRED_MAX_RANK], strides[GRED_MAX_RANK];
    char name[GRED_MAX_NAME + 1];
    char layout[];
};

static struct publication *publication_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct publication, link);
}

static bool is_owner(struct identity who, const struct publication *publication)
{
    return identity_equal(who, publication->buffer->account->identity);
}

static struct publication *find(struct transport *transport, struct identity owner,
                                const char *name)
{
    GRED_LIST_EACH(link, &transport->publications)
        if (is_owner(owner, publication_of(link)) && strcmp(publication_of(link)->name, name) == 0)
            return publication_of(link);
    return NULL;
}

static void discard(struct publication *publication)
{
    GRED_LIST_EACH(link, &publication->readers)
        handle_revoke(GRED_OWNER(link, struct handle, link));
    gred_list_remove(&publication->link);
    account_adjust(publication->buffer->account, RESOURCE_PUBLISHED, -1);
    buffer_unreference(publication->buffer);
    free(publication);
}

void published_remove_all(struct transport *transport)
{
    GRED_LIST_EACH(link, &transport->publications)
        discard(publication_of(link));
}

static gred_status check_name(const char *name, struct gred_error *error)
{
    size_t length = strspn(name, GRED_NAME_CHARACTERS);

    if (length > GRED_MAX_NAME)
        return gred_fail(error, GRED_ERR_LIMIT, "a name is past the limit of %d bytes",
                         GRED_MAX_NAME);
    if (length == 0 || name[length])
        return gred_invalid(error, "a name is made of letters, digits, '.', '_' and '-'");
    return GRED_OK;
}

/* ---- Publishing ---- */

static gred_status find_source(struct request *request, const Gred__Tensor *tensor,
                               struct handle **result)
{
    struct gred_error *error = request->error;

    if (!tensor || tensor->storage_case != GRED__TENSOR__STORAGE_BUFFER)
        return gred_invalid(error, "only a tensor in a resident buffer can be published");
    GRED_TRY(handle_find(&request->connection->session.handles, tensor->buffer, result, error));
    if ((*result)->opened)
        return gred_invalid(error, "a tensor that was opened by name cannot be published again");
    /* Neither could be frozen. */
    if (!(*result)->buffer->resident || (*result)->buffer->memory.exported)
        return gred_invalid(error, "a shared or exportable buffer cannot be published; copy the "
                                   "tensor into a resident one");
    return GRED_OK;
}

static void describe(struct publication *publication, const Gred__Publish *message,
                     const gred_tensor *tensor, const struct gred_view *view)
{
    Gred__Published *entry = &publication->entry;
    Gred__Tensor *described = &publication->tensor;

    gred__published__init(entry);
    entry->name = memcpy(publication->name, message->name, strlen(message->name) + 1);
    entry->owner = publication->buffer->account->identity.uid;
    entry->tenant = (char *)publication->buffer->account->identity.tenant;
    entry->to_everyone = message->to_everyone;
    entry->bytes = (uint64_t)publication->buffer->bytes;
    entry->buffer_bytes = (uint64_t)(view->high - view->low);
    entry->tensor = described;

    gred__tensor__init(described);
    described->dtype = message->tensor->dtype;
    described->n_shape = message->tensor->n_shape;
    described->shape = memcpy(publication->shape, tensor->shape, sizeof tensor->shape);
    described->n_strides = message->tensor->n_strides;
    described->strides = memcpy(publication->strides, tensor->strides, sizeof tensor->strides);
    described->layout = memcpy(publication->layout, tensor->layout, strlen(tensor->layout) + 1);
    described->offset = (uint64_t)-view->low;
}

static void end_pending(struct request *request)
{
    request->publication->pending = false;
    if (request->error->status) {
        request->publication->buffer->freezes--;
        discard(request->publication);
    }
}

gred_status published_add(struct request *request, const Gred__Publish *message)
{
    struct transport *transport = request->connection->transport;
    struct account *account = request->connection->session.account;
    struct gred_error *error = request->error;
    struct handle *source;
    gred_tensor tensor;
    struct gred_view view;

    GRED_TRY(check_name(message->name, error));
    /* Any other unmapped peer could open or remove it, or put another in its place. */
    if (identity_is_unmapped(account->identity))
        return gred_fail(error, GRED_ERR_DENIED,
                         "you cannot own a name, since the daemon's user namespace does not map "
                         "your user; connect through a tenant's socket");
    GRED_TRY(find_source(request, message->tensor, &source));
    GRED_TRY(gred_tensor_decode(&tensor, message->tensor, "the tensor", error));
    GRED_TRY(gred_view_make(&view, &tensor, "the tensor", error));
    GRED_TRY(job_check_bounds("the tensor", &view, tensor.offset, source->bytes, error));
    if (tensor.offset % (uint64_t)gred_dtype_info(view.dtype)->alignment)
        return gred_invalid(error, "the tensor is not aligned as %s must be",
                            gred_dtype_name(view.dtype));
    if (find(transport, account->identity, message->name))
        return gred_fail(error, GRED_ERR_EXISTS, "you have already published '%s'; remove it first",
                         message->name);
    GRED_TRY(account_check(account, RESOURCE_PUBLISHED, 1, error));
    GRED_TRY(command_use(&request->command, GRED_X, source, 0, source->bytes, 0));

    struct publication *publication = malloc(sizeof *publication + strlen(tensor.layout) + 1);

    if (!publication)
        return gred_no_memory(error);
    *publication = (struct publication){
        .buffer = source->buffer, .from = (int64_t)tensor.offset + view.low, .pending = true};
    describe(publication, message, &tensor, &view);
    gred_list_init(&publication->readers);
    gred_list_insert_before(&transport->publications, &publication->link);
    account_adjust(account, RESOURCE_PUBLISHED, 1);
    source->buffer->references++;
    source->buffer->freezes++;

    request->command.task.kind = TASK_BARRIER;
    request->publication = publication;
    request->complete = end_pending;
    request->command.device = transport->engine->devices[DEVICE_CPU];
    return GRED_OK;
}

/* ---- Using what is published ---- */

static bool may_read(const struct account *account, const struct publication *publication)
{
    return publication->entry.to_everyone || is_owner(account->identity, publication);
}

/* An administrator sees every name, in order to free the memory behind it. */
static bool may_see(const struct account *account, const struct publication *publication)
{
    return !publication->pending &&
           (may_read(account, publication) || account_is_administrator(account));
}

/* What a user may not see fails just as what is not there. */
static gred_status find_visible(struct request *request, const Gred__Name *name,
                                struct publication **found)
{
    const struct account *account = request->connection->session.account;
    struct identity owner = account->identity;

    if (name->has_owner_case == GRED__NAME__HAS_OWNER_OWNER)
        owner = (struct identity){name->owner, ""};
    if (name->has_owner_case == GRED__NAME__HAS_OWNER_TENANT) {
        GRED_TRY(identity_check_tenant(name->tenant, request->error));
        owner = (struct identity){GRED_NO_UID, name->tenant};
    }
    GRED_TRY(check_name(name->name, request->error));
    *found = find(request->connection->transport, owner, name->name);
    if (*found && may_see(account, *found))
        return GRED_OK;
    if (identity_equal(owner, account->identity))
        return gred_fail(request->error, GRED_ERR_NOT_FOUND, "you have published nothing as '%s'",
                         name->name);
    return gred_fail(request->error, GRED_ERR_NOT_FOUND,
                     "%s has published nothing to everyone as '%s'", identity_text(owner).text,
                     name->name);
}

gred_status published_open(struct request *request, const Gred__Name *name)
{
    struct publication *publication;

    GRED_TRY(find_visible(request, name, &publication));
    if (!may_read(request->connection->session.account, publication))
        return gred_fail(request->error, GRED_ERR_DENIED, "'%s' is published to its owner only",
                         name->name);
    GRED_TRY(request_take(request, sizeof(void *), &request->reply.published));
    request->reply.published[request->reply.n_published++] = &publication->entry;
    return handle_open(&request->connection->session.handles, publication->buffer,
                       publication->from, (int64_t)publication->entry.buffer_bytes,
                       &publication->readers, &request->reply.buffer, request->error);
}

gred_status published_remove(struct request *request, const Gred__Name *name)
{
    const struct account *account = request->connection->session.account;
    struct publication *publication;

    GRED_TRY(find_visible(request, name, &publication));
    if (!is_owner(account->identity, publication) && !account_is_administrator(account))
        return gred_fail(request->error, GRED_ERR_DENIED,
                         "only its owner, the daemon's user and root may remove '%s'", name->name);
    discard(publication);
    return GRED_OK;
}

gred_status published_list(struct request *request)
{
    const struct account *account = request->connection->session.account;
    Gred__Reply *reply = &request->reply;
    int64_t count = 0;

    GRED_LIST_EACH(link, &request->connection->transport->publications)
        count += may_see(account, publication_of(link));
    GRED_TRY(request_take(request, count * (int64_t)sizeof(void *), &reply->published));
    GRED_LIST_EACH(link, &request->connection->transport->publications)
        if (may_see(account, publication_of(link)))
            reply->published[reply->n_published++] = &publication_of(link)->entry;
    return GRED_OK;
}
