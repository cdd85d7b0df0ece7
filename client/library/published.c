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

gred_status gred_publish(gred_client *client, const char *name, const gred_tensor *tensor,
                         gred_audience audience)
{
    Gred__Request request = GRED__REQUEST__INIT;
    Gred__Publish publish = GRED__PUBLISH__INIT;
    Gred__Tensor described;
    struct gred_view view;
    const Gred__Reply *reply;

    GRED_TRY(gred_client_begin(client));
    GRED_TRY(gred_view_make(&view, tensor, "the tensor", &client->error));
    if (!tensor->buffer)
        return gred_invalid(&client->error, "only a tensor in a resident buffer can be published");
    if (audience != GRED_SAME_USER && audience != GRED_EVERYONE)
        return gred_fail(&client->error, GRED_ERR_UNSUPPORTED,
                         "the audience has the unknown number %d", (int)audience);
    gred_tensor_encode(&described, tensor);
    GRED_TRY(gred_tensor_place(client, &described, tensor->buffer, tensor->offset));
    publish.name = (char *)name;
    publish.tensor = &described;
    publish.to_everyone = audience == GRED_EVERYONE;
    request.kind_case = GRED__REQUEST__KIND_PUBLISH;
    request.publish = &publish;
    return gred_client_ask(client, &request, &reply);
}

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

static gred_status take_tensor(gred_client *client, gred_tensor *to, const Gred__Tensor *from)
{
    if (!from || gred_tensor_decode(to, from, "", &client->error))
        return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon sent a malformed tensor");
    if (!*to->layout)
        to->layout = NULL;
    return GRED_OK;
}

static gred_status describe_opened(gred_buffer *buffer, gred_tensor *tensor)
{
    gred_client *client = buffer->client;
    const Gred__Reply *reply = client->lent_reply;
    gred_tensor result;

    GRED_TRY(take_tensor(client, &result, reply->n_published ? reply->published[0]->tensor : NULL));
    if (result.layout && !(result.layout = buffer->layout = strdup(result.layout)))
        return gred_no_memory(&client->error);
    buffer->bytes = reply->published[0]->buffer_bytes;
    result.buffer = buffer;
    gred_give_sized(tensor, &result);
    return GRED_OK;
}

gred_status gred_published_open(gred_client *client, const char *name, gred_tensor *tensor)
{
    Gred__Request request;
    struct name parsed;
    gred_buffer *buffer;

    GRED_TRY(begin(client, &request, GRED__REQUEST__KIND_OPEN, &parsed, name));
    if (tensor->size < offsetof(gred_tensor, offset) + sizeof tensor->offset)
        return gred_invalid(&client->error, "the size of the gred_tensor has not been set");
    GRED_TRY(gred_buffer_make(client, &request, (gred_buffer){.fd = -1}, &buffer));

    gred_status status = describe_opened(buffer, tensor);

    if (status)
        gred_buffer_free(buffer);
    return status;
}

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
    for (size_t i = 0; i < reply->n_published; i++) {
        const Gred__Published *got = reply->published[i];

        GRED_TRY(take_tensor(client, &items[i].tensor, got->tensor));
        items[i].entry =
            (gred_published){.name = got->name,
                             .owner = got->owner,
                             .audience = got->to_everyone ? GRED_EVERYONE : GRED_SAME_USER,
                             .bytes = got->bytes,
                             .tensor = &items[i].tensor,
                             .tenant = got->tenant};
    }
    *count = reply->n_published;
    return GRED_OK;
}
