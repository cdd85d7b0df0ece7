#include "server/telemetry/statistics.h"

static void announce(struct events *events, struct client_record *record, const struct command *job,
                     const Gred__Report *report)
{
    Gred__Event *event =
        events_add(events, GRED__EVENT_KIND__JOB_ENDED, record, job->task.error.message);

    if (!event)
        return;
    event->status = (Gred__Status)job->task.error.status;
    event->op = (Gred__Operator)job->workload.op;
    event->dtype = (Gred__DataType)job->workload.dtype;
    event->bytes = (uint64_t)job->workload.bytes;
    event->batch = job->task.progress.batch;
    if (report)
        *event->report = *report;
    else
        event->report = NULL;
}

void statistics_count_job(struct statistics *statistics, struct client_record *record,
                          const struct command *job, const Gred__Report *report)
{
    Gred__Client *client = &record->totals;

    announce(&statistics->events, record, job, report);
    if (!report) {
        client->failed_jobs++;
        return;
    }

    struct device_totals *device = &statistics->totals[job->device->number];

    client->jobs++;
    client->bytes += (uint64_t)job->workload.bytes;
    client->queued_ns += report->queued_ns;
    client->run_ns += report->run_ns;
    client->batched += job->task.progress.batch;
    client->sharers += report->sharers;
    statistics->sharing_jobs += report->sharers > 1;
    statistics->saved_reads += job->task.progress.rides;
    device->jobs++;
    device->bytes += (uint64_t)job->workload.bytes;
    device->queued_ns += report->queued_ns;
    device->run_ns += report->run_ns;
}

void statistics_of_client(const struct client_record *record, Gred__Client *client)
{
    *client = record->totals;
    client->unanswered = (uint64_t)record->session->unfinished;
    client->shared_bytes = (uint64_t)record->session->handles.held[RESOURCE_SHARED_BYTES];
    client->resident_bytes = (uint64_t)record->session->handles.held[RESOURCE_RESIDENT_BYTES];
}
