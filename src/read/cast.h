/* Conversions between floating-point types, with the bits that torch's Tensor.to gives. */
#pragma once

#include <stddef.h>

#include "model/dtype.h"

/* From any CK_KIND_FLOAT type to another that is float32, float16 or bfloat16. Any alignment will do. */
void ck_cast(void *out, enum ck_dtype to, const void *in, enum ck_dtype from, size_t count);
/* The same without vector instructions. */
void ck_cast_portable(void *out, enum ck_dtype to, const void *in, enum ck_dtype from, size_t count);

/* The exact value of one CK_KIND_FLOAT element. */
double ck_float_value(const void *element, enum ck_dtype dtype);
/* The type of each half of a complex element. */
enum ck_dtype ck_complex_part(enum ck_dtype dtype);
