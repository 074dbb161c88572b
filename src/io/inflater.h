/* Decodes deflate data from a seek point on, with ISA-L if it was there at build time, else with zlib. */
#pragma once

#include "io/seek_index.h"

struct ck_inflater;

struct ck_inflater *ck_inflater_start(struct ck_source *packed, const struct ck_seek_index *index,
                                      const struct ck_seek_point *point, struct ck_error *err);
/* The next bytes, across gzip members: all of them, or an error. */
int ck_inflater_read(struct ck_inflater *inflater, void *out, size_t length, struct ck_error *err);
void ck_inflater_free(struct ck_inflater *inflater);
