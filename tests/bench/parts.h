/* What tests/bench adds to the benchmark of client/cli/bench/bench.h. Errors follow failure.h
 * there. */
#ifndef GRED_BENCH_PARTS_H
#define GRED_BENCH_PARTS_H

#include "client/cli/bench/bench.h"
#include "client/cli/util/failure.h"

/* ---- peer.c: another library, in a process of its own. peers.py says how they talk. ---- */

/* From "NAME=COMMAND", which must outlive the peer. */
int peer_start(struct bench_peer *peer, char *description);
void peer_stop(struct bench_peer *peer);

/* ---- gpu_rates.c ---- */

/* Of a copy within the first GPU of `runtime_name`, which stands for the read rate too. */
int gpu_rates(const char *runtime_name, int64_t bytes, struct bench_rates *rates);

/* ---- sweeps.c. Each prints its findings. ---- */

int sweep_cliffs(struct bench *bench);
int sweep_scaling(struct bench *bench);
int sweep_logits(struct bench *bench);

#endif
