#include "server/transport/arena.h"

#include <stdlib.h>

struct arena_block {
    struct arena_block *next;
    _Alignas(16) char bytes[];
};

void arena_init(struct arena *arena, size_t budget)
{
    arena->budget = budget;
    arena->used = 0;
    arena->exhausted = false;
    arena->blocks = NULL;
}

void *arena_take(struct arena *arena, size_t bytes)
{
    if (bytes <= sizeof arena->first - arena->used) {
        void *taken = arena->first + arena->used;

        arena->used += (bytes + 15) & ~(size_t)15;
        return taken;
    }

    /* The allocator's own overhead counts too, or tiny blocks would slip under the budget. */
    size_t cost = bytes + 2 * sizeof(struct arena_block);
    struct arena_block *block =
        bytes < cost && cost <= arena->budget ? malloc(sizeof *block + bytes) : NULL;

    if (!block) {
        arena->exhausted = true;
        return NULL;
    }
    arena->budget -= cost;
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

static void *take(void *arena, size_t bytes)
{
    return arena_take(arena, bytes);
}

static void keep(void *arena, void *taken)
{
    (void)arena;
    (void)taken;
}

ProtobufCAllocator arena_allocator(struct arena *arena)
{
    return (ProtobufCAllocator){take, keep, arena};
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;

        arena->blocks = block->next;
        free(block);
    }
}
