#include "server/transport/wire.h"

#include <inttypes.h>
#include <string.h>

static uint64_t take_varint(const uint8_t **at, const uint8_t *end)
{
    uint64_t value = 0;

    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

/* Moves past a field's number or length, and returns how many more bytes the field has. */
static uint64_t take_head(unsigned wire_type, const uint8_t **at, const uint8_t *end)
{
    if (wire_type == PROTOBUF_C_WIRE_TYPE_64BIT)
        return 8;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_32BIT)
        return 4;

    uint64_t value = take_varint(at, end);

    return wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ? value : 0;
}

/* No message contains itself, so the recursion is as shallow as the .proto. */
gred_status wire_check(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size,
                       struct gred_error *error)
{
    for (const uint8_t *at = bytes, *end = bytes + size; at < end;) {
        uint64_t key = take_varint(&at, end), length = take_head(key & 7, &at, end);

        if (length > (uint64_t)(end - at))
            return gred_invalid(error, "a field of %s is cut short", type->short_name);

        uint32_t number = (uint32_t)(key >> 3);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, number);

        if (!field)
            return gred_fail(error, GRED_ERR_UNSUPPORTED,
                             "%s has the unknown field number %" PRIu32, type->short_name, number);
        if (field->type == PROTOBUF_C_TYPE_STRING && memchr(at, 0, length))
            return gred_invalid(error, "%s.%s has a NUL byte in it", type->short_name, field->name);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            GRED_TRY(wire_check(field->descriptor, at, length, error));
        at += length;
    }
    return GRED_OK;
}
