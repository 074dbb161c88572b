/* The vector kernels of read/cast.c. Each converts a multiple of eight elements and returns how many. */
#pragma once

#include <stddef.h>

#include "model/dtype.h"

/* Whether this processor has AVX2 and F16C. */
bool ck_have_avx2(void);

/* To float32. `values` is the table of an 8-bit type, else NULL. */
size_t ck_widen_avx2(void *out, const void *in, enum ck_dtype from, const float *values, size_t count);
/* From float32. */
size_t ck_narrow_avx2(void *out, enum ck_dtype to, const void *in, size_t count);
