/* The jobs that together stand for one large job. To its caller they look like that one. */
#ifndef GRED_FLIGHTS_H
#define GRED_FLIGHTS_H

#include "client/library/client.h"

/* Two windows, and between them a merge for each level and one conversion. */
#define GRED_MOST_IN_FLIGHT 64

struct gred_flights {
    gred_client *client;
    const gred_windows *options;
    int64_t began_ms;
    uint64_t done, total; /* in the units of gred_windows.progress */
    gred_report report;   /* of all that have landed */

    struct gred_flight {
        struct gred_call *call;
        uint64_t work;
    } ring[GRED_MOST_IN_FLIGHT];
    uint64_t sent, landed;
};

void gred_flights_begin(struct gred_flights *flights, gred_client *client,
                        const gred_windows *options, uint64_t total);

/* For a job that merges or copies results. It changes the job's `follows` and deadline. */
gred_status gred_flights_send(struct gred_flights *flights, gred_job *job);

/* For a window, which is `work` of the total. All earlier jobs have landed when this returns. */
gred_status gred_flights_send_window(struct gred_flights *flights, gred_job *job, uint64_t work);

/* Waits for all, and copies their results. */
gred_status gred_flights_land(struct gred_flights *flights);

/* After a failure: stops those that are left. None of them writes to the caller's memory. */
void gred_flights_abandon(struct gred_flights *flights);

#endif
