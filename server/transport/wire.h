/* Checks of a request's bytes that protobuf-c does not make. */
#ifndef GRED_WIRE_H
#define GRED_WIRE_H

#include <protobuf-c/protobuf-c.h>

#include "lib/error.h"

/*
 * Refuses an unknown field, so that a newer client is never half understood. Also refuses a string
 * with a NUL in it, which protobuf-c would silently cut there.
 */
gred_status wire_check(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size,
                       struct gred_error *error);

#endif
