/* The inner loop of stats. */
#pragma once

#include <stddef.h>

#define CK_LANES 16

struct ck_moments {
    float min, max;
    double sum, squares; /* `squares` is finite if and only if every value is */
};

/* `count` is a multiple of CK_LANES, and not 0. Every processor adds in the same order. */
struct ck_moments ck_moments_of(const float *values, size_t count);
/* The same without AVX2. */
struct ck_moments ck_moments_portable(const float *values, size_t count);
