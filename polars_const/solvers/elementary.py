"""exp and log as polynomials. Loops over these vectorise; loops that call the C library do not."""

import math

import numpy as np

from polars_const.support.jit import strict

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k * high is exact
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, 0, -1))
_ATANH_SERIES = tuple(1 / n for n in range(19, 0, -2))
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2**52  # adding it leaves a small number's nearest integer in the low bits


@strict
def exp(x: float) -> tuple[float, float]:
    """e^x and e^x - 1, each to an ulp or two, for x <= 700. It is 0 below -708."""
    shifted = max(x, -708.0) * (1 / math.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    scale = float(np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64))
    growth = scale * (series * r)
    return (scale + growth, (scale - 1) + growth) if x >= -708 else (0.0, -1.0)


@strict
def log(x: float) -> float:
    """ln x, to an ulp or two, for a normal x > 0."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    m = float(np.int64(bits - (k << 52)).view(np.float64))  # x / 2^k, within a factor √2 of 1
    s = (m - 1) / (m + 1)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (s * s) + coefficient
    return float(np.int32(k)) * math.log(2) + 2 * s * series


@strict
def log1p(x: float) -> float:
    """ln(1 + x), to a few ulps, for a finite x >= 0."""
    whole = 1 + x
    return log(whole) + (x - (whole - 1)) / whole
