"""The inputs on which casts are checked, as arrays of bit patterns. Needs NumPy alone."""

import hashlib

import numpy as np

FLOAT8 = "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu".split()
# The bits' type, and infinity's bits: a greater magnitude is a NaN.
TARGETS = {"float32": ("<u4", 0x7F800000), "float16": ("<u2", 0x7C00), "bfloat16": ("<u2", 0x7F80)}


def rounding_edges(width, fraction_bits, exponents):
    """For each sign, exponent and place to round at: a tie and its neighbours, above even, odd and carrying digits."""
    fractions = set()
    for half in (1 << place for place in range(fraction_bits)):
        for tie in half, 3 * half, -half:
            # 2**29 is float32's last place in a float64: these tell one rounding from two.
            for nudge in 0, 1, 1 << 28, (1 << 28) + 1, 1 << 29:
                fractions |= {(tie + step) % (1 << fraction_bits) for step in (nudge, -nudge)}
    tops = [sign << width - 1 | exponent << fraction_bits for sign in (0, 1) for exponent in exponents]
    bits = f"<u{width // 8}"
    return (np.array(tops, bits)[:, None] | np.array(sorted(fractions), bits)).ravel()


def inputs():
    """{dtype: bits}: every 8-bit and 16-bit value, and the edges of the wider types."""
    return {
        **{dtype: np.arange(1 << 8, dtype="u1") for dtype in FLOAT8},
        **{dtype: np.arange(1 << 16, dtype="<u2") for dtype in ("float16", "bfloat16")},
        "float32": rounding_edges(32, 23, range(256)),
        "float64": rounding_edges(64, 52, [0, 1, *range(1023 - 152, 1023 + 130), 2046, 2047]),
    }


def with_one_nan(data, target):
    """The bits in `data`, every NaN replaced by the same one: a cast may give any."""
    bits_type, infinity = TARGETS[target]
    bits, nan = np.frombuffer(data, bits_type).copy(), np.iinfo(bits_type).max >> 1
    bits[bits & nan > infinity] = nan
    return bits


def digest(data, target):
    return hashlib.sha256(with_one_nan(data, target).tobytes()).hexdigest()
