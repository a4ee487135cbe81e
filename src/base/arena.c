#include "base/arena.h"

#include <stdalign.h>

enum {
    BLOCK_BYTES = 4000
};

struct arena_block {
    struct arena_block *older;
    size_t size_bytes;
    alignas(max_align_t) char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->newest || arena->newest->size_bytes - arena->used_bytes < size) {
        size_t size_bytes = MAX(size, BLOCK_BYTES);
        struct arena_block *block = heap_alloc(arena->heap, arena->use, sizeof *block + size_bytes);
        if (!block)
            return NULL;
        block->older = arena->newest;
        block->size_bytes = size_bytes;
        arena->newest = block;
        arena->used_bytes = 0;
    }
    arena->used_bytes += size;
    return arena->newest->bytes + arena->used_bytes - size;
}

char *arena_copy(struct arena *arena, span text)
{
    char *copy = arena_alloc(arena, text.size + 1);
    if (copy)
        *span_copy(copy, text) = '\0';
    return copy;
}

static void drop_newest(struct arena *arena)
{
    struct arena_block *block = arena->newest;
    arena->newest = block->older;
    heap_free(arena->heap, block);
}

void arena_reset(struct arena *arena)
{
    while (arena->newest && (arena->newest->older || arena->newest->size_bytes > BLOCK_BYTES))
        drop_newest(arena);
    arena->used_bytes = 0;
}

void arena_release(struct arena *arena)
{
    while (arena->newest)
        drop_newest(arena);
}
