"""Drawing a bottom's values. Every bottom that the user did not give is drawn here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..blob import BOXES, Array, Shape
from ..support.streams import Stream
from .patterns import Pattern

_WEIGHTS = 0.1, 1  # of the classes in a probability: none is so rare that its logarithm is steep


def draw(
    pattern: Pattern,
    rng: np.random.Generator,
    sizes: Mapping[str, int] | None = None,
    first: Shape = (),
) -> Array:
    """Draw the values that a pattern describes: by default, standard normal floats.

    `sizes` gives the letters their values. `first` is the shape of the first bottom, in which
    boxes lie. Floats come as float64, so that a seed gives the same numbers in every dtype, but
    for rounding.
    """
    sizes = sizes or {}
    shape, classes = pattern.checked_shape(sizes), pattern.class_count(sizes)
    if classes is not None:
        return np.asarray(rng.integers(classes, size=shape))
    if pattern.bounds:
        return np.asarray(rng.uniform(*pattern.bounds, shape))
    if pattern.kind == "rois":
        return _boxes(shape[0], first, rng).reshape(shape)
    if pattern.kind == "probabilities":
        weights = rng.uniform(*_WEIGHTS, shape)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
    return np.asarray(rng.standard_normal(shape))


def draw_patterns(bottoms: Sequence[Any], dtype: DTypeLike, seed: int) -> list[Any]:
    """Draw the Patterns among one check's bottoms. A plain one stays a shape, as others stay."""
    rng, drawn = Stream.COMMAND_LINE.of(seed), list[Any]()
    for item in bottoms:
        if not isinstance(item, Pattern):
            drawn.append(item)
        elif item.is_plain:
            drawn.append(item.checked_shape({}))
        else:
            values = draw(item, rng, first=shape_of_first(drawn))
            drawn.append(values if item.is_integer else values.astype(dtype))
    return drawn


def shape_of_first(bottoms: Sequence[Any]) -> Shape:
    """Give the shape of the first of some arrays, Blobs or shapes, or () if there are none."""
    return tuple(getattr(bottoms[0], "shape", bottoms[0])) if bottoms else ()


def _boxes(count: int, within: Shape, rng: np.random.Generator) -> Array:
    """Draw rows of (sample, x1, y1, x2, y2), in whole cells. They visit the samples in turn."""
    if len(within) != 4 or 0 in within:
        raise ValueError(
            "rois lie within the first bottom, which must come before them and have 4 axes that "
            "are not empty: NxCxHxW"
        )
    samples, _, height, width = within
    boxes = np.empty((count, 5), BOXES)
    boxes[:, 0] = rng.permutation(np.arange(count) % samples)
    for box in boxes:
        box[1::2] = np.sort(rng.choice(width, 2, replace=width == 1))
        box[2::2] = np.sort(rng.choice(height, 2, replace=height == 1))
    return boxes
