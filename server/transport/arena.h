/*
 * The memory of one decoded request, freed all at once. It has a budget, because a few crafted
 * kilobytes can make protobuf-c ask for gigabytes.
 */
#ifndef GRED_ARENA_H
#define GRED_ARENA_H

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

struct arena {
    size_t budget, used;
    bool exhausted;
    struct arena_block *blocks;
    _Alignas(16) char first[1536]; /* enough for a usual job */
};

void arena_init(struct arena *arena, size_t budget);

/* Aligned to 16. NULL past the budget, or without memory. */
void *arena_take(struct arena *arena, size_t bytes);
ProtobufCAllocator arena_allocator(struct arena *arena);
void arena_free(struct arena *arena);

#endif
