#include "server/transport/published.h"

#include <inttypes.h>

#include "lib/dtype.h"
#include "server/jobs/job.h"

/* A name. It is taken, and on its owner's quota, while it has a tensor or is offered one. */
struct publication {
    struct gred_list link;
    struct gred_list readers;
    struct account *owner;
    struct published_tensor *current; /* or NULL */
    int offers;                       /* that wait for the earlier jobs that write them */
    char name[GRED_MAX_NAME + 1];
};

struct published_tensor {
    struct publication *publication;
    struct edition edition;
    bool replaces, opens; /* what its request has asked for */

    Gred__Published entry; /* points into the edition, and the members below */
    Gred__Tensor described;
    char layout[];
};

static struct publication *publication_of(struct gred_list *link)
{
    return GRED_OWNER(link, struct publication, link);
}

static bool is_owner(struct identity who, const struct publication *publication)
{
    return identity_equal(who, publication->owner->identity);
}

static bool may_read(const struct account *account, const struct publication *publication)
{
    return publication->current &&
           (publication->current->entry.to_everyone || is_owner(account->identity, publication));
}

static struct publication *find(struct transport *transport, struct identity owner,
                                const char *name)
{
    GRED_LIST_EACH(link, &transport->publications)
        if (is_owner(owner, publication_of(link)) && strcmp(publication_of(link)->name, name) == 0)
            return publication_of(link);
    return NULL;
}

/* The name goes first, since the owner's account may go with the buffer. */
static void discard(struct published_tensor *tensor)
{
    struct publication *publication = tensor->publication;

    if (!publication->current && !publication->offers) {
        gred_list_remove(&publication->link);
        account_adjust(publication->owner, RESOURCE_PUBLISHED, -1);
        free(publication);
    }
    buffer_unreference(tensor->edition.buffer);
    free(tensor);
}

/* Gives a name another tensor, or none. */
static void set_current(struct publication *publication, struct published_tensor *tensor)
{
    struct published_tensor *old = publication->current;

    publication->current = tensor;
    GRED_LIST_EACH(link, &publication->readers) {
        struct handle *handle = GRED_OWNER(link, struct handle, link);

        if (tensor && may_read(handle->reader, publication))
            handle_move(handle, &tensor->edition);
        else
            handle_revoke(handle);
    }
    if (old)
        discard(old);
}

void published_remove_all(struct transport *transport)
{
    GRED_LIST_EACH(link, &transport->publications)
        set_current(publication_of(link), NULL);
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
    GRED_TRY(
        handle_find_latest(&request->connection->session.handles, tensor->buffer, result, error));
    if ((*result)->opened)
        return gred_invalid(error, "a tensor that was opened by name cannot be published again");
    /* Neither could be frozen. */
    if (!(*result)->buffer->resident || (*result)->buffer->memory.exported)
        return gred_invalid(error, "a shared or exportable buffer cannot be published; copy the "
                                   "tensor into a resident one");
    return GRED_OK;
}

static void describe(struct published_tensor *offered, const Gred__Publish *message,
                     struct buffer *buffer, const gred_tensor *tensor, const struct gred_view *view)
{
    struct edition *edition = &offered->edition;
    Gred__Published *entry = &offered->entry;
    Gred__Tensor *described = &offered->described;

    *edition = (struct edition){.buffer = buffer,
                                .from = (int64_t)tensor->offset + view->low,
                                .bytes = view->high - view->low,
                                .tensor = *tensor,
                                .version = message->version};
    edition->tensor.layout = memcpy(offered->layout, tensor->layout, strlen(tensor->layout) + 1);
    edition->tensor.offset = (uint64_t)-view->low;

    gred__published__init(entry);
    entry->name = offered->publication->name;
    entry->owner = buffer->account->identity.uid;
    entry->tenant = (char *)buffer->account->identity.tenant;
    entry->to_everyone = message->to_everyone;
    entry->bytes = (uint64_t)buffer->bytes;
    entry->buffer_bytes = (uint64_t)edition->bytes;
    entry->tensor = described;

    gred_tensor_encode(described, &edition->tensor);
    described->n_strides = message->tensor->n_strides;
    described->offset = edition->tensor.offset;
}

static gred_status refuse_as_taken(const char *name, struct gred_error *error)
{
    return gred_fail(error, GRED_ERR_EXISTS,
                     "you have already published '%s'; replace it, or remove it first", name);
}

/* A series is random, so that none comes again after a restart or tells of others' names. */
static gred_status number(struct published_tensor *offered, struct gred_error *error)
{
    const struct published_tensor *old = offered->publication->current;
    struct edition *edition = &offered->edition;
    uint64_t last = old ? old->edition.version : 0;

    if (!edition->version)
        edition->version = last + 1;
    if (edition->version > INT64_MAX)
        return gred_fail(error, GRED_ERR_LIMIT, "a version is past the limit of 2^63 - 1");
    if (edition->version <= last)
        return gred_fail(error, GRED_ERR_EXISTS,
                         "'%s' has the version %" PRIu64 ", so %" PRIu64 " cannot replace it",
                         offered->entry.name, last, edition->version);
    edition->series = old ? old->edition.series : 0;
    while (!edition->series)
        if (uv_random(NULL, NULL, &edition->series, sizeof edition->series, 0, NULL))
            return gred_fail(error, GRED_ERR_NO_MEMORY, "the system gives no random numbers");
    offered->entry.version = edition->version;
    offered->entry.series = edition->series;
    return GRED_OK;
}

