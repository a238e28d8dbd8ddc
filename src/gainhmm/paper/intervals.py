"""Confidence intervals."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np


def compute_confidence_interval(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean, and the half-width of its 95% interval by Student's t, which is NaN for a single value."""
    if (count := len(values)) < 2:
        return fmean(values), math.nan
    # With t = √(count − 1) tan θ, the density of θ is proportional to cos θ to the power count − 2.
    edges = np.linspace(0, np.pi / 2, 20_001)
    cumulative = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (count - 2))
    t = math.sqrt(count - 1) * math.tan(np.interp(0.95 * cumulative[-1], cumulative, edges[1:]))
    return fmean(values), t * stdev(values) / math.sqrt(count)
