#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/library/message.h"

#define MOST_USER_BYTES 256

/* No user's name has a colon. */
#define TENANT_MARK "tenant:"

/* A request's name, and what it points to. */
struct name {
    Gred__Name message;
    char owner[MOST_USER_BYTES];
};

static gred_status find_user(gred_client *client, const char *user, uint32_t *uid)
{
    char strings[16384], *end;
    struct passwd entry, *found = NULL;
    unsigned long long number = strtoull(user, &end, 10);

    if (*user >= '0' && *user <= '9' && !*end && number <= UINT32_MAX) {
        *uid = (uint32_t)number;
        return GRED_OK;
    }
    getpwnam_r(user, &entry, strings, sizeof strings, &found);
    if (!found)
        return gred_fail(&client->error, GRED_ERR_NOT_FOUND, "there is no user '%s'", user);
    *uid = found->pw_uid;
    return GRED_OK;
}

/* Begins a call with a request that carries "NAME", "USER/NAME" or "tenant:TENANT/NAME". */
static gred_status begin(gred_client *client, Gred__Request *request, Gred__Request__KindCase kind,
                         struct name *parsed, const char *text)
{
    const char *slash = strchr(text, '/');
    Gred__Name *name = &parsed->message;
    char *owner = parsed->owner;

    GRED_TRY(gred_client_begin(client));
    gred__request__init(request);
    gred__name__init(name);
    request->kind_case = kind;
    request->open = name; /* the kinds are a union */
    name->name = (char *)(slash ? slash + 1 : text);
    if (!slash)
        return GRED_OK;
    snprintf(owner, MOST_USER_BYTES, "%.*s", (int)gred_min(slash - text, MOST_USER_BYTES), text);
    if (strncmp(owner, TENANT_MARK, strlen(TENANT_MARK)) == 0) {
        name->has_owner_case = GRED__NAME__HAS_OWNER_TENANT;
        name->tenant = owner + strlen(TENANT_MARK);
        return GRED_OK;
    }
    name->has_owner_case = GRED__NAME__HAS_OWNER_OWNER;
    return find_user(client, owner, &name->owner);
}

/* The results point into the message. */
static gred_status take_entry(gred_client *client, const Gred__Published *got,
                              gred_published *entry, gred_tensor *tensor)
{
    if (!got || !got->tensor || gred_tensor_decode(tensor, got->tensor, "", &client->error))
        return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon sent a malformed tensor");
    if (!*tensor->layout)
        tensor->layout = NULL;
    *entry = (gred_published){.name = got->name,
                              .owner = got->owner,
                              .audience = got->to_everyone ? GRED_EVERYONE : GRED_SAME_USER,
                              .bytes = got->bytes,
                              .tensor = tensor,
                              .tenant = got->tenant,
                              .version = got->version,
                              .series = got->series};
    return GRED_OK;
}

/* ---- Opening ---- */

/* The buffer takes over the reply that has brought it. */
static gred_status describe_opened(gred_buffer *buffer, bool snapshot)
{
    gred_client *client = buffer->client;
    Gred__Reply *reply = client->lent_reply;
    struct gred_opened *opened = buffer->opened = calloc(1, sizeof *opened);

    if (!opened)
        return gred_no_memory(&client->error);
    opened->reply = reply;
    client->lent_reply = NULL;
    if (!reply->n_published)
        return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon's reply lacks the tensor");
    GRED_TRY(take_entry(client, reply->published[0], &opened->entry, &opened->tensor));
    opened->follows = opened->entry.version && !snapshot;
    buffer->bytes = reply->published[0]->buffer_bytes;
    return GRED_OK;
}

static gred_status open_by(gred_client *client, const Gred__Request *request, bool snapshot,
                           gred_buffer **buffer)
{
    GRED_TRY(gred_buffer_make(client, request, (gred_buffer){.fd = -1}, buffer));

    gred_status status = describe_opened(*buffer, snapshot);

    if (status)
        gred_buffer_free(*buffer);
    return status;
}

static gred_status check_size(gred_client *client, const gred_tensor *tensor)
{
    if (tensor->size < offsetof(gred_tensor, offset) + sizeof tensor->offset)
        return gred_invalid(&client->error, "the size of the gred_tensor has not been set");
    return GRED_OK;
}

static void give_whole(gred_buffer *buffer, gred_tensor *tensor)
{
    gred_tensor whole = buffer->opened->tensor;

    whole.buffer = buffer;
    gred_give_sized(tensor, &whole);
}

gred_status gred_published_open(gred_client *client, const char *name, gred_tensor *tensor)
{
    Gred__Request request;
    struct name parsed;
    gred_buffer *buffer;

    GRED_TRY(begin(client, &request, GRED__REQUEST__KIND_OPEN, &parsed, name));
    GRED_TRY(check_size(client, tensor));
    GRED_TRY(open_by(client, &request, false, &buffer));
    give_whole(buffer, tensor);
    return GRED_OK;
}

