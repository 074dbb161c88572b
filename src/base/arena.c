#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/limits.h"
#include "base/number.h"

#define FIRST_BLOCK (16 * CK_KIB)
#define LARGEST_BLOCK (8 * CK_MIB)
#define HUGE_PAGE (2 * CK_MIB)

/* The header of a block. The memory that is handed out follows it. */
struct ck_arena_block {
    struct ck_arena_block *next;
};

_Static_assert(sizeof(struct ck_arena_block) % 8 == 0, "the header must keep a block's memory aligned");

struct ck_arena_cleanup {
    struct ck_arena_cleanup *next;
    void (*run)(void *);
    void *object;
};

/* Allocates as malloc does, but asks for huge pages for a large block, because page faults are a third of the
 * time that filling one takes. A last part that is smaller than a huge page gets none. */
static void *malloc_large(size_t size)
{
    if (size < 4 * HUGE_PAGE)
        return malloc(size);
    void *memory = aligned_alloc(HUGE_PAGE, ck_divide_up(size, HUGE_PAGE) * HUGE_PAGE);
    if (memory)
        madvise(memory, size - size % HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

/* Adds a block of `size` bytes, header included. Returns the memory after the header, or NULL. */
static char *add_block(struct ck_arena *arena, size_t size)
{
    struct ck_arena_block *block = malloc_large(size);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    arena->reserved += size;
    return (char *)(block + 1);
}

/* Allocates for a caller that holds the lock, if there is one. Blocks grow with the arena. A large request
 * gets a block of its own, so that the rest of the current block is not wasted. */
static void *alloc_unlocked(struct ck_arena *arena, size_t size)
{
    size_t block_size = ck_min(ck_max(arena->reserved, FIRST_BLOCK), LARGEST_BLOCK);
#if defined(CK_SANITIZE)
    block_size = 0; /* Each allocation gets a block, so that the sanitizer sees every bound. */
#endif
    if (size > PTRDIFF_MAX / 2)
        return NULL;
    if (size >= (size_t)(arena->end - arena->next)) {
        if (size >= block_size / 4)
            return add_block(arena, sizeof(struct ck_arena_block) + size);
        block_size &= ~(size_t)7;
        char *start = add_block(arena, block_size);
        if (!start)
            return NULL;
        arena->next = start;
        arena->end = start + block_size - sizeof(struct ck_arena_block);
    }
    void *memory = arena->next;
    arena->next += (size + 7) & ~(size_t)7;
    return memory;
}

static void lock(struct ck_arena *arena)
{
    if (arena->lock)
        pthread_mutex_lock(arena->lock);
}

static void unlock(struct ck_arena *arena)
{
    if (arena->lock)
        pthread_mutex_unlock(arena->lock);
}

void *ck_arena_alloc_slow(struct ck_arena *arena, size_t size)
{
    lock(arena);
    void *memory = alloc_unlocked(arena, size);
    unlock(arena);
    return memory;
}

void *ck_arena_zeroed(struct ck_arena *arena, size_t count, size_t size)
{
    void *memory = ck_arena_alloc(arena, ck_multiply(count, size));
    if (memory)
        memset(memory, 0, count * size);
    return memory;
}

void *ck_arena_copy(struct ck_arena *arena, const void *data, size_t size)
{
    void *memory = ck_arena_alloc(arena, size);
    if (memory && size)
        memcpy(memory, data, size);
    return memory;
}

char *ck_arena_string(struct ck_arena *arena, const char *data, size_t size)
{
    char *string = ck_arena_alloc(arena, size + 1);
    if (!string)
        return NULL;
    if (size)
        memcpy(string, data, size);
    string[size] = '\0';
    return string;
}

char *ck_arena_printf(struct ck_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (size < 0)
        return NULL;
    char *string = ck_arena_alloc(arena, (size_t)size + 1);
    if (string) {
        va_start(args, format);
        vsnprintf(string, (size_t)size + 1, format, args);
        va_end(args);
    }
    return string;
}

int ck_arena_defer(struct ck_arena *arena, void (*cleanup)(void *), void *object, struct ck_error *err)
{
    struct ck_arena_cleanup *entry = ck_new(arena, struct ck_arena_cleanup);
    if (!entry) {
        cleanup(object);
        return ck_no_memory(err);
    }
    lock(arena);
    *entry = (struct ck_arena_cleanup){.next = arena->cleanups, .run = cleanup, .object = object};
    arena->cleanups = entry;
    unlock(arena);
    return 0;
}

void ck_arena_free(struct ck_arena *arena)
{
    for (struct ck_arena_cleanup *entry = arena->cleanups; entry; entry = entry->next)
        entry->run(entry->object);
    for (struct ck_arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (struct ck_arena){.lock = arena->lock};
}
