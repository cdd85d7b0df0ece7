#include "server/telemetry/statistics.h"

#include "server/server.h"
#include "server/transport/connection.h"

static void announce(const struct task *task)
{
    Gred__Event *event = events_add(&task->connection->server->events, GRED__EVENT_KIND__JOB_ENDED,
                                    task->connection, task->error.message);

    if (!event)
        return;
    event->status = (Gred__Status)task->error.status;
    event->op = (Gred__Operator)task->workload.op;
    event->dtype = (Gred__DataType)task->workload.dtype;
    event->bytes = (uint64_t)task->workload.bytes;
    event->batch = task->progress.batch;
    if (task->reply.report)
        *event->report = *task->reply.report;
    else
        event->report = NULL;
}

void statistics_count_job(const struct task *task)
{
    const Gred__Report *report = task->reply.report;
    Gred__Client *client = &task->connection->totals;

    announce(task);
    if (!report) {
        client->failed_jobs++;
        return;
    }

    struct device_totals *device = &task->connection->server->totals[task->device->number];

    client->jobs++;
    client->bytes += (uint64_t)task->workload.bytes;
    client->queued_ns += report->queued_ns;
    client->run_ns += report->run_ns;
    client->batched += task->progress.batch;
    device->jobs++;
    device->bytes += (uint64_t)task->workload.bytes;
    device->queued_ns += report->queued_ns;
    device->run_ns += report->run_ns;
}

void statistics_of_client(const struct connection *connection, Gred__Client *client)
{
    *client = connection->totals;
    client->unanswered = (uint64_t)connection->unanswered;
    client->shared_bytes = (uint64_t)connection->held[RESOURCE_SHARED_BYTES];
    client->resident_bytes = (uint64_t)connection->held[RESOURCE_RESIDENT_BYTES];
}
