/* An open file of the tree: literal bytes, then the bytes of views or of a member. */
#pragma once

#include "io/file.h"

struct ck_vfile;

uint64_t ck_vfile_size(const struct ck_vfile *file);
/* Reads a range within the file, from any thread: all of it, or an error. */
int ck_vfile_read(const struct ck_vfile *file, void *out, size_t length, uint64_t offset,
                  struct ck_error *err);
/* If the range is one run of a plain file, that file, with *offset moved to the run; otherwise NULL. */
struct ck_file *ck_vfile_extent(const struct ck_vfile *file, size_t length, uint64_t *offset);
void ck_vfile_close(struct ck_vfile *file);
