/* Elements of any dtype as numbers. */
#pragma once

#include <float.h>
#include <stddef.h>

#include "model/dtype.h"

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every 64-bit integer");

/* Elements to convert at a time: as floats, they stay in the first-level cache. */
#define CK_STRIP 2048

struct ck_number {
    long double real, imaginary;
};

/* False for packed dtypes and bare bits. */
bool ck_has_values(enum ck_dtype dtype);
bool ck_is_integer(enum ck_dtype dtype);
/* Whether a float holds every value exactly. */
bool ck_fits_float(enum ck_dtype dtype);

/* The exact value of an element. One that has no value is taken as an unsigned integer. */
struct ck_number ck_number_at(const void *elements, size_t index, enum ck_dtype dtype);
long double ck_magnitude(struct ck_number number);
/* Aligned elements of a dtype that fits, as floats: in `room`, or where they are. */
const float *ck_as_floats(float *room, const void *elements, size_t count, enum ck_dtype dtype);
