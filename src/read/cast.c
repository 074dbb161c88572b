/* As in torch, every conversion goes through float32, so one from float64 rounds twice. */
#include "read/cast.h"

#include <math.h>
#include <pthread.h>

#include "base/number.h"
#include "read/cast_avx2.h"

#define BLOCK 2048

struct minifloat {
    int mantissa_bits, bias;
    enum { IEEE, ALL_ONES_IS_NAN, MINUS_ZERO_IS_NAN } specials;
};

static float float8_values[CK_FLOAT8_E8M0FNU - CK_FLOAT8_E4M3FN + 1][256];

static float decode_minifloat(unsigned bits, struct minifloat format)
{
    unsigned magnitude = bits & 0x7F, one = 1U << format.mantissa_bits;
    unsigned exponent = magnitude / one, mantissa = magnitude % one;
    float value = ldexpf((float)(exponent ? one + mantissa : mantissa),
                         (int)ck_max(exponent, 1) - format.bias - format.mantissa_bits);
    if (format.specials == IEEE && exponent == 0x7F / one)
        value = mantissa ? NAN : INFINITY;
    if ((format.specials == ALL_ONES_IS_NAN && magnitude == 0x7F) ||
        (format.specials == MINUS_ZERO_IS_NAN && bits == 0x80))
        value = NAN;
    return bits & 0x80 ? -value : value;
}

static void fill_float8_values(void)
{
    /* In the order of enum ck_dtype. */
    static const struct minifloat formats[] = {
        {3, 7, ALL_ONES_IS_NAN}, {3, 8, MINUS_ZERO_IS_NAN}, {2, 15, IEEE}, {2, 16, MINUS_ZERO_IS_NAN}};
    for (unsigned bits = 0; bits < 256; bits++) {
        for (int i = 0; i < 4; i++)
            float8_values[i][bits] = decode_minifloat(bits, formats[i]);
        float8_values[CK_FLOAT8_E8M0FNU - CK_FLOAT8_E4M3FN][bits] =
            bits == 255 ? NAN : ldexpf(1, (int)bits - 127);
    }
}

static const float *values_of(enum ck_dtype float8)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_float8_values);
    return float8_values[float8 - CK_FLOAT8_E4M3FN];
}

static uint32_t bits_of(float value)
{
    return (uint32_t)ck_load_le(&value, sizeof value);
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double load_double(const void *bytes)
{
    double value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static uint32_t widen_half(uint32_t half)
{
    uint32_t sign = (half & 0x8000) << 16, magnitude = half & 0x7FFF;
    if (magnitude > 0x7C00)
        return sign | 0x7FC00000 | magnitude << 13;
    if (magnitude == 0x7C00)
        return sign | 0x7F800000;
    if (magnitude < 0x400)
        return sign | bits_of((float)magnitude * 0x1p-24F);
    return sign | ((magnitude << 13) + ((127U - 15U) << 23));
}

/* Drops the low bits, rounding to the nearest and ties to even. */
static uint32_t round_off(uint32_t bits, unsigned count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static uint32_t narrow_to_half(uint32_t bits)
{
    uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF;
    if (magnitude > 0x7F800000)
        return sign | 0x7E00 | (magnitude >> 13 & 0x3FF);
    if (magnitude >= bits_of(65520.0F))
        return sign | 0x7C00;
    if (magnitude < bits_of(0x1p-14F)) /* adding 0.5 rounds to a multiple of 2^-24, a subnormal's unit */
        return sign | (bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F));
    return sign | round_off(magnitude - ((127U - 15U) << 23), 13);
}

static uint32_t narrow_to_bfloat(uint32_t bits)
{
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : round_off(bits, 16);
}

static void widen(char *out, const uint8_t *in, enum ck_dtype from, size_t count, bool vectors)
{
    const float *values = ck_dtype_width(from) == 1 ? values_of(from) : NULL;
    for (size_t i = vectors ? ck_widen_avx2(out, in, from, values, count) : 0; i < count; i++) {
        uint32_t bits = values               ? bits_of(values[in[i]])
                        : from == CK_FLOAT64 ? bits_of((float)load_double(in + 8 * i))
                        : from == CK_FLOAT16 ? widen_half((uint32_t)ck_load_le(in + 2 * i, 2))
                                             : (uint32_t)ck_load_le(in + 2 * i, 2) << 16;
        memcpy(out + 4 * i, &bits, 4);
    }
}

static void narrow(char *out, enum ck_dtype to, const char *in, size_t count, bool vectors)
{
    for (size_t i = vectors ? ck_narrow_avx2(out, to, in, count) : 0; i < count; i++) {
        uint32_t bits = (uint32_t)ck_load_le(in + 4 * i, 4);
        bits = to == CK_FLOAT16 ? narrow_to_half(bits) : narrow_to_bfloat(bits);
        memcpy(out + 2 * i, &bits, 2);
    }
}

static void cast(char *out, enum ck_dtype to, const void *in, enum ck_dtype from, size_t count, bool vectors)
{
    if (to == from) {
        memcpy(out, in, count * ck_dtype_width(to));
    } else if (to == CK_FLOAT32) {
        widen(out, in, from, count, vectors);
    } else if (from == CK_FLOAT32) {
        narrow(out, to, in, count, vectors);
    } else {
        char wide[BLOCK * sizeof(float)];
        for (size_t done = 0; done < count; done += BLOCK) {
            size_t part = ck_min(BLOCK, count - done);
            widen(wide, (const uint8_t *)in + done * ck_dtype_width(from), from, part, vectors);
            narrow(out + 2 * done, to, wide, part, vectors);
        }
    }
}

void ck_cast(void *out, enum ck_dtype to, const void *in, enum ck_dtype from, size_t count)
{
    cast(out, to, in, from, count, ck_have_avx2());
}

void ck_cast_portable(void *out, enum ck_dtype to, const void *in, enum ck_dtype from, size_t count)
{
    cast(out, to, in, from, count, false);
}

double ck_float_value(const void *element, enum ck_dtype dtype)
{
    if (dtype == CK_FLOAT64)
        return load_double(element);
    float value;
    ck_cast_portable(&value, CK_FLOAT32, element, dtype, 1);
    return value;
}

enum ck_dtype ck_complex_part(enum ck_dtype dtype)
{
    return dtype == CK_COMPLEX32 ? CK_FLOAT16 : dtype == CK_COMPLEX64 ? CK_FLOAT32 : CK_FLOAT64;
}