gred_status gred_buffer_reopen(gred_buffer *opened, bool snapshot, gred_buffer **result)
{
    Gred__Request request = GRED__REQUEST__INIT;
    Gred__Reopen reopen = GRED__REOPEN__INIT;

    GRED_TRY(gred_buffer_renew(opened));
    reopen.buffer = opened->handle;
    reopen.snapshot = snapshot;
    request.kind_case = GRED__REQUEST__KIND_REOPEN;
    request.reopen = &reopen;
    return open_by(opened->client, &request, snapshot, result);
}

static gred_status reopen(gred_buffer *opened, bool snapshot, gred_tensor *tensor)
{
    gred_buffer *buffer;

    GRED_TRY(gred_client_begin(opened->client));
    GRED_TRY(check_size(opened->client, tensor));
    GRED_TRY(gred_buffer_reopen(opened, snapshot, &buffer));
    give_whole(buffer, tensor);
    return GRED_OK;
}

gred_status gred_published_refresh(gred_buffer *opened, gred_tensor *tensor)
{
    return reopen(opened, false, tensor);
}

gred_status gred_published_snapshot(gred_buffer *opened, gred_tensor *tensor)
{
    return reopen(opened, true, tensor);
}

const gred_published *gred_published_of(const gred_buffer *buffer)
{
    return buffer && buffer->opened ? &buffer->opened->entry : NULL;
}

/* ---- Publishing ---- */

static gred_status send_publish(gred_client *client, Gred__Publish *publish, gred_tensor *opened,
                                uint64_t *version)
{
    Gred__Request request = GRED__REQUEST__INIT;
    const Gred__Reply *reply;
    gred_buffer *buffer;

    publish->open = opened != NULL;
    request.kind_case = GRED__REQUEST__KIND_PUBLISH;
    request.publish = publish;
    if (opened) {
        GRED_TRY(check_size(client, opened));
        GRED_TRY(open_by(client, &request, false, &buffer));
        give_whole(buffer, opened);
        reply = buffer->opened->reply;
    } else {
        GRED_TRY(gred_client_ask(client, &request, &reply));
    }
    if (version)
        *version = reply->n_published ? reply->published[0]->version : 0;
    return GRED_OK;
}

gred_status gred_publish_with(gred_client *client, const char *name, const gred_tensor *tensor,
                              const gred_publishing *options, uint64_t *version)
{
    gred_publishing known = {.size = sizeof known};
    Gred__Publish publish = GRED__PUBLISH__INIT;
    Gred__Tensor described;
    struct gred_view view;

    GRED_TRY(gred_client_begin(client));
    if (options->size < offsetof(gred_publishing, opened) + sizeof(void *))
        return gred_invalid(&client->error, "the size of the gred_publishing has not been set");
    if (!gred_has_only_known(options, options->size, sizeof known))
        return gred_fail(&client->error, GRED_ERR_UNSUPPORTED,
                         "the gred_publishing has an option that this release does not know");
    gred_give_sized(&known, options);
    GRED_TRY(gred_view_make(&view, tensor, "the tensor", &client->error));
    if (!tensor->buffer)
        return gred_invalid(&client->error, "only a tensor in a resident buffer can be published");
    if (known.audience != GRED_SAME_USER && known.audience != GRED_EVERYONE)
        return gred_fail(&client->error, GRED_ERR_UNSUPPORTED,
                         "the audience has the unknown number %d", (int)known.audience);
    gred_tensor_encode(&described, tensor);
    GRED_TRY(gred_tensor_place(client, &described, tensor->buffer, tensor->offset));
    publish.name = (char *)name;
    publish.tensor = &described;
    publish.to_everyone = known.audience == GRED_EVERYONE;
    publish.replace = known.replace != 0;
    publish.version = known.version;

    gred_status status = send_publish(client, &publish, known.opened, version);

    /* An older daemon cannot open in the same request, but nor can anyone replace in between. */
    if (status != GRED_ERR_UNSUPPORTED || !known.opened || known.replace || known.version)
        return status;
    GRED_TRY(send_publish(client, &publish, NULL, version));
    return gred_published_open(client, name, known.opened);
}

gred_status gred_publish(gred_client *client, const char *name, const gred_tensor *tensor,
                         gred_audience audience)
{
    gred_publishing options = {.size = sizeof options, .audience = audience};

    return gred_publish_with(client, name, tensor, &options, NULL);
}

/* ---- Removing and listing ---- */

gred_status gred_published_remove(gred_client *client, const char *name)
{
    Gred__Request request;
    struct name parsed;
    const Gred__Reply *reply;

    GRED_TRY(begin(client, &request, GRED__REQUEST__KIND_REMOVE, &parsed, name));
    return gred_client_ask(client, &request, &reply);
}

gred_status gred_published_list(gred_client *client, const gred_published *const **list,
                                size_t *count)
{
    const Gred__Reply *reply;
    struct {
        gred_published entry;
        gred_tensor tensor;
    } * items;

    *count = 0;
    GRED_TRY(gred_client_query(client, GRED__REQUEST__KIND_LIST_PUBLISHED, &reply));
    if (!(items = gred_client_lend_list(client, reply->n_published, sizeof *items, list)))
        return GRED_ERR_NO_MEMORY;
    for (size_t i = 0; i < reply->n_published; i++)
        GRED_TRY(take_entry(client, reply->published[i], &items[i].entry, &items[i].tensor));
    *count = reply->n_published;
    return GRED_OK;
}
