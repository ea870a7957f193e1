"""Turning what a caller gives `check` into arrays."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..blob import FLOATS, Array, Blob


@dataclass(frozen=True)
class Inputs:
    arrays: list[Array]
    dtype: np.dtype[Any]
    labels: list[str]  # the bottoms that were given as integers
    drawn: list[str]  # the bottoms that were given as shapes
    masks: list[str]  # the labels that were given as booleans
    device: str


def read_inputs(bottom: Any, dtype: DTypeLike | None, rng: np.random.Generator) -> Inputs:
    if isinstance(bottom, (np.ndarray, Blob)) or (bottom and _is_shape(bottom)):
        bottom = [bottom]
    if not isinstance(bottom, (list, tuple)):
        raise TypeError(
            f"bottom must be a list of arrays, Blobs or shapes, not {type(bottom).__name__}"
        )
    given = {f"bottom[{i}]": item for i, item in enumerate(bottom)}
    drawn = [name for name, item in given.items() if _is_shape(item)]
    arrays = {
        name: rng.standard_normal(Blob(item).shape) if name in drawn else as_array(name, item)
        for name, item in given.items()
    }
    labels = [name for name, array in arrays.items() if array.dtype.kind != "f"]
    floats = {name: arrays[name].dtype for name in arrays if name not in (*drawn, *labels)}
    chosen = _common_dtype(floats) if dtype is None else np.dtype(dtype)
    if chosen not in FLOATS:
        raise TypeError(f"layers run in float32 or float64, not {chosen}; pass one as dtype")
    for name in labels:
        if (arrays[name].astype(chosen).astype(arrays[name].dtype) != arrays[name]).any():
            raise ValueError(f"{name} holds integers that {chosen} cannot hold exactly")
    masks = [name for name in labels if arrays[name].dtype == bool]
    device = next((item.device for item in bottom if isinstance(item, Blob)), "cpu")
    cast = [array.astype(chosen) for array in arrays.values()]
    return Inputs(cast, chosen, labels, drawn, masks, device)


def as_array(name: str, item: Any) -> Array:
    try:
        array = item.data if isinstance(item, Blob) else np.asarray(item)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def looks_like_labels(values: Array) -> bool:
    small = values.size and 0 <= values.min() <= float(values.max()) < 2**16
    return bool(small and (values == np.floor(values)).all())


def _is_shape(item: Any) -> bool:
    return isinstance(item, tuple) and all(isinstance(dim, numbers.Integral) for dim in item)


def _common_dtype(dtypes: dict[str, np.dtype[Any]]) -> np.dtype[Any]:
    distinct: Sequence[np.dtype[Any]] = list({np.dtype(dtype.type) for dtype in dtypes.values()})
    if len(distinct) > 1:
        found = ", ".join(f"{name} is {dtype}" for name, dtype in dtypes.items())
        raise ValueError(f"the bottoms differ in dtype: {found}; choose one with dtype=")
    return distinct[0] if distinct else np.dtype(np.float64)
