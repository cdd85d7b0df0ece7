/* gpureduce tensors. What is published in a private daemon would end with it, so it starts none. */
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/commands/commands.h"
#include "client/cli/jobs/inputs.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/identity.h"
#include "client/cli/util/table.h"

/* Those who copy a name from another command bring its mark along. */
static const char *bare(const char *name)
{
    return name + (*name == PUBLISHED_MARK);
}

/* Finds out before the upload what the daemon would say of the name after it. */
static int check_name(gred_client *client, const char *name, const struct arguments *arguments)
{
    gred_tensor existing = {.size = sizeof existing};

    if (strchr(name, '/'))
        return fail(EX_USAGE, "'%s' is not a name; the name comes first, and then the file", name);

    gred_status status = gred_published_open(client, name, &existing);

    if (status)
        return status == GRED_ERR_NOT_FOUND ? 0 : check(client, status);

    int64_t version = (int64_t)gred_published_of(existing.buffer)->version;

    gred_buffer_free(existing.buffer);
    if (!arguments->replace)
        return fail(EX_CANTCREAT,
                    "you have published '%s' already; add --replace, or remove it first", name);
    if (arguments->as_version && arguments->as_version <= version)
        return fail(EX_CANTCREAT, "'%s' has the version %" PRId64 "; choose a greater one", name,
                    version);
    return 0;
}

static json_t *published_json(const gred_published *entry)
{
    const gred_tensor *tensor = entry->tensor;
    json_t *object =
        json_pack("{s:o, s:o, s:I, s:b, s:s, s:o, s:I, s:o*}", "name", plain_json(entry->name),
                  "user", plain_json(owner_phrase(entry->owner, entry->tenant).text), "uid",
                  (json_int_t)entry->owner, "everyone", entry->audience == GRED_EVERYONE, "dtype",
                  gred_dtype_name(tensor->dtype), "shape", shape_json(tensor), "bytes",
                  (json_int_t)entry->bytes, "tenant", tenant_json(entry->tenant));

    return with_version(object, entry->version, entry->series);
}

/* Who the daemon takes this process for. In a container, that is not what geteuid() says. */
struct self {
    uint32_t uid;
    struct phrase tenant;
};

static int find_self(gred_client *client, struct self *self)
{
    const gred_client_info *const *clients;
    size_t count;

    *self = (struct self){.uid = geteuid()};
    TRY(check(client, gred_daemon_clients(client, &clients, &count)));
    for (size_t i = 0; i < count; i++)
        if (clients[i]->pid == getpid())
            *self = (struct self){clients[i]->uid, phrase_of("%s", clients[i]->tenant)};
    return 0;
}

/* In pieces, so that the tensor need not fit in this process too. */
static int upload(gred_client *client, struct input *input, gred_buffer *buffer)
{
    TRY(input_load(input));
    for (uint64_t done = 0; done < input->stored->bytes; done += REGION_STEP_BYTES) {
        uint64_t left = input->stored->bytes - done;

        TRY(check(client, gred_buffer_write(buffer, done, (const char *)input->view.data + done,
                                            left < REGION_STEP_BYTES ? left : REGION_STEP_BYTES)));
        region_release(input->elements.region);
    }
    return input_confirm(input);
}

static int publish(struct inputs *inputs, const char *name, const char *file)
{
    const struct arguments *arguments = inputs->arguments;
    struct problem copy = {0};
    gred_tensor opened = {.size = sizeof opened};
    gred_tensor *tensor = &copy.tensors[GRED_ROLE_X];
    struct input *input = &inputs->roles[GRED_ROLE_X];

    TRY(session_join(inputs->session, arguments));

    gred_client *client = inputs->session->client;

    TRY(check_name(client, name, arguments));
    TRY(inputs_add(inputs, &copy, GRED_ROLE_X, file, &arguments->file));
    TRY(inputs_check_table_options(inputs));
    if (!input->stored)
        *tensor = gred_dense(tensor->dtype, tensor->rank, tensor->shape, NULL);

    gred_publishing options = {.size = sizeof options,
                               .audience = arguments->everyone ? GRED_EVERYONE : GRED_SAME_USER,
                               .replace = arguments->replace,
                               .version = (uint64_t)arguments->as_version,
                               .opened = &opened};

    TRY(check(client,
              gred_resident_alloc(client, (uint64_t)gred_tensor_bytes(tensor), &tensor->buffer)));
    TRY(input->stored ? upload(client, input, tensor->buffer)
                      : input_copy(input, client, tensor, NULL));
    TRY(check(client, gred_publish_with(client, name, tensor, &options, NULL)));
    return arguments->json ? print_json(published_json(gred_published_of(opened.buffer))) : 0;
}