/* All that can still fail. Other requests may have changed the name while this one waited. */
static gred_status accept_offer(struct request *request, struct published_tensor *offered)
{
    struct publication *publication = offered->publication;

    if (publication->current && !offered->replaces)
        return refuse_as_taken(publication->name, request->error);
    GRED_TRY(number(offered, request->error));
    request->reply.published[request->reply.n_published++] = &offered->entry;
    if (!offered->opens)
        return GRED_OK;
    return handle_open(&request->connection->session.handles, &offered->edition, false,
                       &publication->readers, &request->reply.buffer, request->error);
}

static void end_offer(struct request *request)
{
    struct published_tensor *offered = request->offered;

    offered->publication->offers--;
    if (!request->error->status && accept_offer(request, offered) == GRED_OK) {
        set_current(offered->publication, offered);
        return;
    }
    offered->edition.buffer->freezes--;
    discard(offered);
}

static struct publication *take_name(struct transport *transport, struct account *owner,
                                     const char *name)
{
    struct publication *publication = malloc(sizeof *publication);

    if (!publication)
        return NULL;
    *publication = (struct publication){.owner = owner};
    memcpy(publication->name, name, strlen(name) + 1);
    gred_list_init(&publication->readers);
    gred_list_insert_before(&transport->publications, &publication->link);
    account_adjust(owner, RESOURCE_PUBLISHED, 1);
    return publication;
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

    struct publication *publication = find(transport, account->identity, message->name);

    if (publication && !message->replace)
        return refuse_as_taken(message->name, error);
    if (!publication)
        GRED_TRY(account_check(account, RESOURCE_PUBLISHED, 1, error));
    GRED_TRY(command_use(&request->command, GRED_X, source, 0, source->bytes, 0));
    GRED_TRY(request_take(request, sizeof(void *), &request->reply.published));

    struct published_tensor *offered = malloc(sizeof *offered + strlen(tensor.layout) + 1);

    if (!offered ||
        (!publication && !(publication = take_name(transport, account, message->name)))) {
        free(offered);
        return gred_no_memory(error);
    }
    *offered = (struct published_tensor){
        .publication = publication, .replaces = message->replace, .opens = message->open};
    describe(offered, message, source->buffer, &tensor, &view);
    publication->offers++;
    source->buffer->references++;
    source->buffer->freezes++;

    request->command.task.kind = TASK_BARRIER;
    request->offered = offered;
    request->complete = end_offer;
    request->command.device = transport->engine->devices[DEVICE_CPU];
    return GRED_OK;
}

/* ---- Using what is published ---- */

/* An administrator sees every name, in order to free the memory behind it. */
static bool may_see(const struct account *account, const struct publication *publication)
{
    return publication->current &&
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

static gred_status open_current(struct request *request, struct publication *publication,
                                bool is_snapshot)
{
    GRED_TRY(request_take(request, sizeof(void *), &request->reply.published));
    request->reply.published[request->reply.n_published++] = &publication->current->entry;
    return handle_open(&request->connection->session.handles, &publication->current->edition,
                       is_snapshot, &publication->readers, &request->reply.buffer, request->error);
}

gred_status published_open(struct request *request, const Gred__Name *name)
{
    struct publication *publication;

    GRED_TRY(find_visible(request, name, &publication));
    if (!may_read(request->connection->session.account, publication))
        return gred_fail(request->error, GRED_ERR_DENIED, "'%s' is published to its owner only",
                         name->name);
    return open_current(request, publication, false);
}

/* A reader that may no longer read the name has lost its handle. */
gred_status published_reopen(struct request *request, const Gred__Reopen *message)
{
    struct handle *handle;

    GRED_TRY(handle_find_latest(&request->connection->session.handles, message->buffer, &handle,
                                request->error));
    if (!handle->opened)
        return gred_invalid(request->error, "the buffer was not opened by name");
    return open_current(request,
                        GRED_OWNER(handle->latest, struct published_tensor, edition)->publication,
                        message->snapshot);
}

gred_status published_remove(struct request *request, const Gred__Name *name)
{
    const struct account *account = request->connection->session.account;
    struct publication *publication;

    GRED_TRY(find_visible(request, name, &publication));
    if (!is_owner(account->identity, publication) && !account_is_administrator(account))
        return gred_fail(request->error, GRED_ERR_DENIED,
                         "only its owner, the daemon's user and root may remove '%s'", name->name);
    set_current(publication, NULL);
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
            reply->published[reply->n_published++] = &publication_of(link)->current->entry;
    return GRED_OK;
}
