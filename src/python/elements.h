/* A small array's elements as JSON. */
#pragma once

#include "python/array.h"

bool ck_elements_are_few(const struct ck_array *array);
/* Appends them in C order, with commas between. */
int ck_elements_add_json(struct ck_buffer *out, struct ck_arena *arena, const struct ck_array *array,
                         struct ck_error *err);
