/* Bytes as pickle protocol 2 stores them: each is a code point, and the text is UTF-8. */
#pragma once

#include "io/source.h"

/* Counts the bytes that `encoded` stands for. */
int ck_latin1_size(struct ck_source *encoded, uint64_t *size, struct ck_error *err);
/* Those bytes, of which there must be `size`. First use scans the text, checks that and notes positions. */
struct ck_source *ck_source_latin1(struct ck_arena *arena, struct ck_source *encoded, uint64_t size,
                                   struct ck_error *err);
