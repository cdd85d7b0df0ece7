/* Checks on a request's bytes, for what protobuf-c does not keep when it decodes them. */
#ifndef GRED_WIRE_H
#define GRED_WIRE_H

#include <protobuf-c/protobuf-c.h>

#include "lib/error.h"

/* Refuses a string with a NUL in it, at any depth: decoded, it would pass for a shorter one. */
gred_status wire_check_strings(const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                               size_t size, struct gred_error *error);

#endif
