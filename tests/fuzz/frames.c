#include "frames.h"

const uint8_t *frames_next(struct frames *frames, struct gred_frame *frame)
{
    if (gred_frame_parse(frames->data, frames->size, frame) != GRED_PARSE_DONE ||
        frame->body_bytes > frames->size - frame->head_bytes)
        return NULL;

    const uint8_t *body = frames->data + frame->head_bytes;

    frames->data = body + frame->body_bytes;
    frames->size -= frame->head_bytes + frame->body_bytes;
    return body;
}
