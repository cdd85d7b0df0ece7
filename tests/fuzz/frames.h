/* The daemon's targets take what a client sends after its greeting: a run of frames. */
#ifndef FUZZ_FRAMES_H
#define FUZZ_FRAMES_H

#include "fuzz.h"
#include "proto/frame.h"

struct frames {
    const uint8_t *data;
    size_t size;
};

/* Takes the next frame and returns its body; NULL if it is bad or not whole. */
const uint8_t *frames_next(struct frames *frames, struct gred_frame *frame);

#endif
