#include "io/io.h"

#include "base/limits.h"
#include "io/stream.h"

/* With the decoded blocks of io/stream.c, the caches come to 64 MiB at most. */
#define BAND_BUDGET (48 * CK_MIB)

int ck_io_init(struct ck_io *io, struct ck_arena *arena, struct ck_error *err)
{
    io->arena = arena;
    io->files = ck_file_pool_new(arena, err);
    io->cursors = io->files ? ck_cursor_pool_new(arena, err) : NULL;
    io->bands = io->cursors ? ck_cache_new(arena, BAND_BUDGET, err) : NULL;
    return io->bands ? 0 : -1;
}
