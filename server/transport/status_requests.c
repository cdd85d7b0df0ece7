/* The requests that ask about the daemon, its clients and its kernel cache. */
#include "server/devices/gpu/gpu.h"
#include "server/telemetry/status.h"
#include "server/transport/request.h"

gred_status serve_status(struct request *request)
{
    const struct transport *transport = request->connection->transport;
    struct status *status;

    GRED_TRY(request_take(request, sizeof *status, &status));
    status_describe(status, transport->statistics, transport->engine,
                    request->connection->session.account);
    request->reply.daemon = &status->daemon;
    return GRED_OK;
}

/* Unmapped peers share an account, but need not be one user. */
static bool is_same_user(const struct connection *a, const struct connection *b)
{
    return a == b || (a->user == b->user && !identity_is_unmapped(a->session.account->identity));
}

gred_status serve_list_clients(struct request *request)
{
    const struct account *account = request->connection->session.account;
    bool sees_all = account_is_administrator(account);
    Gred__Reply *reply = &request->reply;

    GRED_TRY(request_take_list(
        request, &gred__client__descriptor,
        (size_t)(sees_all ? account->ledger->used : account->used)[RESOURCE_CONNECTIONS],
        &reply->clients));
    GRED_LIST_EACH(link, &request->connection->transport->connections) {
        const struct connection *connection = connection_of(link);

        if (connection->gone || (!sees_all && !is_same_user(connection, request->connection)))
            continue;

        Gred__Client *client = reply->clients[reply->n_clients++];

        statistics_of_client(&connection->record, client);
        client->is_caller = connection == request->connection;
        client->unanswered -= (uint64_t)client->is_caller;
        /* These say how many jobs of others ran beside this user's. */
        if (!sees_all)
            client->batched = client->sharers = 0;
    }
    return GRED_OK;
}

static gred_status encode_kernels(struct request *request, const struct kernel_listing *listing)
{
    Gred__Reply *reply = &request->reply;

    GRED_TRY(
        request_take_list(request, &gred__kernel__descriptor, listing->count, &reply->kernels));
    for (size_t i = 0; i < listing->count; i++) {
        const struct listed_kernel *listed = &listing->kernels[i];
        Gred__Kernel *kernel = reply->kernels[reply->n_kernels++];

        kernel->disk_bytes = (uint64_t)listed->disk_bytes;
        kernel->loaded = listed->loaded;
        GRED_TRY(request_take_string(request, listed->description.text, &kernel->description));
    }
    return GRED_OK;
}

static void list_kernels(struct request *request)
{
    struct kernel_listing *listing = request->command.task.result;

    if (!request->error->status)
        (void)encode_kernels(request, listing);
    free(listing->kernels);
}

gred_status serve_kernel_cache(struct request *request, enum task_kind kind)
{
    struct command *command = &request->command;

    if (!account_is_administrator(command->session->account))
        return gred_fail(request->error, GRED_ERR_DENIED,
                         "only the daemon's user and root may list or clear the kernel cache");
    GRED_TRY(engine_need_gpu(command->session->engine, &command->device, request->error));
    command->task.kind = kind;
    if (kind == TASK_LIST_KERNELS) {
        GRED_TRY(request_take(request, sizeof(struct kernel_listing), &command->task.result));
        request->complete = list_kernels;
    }
    return GRED_OK;
}
