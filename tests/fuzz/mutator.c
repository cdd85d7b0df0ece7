/*
 * Mutates one request of a run field by field, as protobuf-c's descriptors describe it. That
 * library is not instrumented, so changes to bytes alone would seldom get through it.
 */
#include <math.h>

#include "frames.h"
#include "gpureduce.pb-c.h"
#include "lib/util.h"
#include "server/transport/arena.h"
#include "tests/conformance/basics.h"

#define MAX_FRAMES 8
#define MAX_ITEMS 10 /* of a repeated field: past the greatest rank */
#define MAX_GROWTH 64

struct mutation {
    struct random random;
    struct arena arena;
};

static void *take(struct mutation *mutation, size_t bytes)
{
    void *memory = arena_take(&mutation->arena, bytes);

    INVARIANT(memory);
    return memset(memory, 0, bytes);
}

static size_t size_of(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return 8;
    default:
        return 4;
    }
}

/* Mostly small, since few jobs survive a large one; otherwise near where arithmetic overflows. */
static uint64_t new_integer(struct random *random, uint64_t old)
{
    uint64_t power = UINT64_C(1) << random_below(random, 64);
    uint64_t nudge = (uint64_t)random_between(random, -2, 2);
    uint64_t small = (uint64_t)random_below(random, 18);
    const uint64_t choices[] = {0,           1,       small,   small, small,
                                old + nudge, old * 2, old / 2, -old,  power + nudge};

    return PICK(random, choices);
}

static ProtobufCBinaryData new_bytes(struct mutation *mutation, const void *old, size_t size)
{
    uint8_t *bytes = take(mutation, size + MAX_GROWTH + 1);

    if (size)
        memcpy(bytes, old, size);
    size = LLVMFuzzerMutate(bytes, size + !size, size + MAX_GROWTH);
    bytes[size] = '\0';
    return (ProtobufCBinaryData){size, bytes};
}

static void mutate_message(struct mutation *mutation, ProtobufCMessage *message);

static void mutate_value(struct mutation *mutation, const ProtobufCFieldDescriptor *field,
                         void *value)
{
    static const double reals[] = {0, -0.0, 1, -1, 2, 0.5, 3, 1e-320, 1e300, INFINITY, NAN};
    static const char *const words[] = {"",    "a",     "ba",     "Ab3a",      "aB16b",
                                        "acb", "aBc4b", "nChw8c", "ABc2a4b2a", "OIhw4i16o4i"};
    struct random *random = &mutation->random;

    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        const ProtobufCMessageDescriptor *type = field->descriptor;
        ProtobufCMessage **child = value;

        if (!*child)
            protobuf_c_message_init(type, *child = take(mutation, type->sizeof_message));
        mutate_message(mutation, *child);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *bytes = value;

        *bytes = new_bytes(mutation, bytes->data, bytes->len);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char **text = value;

        *text = *text && !one_in(random, 3) ? (char *)new_bytes(mutation, *text, strlen(*text)).data
                                            : PICK(random, words);
    } else if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
        *(double *)value = PICK(random, reals);
    } else if (field->type == PROTOBUF_C_TYPE_ENUM && !one_in(random, 20)) {
        const ProtobufCEnumDescriptor *type = field->descriptor;

        *(int *)value = type->values[random_below(random, type->n_values)].value;
    } else if (size_of(field) == sizeof(uint64_t)) {
        *(uint64_t *)value = new_integer(random, *(uint64_t *)value);
    } else {
        *(uint32_t *)value = (uint32_t)new_integer(random, *(uint32_t *)value);
    }
}

/* Drops the last item, or adds one, or changes one. */
static void mutate_list(struct mutation *mutation, const ProtobufCFieldDescriptor *field,
                        char **items, size_t *count)
{
    size_t size = size_of(field), chosen = *count;

    if (*count && one_in(&mutation->random, 10)) {
        --*count;
        return;
    }
    if (!*count || (*count < MAX_ITEMS && one_in(&mutation->random, 8))) {
        char *longer = take(mutation, ++*count * size);

        *items = chosen ? memcpy(longer, *items, chosen * size) : longer;
    } else {
        chosen = (size_t)random_below(&mutation->random, (int64_t)*count);
    }
    mutate_value(mutation, field, *items + chosen * size);
}

static bool displaces_another(const ProtobufCMessage *message,
                              const ProtobufCFieldDescriptor *field)
{
    const uint32_t *chosen = (const void *)((const char *)message + field->quantifier_offset);

    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *chosen && *chosen != field->id;
}

static void mutate_message(struct mutation *mutation, ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    const ProtobufCFieldDescriptor *field;

    if (!type->n_fields)
        return;
    /* Seldom throw away what is there, and favour lists: operands, shapes, strides and axes. */
    do
        field = &type->fields[random_below(&mutation->random, type->n_fields)];
    while (!one_in(&mutation->random, displaces_another(message, field)           ? 100
                                      : field->label == PROTOBUF_C_LABEL_REPEATED ? 1
                                                                                  : 4));

    void *value = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;

    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        mutate_list(mutation, field, value, quantifier);
        return;
    }
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(uint32_t *)quantifier != field->id) {
        *(uint32_t *)quantifier = field->id;
        memset(value, 0, size_of(field));
    }
    mutate_value(mutation, field, value);
}

static ProtobufCBinaryData mutate_body(struct mutation *mutation, ProtobufCBinaryData body)
{
    ProtobufCAllocator allocator = arena_allocator(&mutation->arena);
    Gred__Request *request = gred__request__unpack(&allocator, body.len, body.data);

    if (!request || one_in(&mutation->random, 10))
        return new_bytes(mutation, body.data, body.len);
    mutate_message(mutation, &request->base);
    body.data = take(mutation, gred__request__get_packed_size(request));
    body.len = gred__request__pack(request, body.data);
    return body;
}

/* The requests are numbered anew from 1, so that one which cancels another can find it. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    struct mutation mutation = {.random = {seed}};
    struct random *random = &mutation.random;
    ProtobufCBinaryData bodies[MAX_FRAMES] = {{0}};
    struct gred_frame frame;
    const uint8_t *body;
    int count = 0;

    arena_init(&mutation.arena, 256 * GRED_MIB);

    struct frames frames = {memcpy(take(&mutation, size), data, size), size};

    while (count < MAX_FRAMES && (body = frames_next(&frames, &frame)))
        bodies[count++] = (ProtobufCBinaryData){frame.body_bytes, (uint8_t *)body};
    count += !count;

    int chosen = (int)random_below(random, count);

    if (count < MAX_FRAMES && one_in(random, 30))
        bodies[count++] = bodies[chosen];
    if (count > 1 && one_in(random, 10))
        bodies[chosen] = bodies[--count];
    else
        bodies[chosen] = mutate_body(&mutation, bodies[chosen]);

    uint8_t *end = data;

    for (int i = 0; i < count; i++) {
        struct gred_route route = gred_route_of((uint64_t)i + 1);

        if ((size_t)(end - data) + GRED_FRAME_PREFIX_BYTES + route.size + bodies[i].len > max_size)
            break;
        end = gred_frame_begin(end, &route, bodies[i].len);
        if (bodies[i].len)
            end = mempcpy(end, bodies[i].data, bodies[i].len);
    }
    arena_free(&mutation.arena);
    return (size_t)(end - data);
}
