"""exp and log as polynomials. Loops over these vectorise; loops that call the C library do not.

Each function splits off a power of two, which is a matter of a double's exponent bits. What is left
is near enough to 0 or 1 for a short series.
"""

import math

import numpy as np

from polars_const.support.jit import strict

# ln 2 in two parts. The first ends in zero bits, so that its product with a power is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10

# The coefficients of the series, the highest first, as Horner's rule takes them.
_EXPM1_SERIES = tuple(1 / math.factorial(n) for n in range(13, 0, -1))
_ATANH_SERIES = tuple(1 / n for n in range(19, 0, -2))

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_LEAST_EXPONENT = -708.0  # e to a lower power is not a normal double
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2**52  # adding it leaves a small number's nearest integer in the low bits


@strict
def exp(x: float) -> tuple[float, float]:
    """e^x and e^x - 1, each to an ulp or two, for x <= 700. Below -708 they are 0 and -1."""
    # x = power * ln 2 + remainder, where the power is a whole number.
    shifted = max(x, _LEAST_EXPONENT) * (1 / math.log(2)) + _ROUNDER
    power = shifted - _ROUNDER
    remainder = x - power * _LN2_HIGH - power * _LN2_LOW
    series = 0.0
    for coefficient in _EXPM1_SERIES:
        series = series * remainder + coefficient
    exponent_bits = (np.float64(shifted).view(np.int64) + _EXPONENT_BIAS) << _MANTISSA_BITS
    two_to_power = float(np.int64(exponent_bits).view(np.float64))
    growth = two_to_power * (series * remainder)
    results = two_to_power + growth, (two_to_power - 1) + growth
    return results if x >= _LEAST_EXPONENT else (0.0, -1.0)


@strict
def log(x: float) -> float:
    """ln x, to an ulp or two, for a normal x > 0."""
    # x = 2^power * mantissa, where the mantissa is within a factor √2 of 1.
    bits = np.float64(x).view(np.int64)
    power = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa_bits = bits - (power << _MANTISSA_BITS)
    mantissa = float(np.int64(mantissa_bits).view(np.float64))
    # ln mantissa = 2 atanh(ratio)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return float(np.int32(power)) * math.log(2) + 2 * ratio * series


@strict
def log1p(x: float) -> float:
    """ln(1 + x), to a few ulps, for a finite x >= 0."""
    whole = 1 + x
    lost_to_rounding = x - (whole - 1)
    return log(whole) + lost_to_rounding / whole
