"""Functions for formulas. A back end registers its own version of each dispatched one."""

import math
from functools import singledispatch
from typing import Any

import numpy as np

SMALLEST_FACTOR = 2.0**-56
"""The smallest factor of a bfloat16 product that does not count as zero.

Larger factors cannot produce a denormal, so it does not matter whether a processor flushes those.
"""


def identity(x: Any) -> Any:
    return x


def squared_distance(x: Any, mean: Any) -> Any:
    return (x - mean) * (x - mean)


def variance_about(variance: Any, mean: Any, centre: Any) -> Any:
    return variance + squared_distance(mean, centre)


def bin_feature(x: Any, start: Any, slope: Any, mean: Any) -> Any:
    """Return how full a bin is, from 0 to 1, minus its mean."""
    ramp = (x - start) * slope
    return np.where(ramp < 0, 0, np.where(ramp > 1, 1, ramp)) - mean


@singledispatch
def exp(x: Any) -> Any:
    """Return e^x. A back end may saturate beyond e^60, and give 0 below e^-60."""
    return np.exp(x)


@singledispatch
def log(x: Any) -> Any:
    """Return the natural logarithm of a positive number."""
    return np.log(x)


@singledispatch
def tanh(x: Any) -> Any:
    return np.tanh(x)


@singledispatch
def as_float(bits: Any) -> Any:
    return bits.astype(np.float32)


@singledispatch
def bfloat16(x: Any) -> Any:
    """Round to the nearest bfloat16, with ties to even. Anything below `SMALLEST_FACTOR` is 0."""
    bits = nearest_high_half(flushed(x, SMALLEST_FACTOR).astype(np.float32).view(np.int32))
    return np.where(x == x, bits.view(np.float32), x)


def nearest_high_half(bits: Any) -> Any:
    """Round a float32's bits to their upper 16, with ties to even."""
    return (bits + 0x7FFF + ((bits >> 16) & 1)) & -0x10000


def flushed(x: Any, smallest: float) -> Any:
    return np.where(np.abs(x) < smallest, 0, x)


def polynomial(x: Any, *coefficients: float) -> Any:
    """Evaluate by Horner's rule. The coefficients go from the highest power down."""
    total: Any = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@singledispatch
def normal_cdf(x: Any) -> Any:
    """Return the standard normal distribution function.

    It is exact in float64, and otherwise within 1e-7 (Abramowitz and Stegun, 26.2.17).
    """
    if getattr(x, "dtype", None) == np.float64:
        return 0.5 * np.vectorize(math.erfc, otypes=[np.float64])(-x / math.sqrt(2))
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = polynomial(t, 1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
    tail = normal_density(x) * t * series
    return np.where(x < 0, tail, 1 - tail)


def normal_density(x: Any) -> Any:
    return exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


def chance(index: Any, salt: Any, key: Any) -> Any:
    """Hash three uint32 values to a number in [0, 1), by MurmurHash3's finalizer (Appleby)."""
    bits = (index * 0x9E3779B1 + salt) ^ key
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return as_float(bits >> 8) * 2.0**-24
