"""A sweep's bottoms: patterns, arrays, and functions of a Generator and the sizes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..blob import Array, Blob, as_array
from ..checks import is_shape
from ..inputs.drawing import shape_of_first
from ..inputs.patterns import Pattern, is_file, read_file
from ..support.wording import add_context
from .values import FOR_FLOATS, FOR_LABELS, PLAIN, ValueSetting

Bottom = Pattern | Array | Blob | Callable[..., Any]


class Sizes(dict[str, int]):
    """The size of each letter in one case, as a user's function receives them."""

    def __missing__(self, letter: str) -> int:
        raise ValueError(f"no pattern has the letter {letter}, so sizes must give its choices")


class Bottoms:
    """The user's description of the bottoms, read once, from which each case's arrays are made."""

    def __init__(self, given: Any, dtype: DTypeLike | None, label: str = "") -> None:
        """Read what was given. Errors start with `label`, or else with the bottom's name."""
        if not isinstance(given, (list, tuple)) or (given and is_shape(given)):
            given = [given]
        self._items = [
            item for i, each in enumerate(given) for item in _read(each, label or f"bottom[{i}]")
        ]
        self._dtype = dtype
        self._patterns = [item for item in self._items if isinstance(item, Pattern)]
        self.letters = list(dict.fromkeys(k for each in self._patterns for k in each.letters))
        self.has_function = any(map(callable, self._items))
        self.values = [PLAIN]  # the settings that make a difference to these bottoms
        if any(not (each.classes or each.kind) for each in self._patterns):
            self.values += FOR_FLOATS
        if any(each.classes for each in self._patterns):
            self.values += FOR_LABELS

    def __len__(self) -> int:
        return len(self._items)

    def counts(self, sizes: Mapping[str, int]) -> dict[int, int]:
        """Count the elements of each bottom that has a pattern."""
        patterns = ((i, item) for i, item in enumerate(self._items) if isinstance(item, Pattern))
        return {i: math.prod(pattern.shape(sizes)) for i, pattern in patterns}

    def drawn(self, rng: np.random.Generator, sizes: Sizes, values: ValueSetting) -> list[Any]:
        """Make one case's arrays.

        Patterns take the dtype of the floats that the user made, as shapes do in `check`.
        """
        arrays = [_made(i, item, rng, sizes) for i, item in enumerate(self._items)]
        floats = (x.dtype for x in arrays if not isinstance(x, Pattern) and x.dtype.kind == "f")
        dtype = np.dtype(self._dtype or next(floats, np.float64))
        for i, each in enumerate(arrays):
            if isinstance(each, Pattern):
                array = values.drawn(each, rng, sizes, shape_of_first(arrays[:i]))
                arrays[i] = array if each.is_integer else array.astype(dtype)
        return arrays


def _read(item: Any, label: str) -> list[Bottom]:
    """Read one item as bottoms: an .npz file may hold several."""
    if isinstance(item, str) and is_file(item):
        return [array for _, array in read_file(item, label)]
    if isinstance(item, str):
        return [Pattern.parse(item, label)]
    if is_shape(item):
        return [Pattern(Blob(item).shape)]
    return [item if callable(item) or isinstance(item, Blob) else as_array(label, item)]


def _made(i: int, item: Bottom, rng: np.random.Generator, sizes: Sizes) -> Any:
    """Call the item if it is a user's function. Any other stays as it is."""
    if not callable(item):
        return item
    try:
        return as_array(f"bottom[{i}]", item(rng, sizes))
    except Exception as error:
        add_context(error, f"This happened in bottom[{i}](rng, sizes), with the sizes {sizes}.")
        raise
