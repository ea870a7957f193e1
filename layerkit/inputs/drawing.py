"""Drawing a bottom's values. Every bottom that the user did not give is drawn here."""

from collections.abc import Mapping

import numpy as np

from ..blob import Array
from .patterns import Pattern


def draw(
    pattern: Pattern, rng: np.random.Generator, sizes: Mapping[str, int] | None = None
) -> Array:
    """Draw uniform labels, uniform floats in the pattern's range, or else standard normal floats.

    `sizes` gives the letters their values. Floats come as float64, so that a seed gives the same
    numbers in every dtype, but for rounding.
    """
    sizes = sizes or {}
    shape, classes = pattern.checked_shape(sizes), pattern.class_count(sizes)
    if classes is not None:
        return np.asarray(rng.integers(classes, size=shape))
    if pattern.bounds:
        return np.asarray(rng.uniform(*pattern.bounds, shape))
    return np.asarray(rng.standard_normal(shape))
