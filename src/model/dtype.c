#include "model/dtype.h"

#include "base/number.h"
#include "model/box.h"

const struct ck_dtype_info ck_dtypes[CK_DTYPE_COUNT] = {
    [CK_DTYPE_NONE] = {"unknown", CK_KIND_BITS, 0, NULL, NULL, NULL},
    [CK_BOOL] = {"bool", CK_KIND_UNSIGNED, 8, "b1", "BOOL", "BoolStorage"},
    [CK_UINT8] = {"uint8", CK_KIND_UNSIGNED, 8, "u1", "U8", "ByteStorage"},
    [CK_INT8] = {"int8", CK_KIND_SIGNED, 8, "i1", "I8", "CharStorage"},
    [CK_UINT16] = {"uint16", CK_KIND_UNSIGNED, 16, "u2", "U16", NULL},
    [CK_INT16] = {"int16", CK_KIND_SIGNED, 16, "i2", "I16", "ShortStorage"},
    [CK_UINT32] = {"uint32", CK_KIND_UNSIGNED, 32, "u4", "U32", NULL},
    [CK_INT32] = {"int32", CK_KIND_SIGNED, 32, "i4", "I32", "IntStorage"},
    [CK_UINT64] = {"uint64", CK_KIND_UNSIGNED, 64, "u8", "U64", NULL},
    [CK_INT64] = {"int64", CK_KIND_SIGNED, 64, "i8", "I64", "LongStorage"},
    [CK_FLOAT16] = {"float16", CK_KIND_FLOAT, 16, "f2", "F16", "HalfStorage"},
    [CK_BFLOAT16] = {"bfloat16", CK_KIND_FLOAT, 16, NULL, "BF16", "BFloat16Storage"},
    [CK_FLOAT32] = {"float32", CK_KIND_FLOAT, 32, "f4", "F32", "FloatStorage"},
    [CK_FLOAT64] = {"float64", CK_KIND_FLOAT, 64, "f8", "F64", "DoubleStorage"},
    [CK_FLOAT8_E4M3FN] = {"float8_e4m3fn", CK_KIND_FLOAT, 8, NULL, "F8_E4M3", NULL},
    [CK_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", CK_KIND_FLOAT, 8, NULL, "F8_E4M3FNUZ", NULL},
    [CK_FLOAT8_E5M2] = {"float8_e5m2", CK_KIND_FLOAT, 8, NULL, "F8_E5M2", NULL},
    [CK_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", CK_KIND_FLOAT, 8, NULL, "F8_E5M2FNUZ", NULL},
    [CK_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", CK_KIND_FLOAT, 8, NULL, "F8_E8M0", NULL},
    [CK_COMPLEX32] = {"complex32", CK_KIND_COMPLEX, 32, NULL, NULL, NULL},
    [CK_COMPLEX64] = {"complex64", CK_KIND_COMPLEX, 64, "c8", "C64", "ComplexFloatStorage"},
    [CK_COMPLEX128] = {"complex128", CK_KIND_COMPLEX, 128, "c16", NULL, "ComplexDoubleStorage"},
    [CK_QINT8] = {"qint8", CK_KIND_SIGNED, 8, "i1", NULL, "QInt8Storage"},
    [CK_QUINT8] = {"quint8", CK_KIND_UNSIGNED, 8, "u1", NULL, "QUInt8Storage"},
    [CK_QINT32] = {"qint32", CK_KIND_SIGNED, 32, "i4", NULL, "QInt32Storage"},
    [CK_QUINT4X2] = {"quint4x2", CK_KIND_FRACTIONAL, 4, NULL, NULL, "QUInt4x2Storage"},
    [CK_QUINT2X4] = {"quint2x4", CK_KIND_FRACTIONAL, 2, NULL, NULL, "QUInt2x4Storage"},
    [CK_FLOAT4_E2M1FN_X2] = {"float4_e2m1fn_x2", CK_KIND_PACKED, 8, NULL, "F4", NULL},
    [CK_FLOAT6_E2M3FN] = {"float6_e2m3fn", CK_KIND_FRACTIONAL, 6, NULL, "F6_E2M3", NULL},
    [CK_FLOAT6_E3M2FN] = {"float6_e3m2fn", CK_KIND_FRACTIONAL, 6, NULL, "F6_E3M2", NULL},
    [CK_BITS8] = {"bits8", CK_KIND_BITS, 8, NULL, NULL, NULL},
    [CK_BITS16] = {"bits16", CK_KIND_BITS, 16, NULL, NULL, NULL},
    [CK_BITS1X8] = {"bits1x8", CK_KIND_PACKED, 8, NULL, NULL, NULL},
    [CK_BITS2X4] = {"bits2x4", CK_KIND_PACKED, 8, NULL, NULL, NULL},
    [CK_BITS4X2] = {"bits4x2", CK_KIND_PACKED, 8, NULL, NULL, NULL},
};

/* The first row with this word in the column at that offset. */
static enum ck_dtype find(size_t column, const char *word)
{
    for (int dtype = CK_DTYPE_NONE + 1; word && dtype < CK_DTYPE_COUNT; dtype++) {
        const char *known;
        memcpy(&known, (const char *)&ck_dtypes[dtype] + column, sizeof known);
        if (known && known[0] == word[0] && strcmp(known, word) == 0)
            return (enum ck_dtype)dtype;
    }
    return CK_DTYPE_NONE;
}

enum ck_dtype ck_dtype_named(const char *name)
{
    return find(offsetof(struct ck_dtype_info, name), name);
}

enum ck_dtype ck_dtype_from_numpy(const char *code)
{
    return find(offsetof(struct ck_dtype_info, numpy), code);
}

enum ck_dtype ck_dtype_from_safetensors(const char *code)
{
    return find(offsetof(struct ck_dtype_info, safetensors), code);
}

enum ck_dtype ck_dtype_from_storage(const char *class_name)
{
    return find(offsetof(struct ck_dtype_info, storage), class_name);
}

uint64_t ck_dtype_bytes(enum ck_dtype dtype, const uint64_t *shape, int ndim)
{
    uint64_t bits = ck_multiply(ck_volume(shape, ndim), ck_dtypes[dtype].bits);
    return bits == UINT64_MAX ? bits : ck_divide_up(bits, 8);
}