static int put(const struct arguments *arguments, struct session *session)
{
    struct inputs inputs = {.arguments = arguments, .session = session};

    if (arguments->word_count != 4)
        return fail(EX_USAGE, "tensors put takes a name and a file, as in 'tensors put x x.npy'");

    int code = publish(&inputs, bare(arguments->words[2]), arguments->words[3]);

    inputs_close(&inputs);
    return code;
}

static int list_as_json(const gred_published *const *entries, size_t count)
{
    json_t *tensors = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(tensors, published_json(entries[i]));
    return print_json(json_pack("{s:o}", "tensors", tensors));
}

static int list_as_text(const gred_published *const *entries, size_t count, const struct self *self)
{
    static const struct column columns[] = {
        {.heading = "NAME"},
        {.heading = "OWNER"},
        {.heading = "READERS"},
        {.heading = "TYPE"},
        {.heading = "SHAPE"},
        {"SIZE", .alignment = RIGHT},
        {"VERSION", .alignment = RIGHT},
    };
    struct table table = table_of(columns, COUNT(columns));

    for (size_t i = 0; i < count; i++) {
        const gred_published *entry = entries[i];
        struct phrase owner = owner_phrase(entry->owner, entry->tenant);

        /* As this user would type it. */
        if (entry->owner == self->uid && strcmp(entry->tenant, self->tenant.text) == 0)
            table_add(&table, "%c%s", PUBLISHED_MARK, entry->name);
        else
            table_add(&table, "%c%s/%s", PUBLISHED_MARK, owner.text, entry->name);
        table_add(&table, "%s", owner.text);
        table_add(&table, "%s", entry->audience == GRED_EVERYONE ? "everyone" : "owner");
        table_add(&table, "%s", gred_dtype_name(entry->tensor->dtype));
        table_add(&table, "%s", shape_phrase(entry->tensor).text);
        table_add(&table, "%s", bytes_phrase(entry->bytes).text);
        table_add(&table, "%" PRIu64, entry->version);
    }
    return table_finish(&table, stdout, TABLE_ANY_WIDTH);
}

static int list(const struct arguments *arguments, struct session *session)
{
    const gred_published *const *entries;
    size_t count;
    struct self self;

    TRY(arguments_end(arguments, 2));
    TRY(session_join(session, arguments));
    TRY(find_self(session->client, &self));
    TRY(check(session->client, gred_published_list(session->client, &entries, &count)));
    return arguments->json ? list_as_json(entries, count) : list_as_text(entries, count, &self);
}

/* Like rm, it goes on after a name that fails. main() prints the last failure. */
static int remove_each(const struct arguments *arguments, struct session *session)
{
    int code = 0;

    if (arguments->word_count < 3)
        return fail(EX_USAGE, "tensors remove needs a name; 'gpureduce tensors list' shows them");
    TRY(session_join(session, arguments));
    for (int i = 2; i < arguments->word_count; i++) {
        gred_status status = gred_published_remove(session->client, bare(arguments->words[i]));

        if (status && code)
            notify("%s", failure_message());
        if (status)
            code = check(session->client, status);
    }
    return code;
}

int tensors_command(const struct arguments *arguments, struct session *session)
{
    enum { LIST, PUT, REMOVE };
    static const char *const verbs[] = {"list", "put", "remove", NULL};
    static command *const actions[] = {[LIST] = list, [PUT] = put, [REMOVE] = remove_each};
    static const char *const of_put[] = {"everyone", "replace", "as-version"};
    int verb;

    TRY(arguments_verb(arguments, verbs, &verb));
    for (size_t i = 0; i < COUNT(of_put) && verb != PUT; i++)
        if (arguments_have(arguments, of_put[i]))
            return fail(EX_USAGE, "--%s goes with 'tensors put'", of_put[i]);
    return actions[verb](arguments, session);
}
