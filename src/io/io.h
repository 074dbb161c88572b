/* What all the sources of one checkpoint share. */
#pragma once

#include "base/parallel.h"
#include "io/cache.h"
#include "io/file.h"

struct ck_io {
    struct ck_arena *arena; /* the checkpoint's; any thread may use it */
    struct ck_file_pool *files;
    struct ck_cursor_pool *cursors; /* for compressed streams */
    struct ck_cache *bands;         /* for transposed reads */
    struct timespec opened_at;      /* when opening ended; 0 until then */
};

int ck_io_init(struct ck_io *io, struct ck_arena *arena, struct ck_error *err);
