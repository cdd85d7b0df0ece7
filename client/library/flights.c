#include "client/library/flights.h"

void gred_flights_begin(struct gred_flights *flights, gred_client *client,
                        const gred_windows *options, uint64_t total)
{
    *flights = (struct gred_flights){.client = client,
                                     .options = options,
                                     .began_ms = gred_now_ms(),
                                     .total = total,
                                     .report = {.size = sizeof flights->report}};
}

static gred_status land_one(struct gred_flights *flights)
{
    struct gred_flight flight = flights->ring[flights->landed % GRED_MOST_IN_FLIGHT];
    const gred_windows *options = flights->options;
    gred_client *client = flights->client;
    gred_report report = {.size = sizeof report}, *sum = &flights->report;

    GRED_TRY(gred_call_await(client, flight.call));
    flights->landed++;
    GRED_TRY(gred_job_collect(client, flight.call, &report));
    sum->slices += report.slices;
    sum->queued_ns += report.queued_ns;
    sum->run_ns += report.run_ns;
    if (report.sharers > sum->sharers)
        sum->sharers = report.sharers;
    if (report.version) {
        sum->version = report.version;
        sum->series = report.series;
    }
    if (flight.work || !sum->device)
        sum->device = report.device;
    if (!flight.work)
        return GRED_OK;
    flights->done += flight.work;
    if (options->progress && options->progress(options->context, flights->done, flights->total))
        return gred_fail(&client->error, GRED_ERR_CANCELLED, "the job was cancelled");
    return gred_client_yield(client, 0);
}

static gred_status land_all_but(struct gred_flights *flights, uint64_t count)
{
    while (flights->sent - flights->landed > count)
        GRED_TRY(land_one(flights));
    return GRED_OK;
}

static gred_status send(struct gred_flights *flights, gred_job *job, uint64_t work)
{
    struct gred_flight *flight = &flights->ring[flights->sent % GRED_MOST_IN_FLIGHT];
    uint64_t spent_us = (uint64_t)(gred_now_ms() - flights->began_ms) * 1000;

    job->follows = job->follows && !flights->sent;
    if (job->deadline_us)
        job->deadline_us = job->deadline_us > spent_us ? job->deadline_us - spent_us : 1;
    flight->work = work;
    GRED_TRY(gred_job_hold(flights->client, job, &flight->call));
    flights->sent++;
    gred_client_send(flights->client);
    return GRED_OK;
}

gred_status gred_flights_send(struct gred_flights *flights, gred_job *job)
{
    return send(flights, job, 0);
}

/* Only the first job follows the caller's previous one, and nothing may be written if it fails. */
gred_status gred_flights_send_window(struct gred_flights *flights, gred_job *job, uint64_t work)
{
    GRED_TRY(send(flights, job, work));
    return land_all_but(flights, !job->follows);
}

gred_status gred_flights_land(struct gred_flights *flights)
{
    return land_all_but(flights, 0);
}

void gred_flights_abandon(struct gred_flights *flights)
{
    struct gred_call *calls[GRED_MOST_IN_FLIGHT];
    size_t count = 0;

    while (flights->landed < flights->sent)
        calls[count++] = flights->ring[flights->landed++ % GRED_MOST_IN_FLIGHT].call;
    gred_calls_abandon(flights->client, calls, count);
    gred_client_note_unsent(flights->client);
}
