"""Caffe's fillers, which give parameters their first values."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .blob import Array, Blob, Shape
from .support.options import checked_options, declared_options
from .support.wording import suggestion

__all__ = [
    "MSRA",
    "Bilinear",
    "Constant",
    "Filler",
    "Gaussian",
    "PositiveUnitball",
    "Uniform",
    "Xavier",
]


class Filler(ABC):
    """The base of all fillers. Layers also take a dict: `{"type": "gaussian", "std": 0.1}`."""

    def __post_init__(self) -> None:
        vars(self).update(checked_options(type(self), vars(self)))

    def fill(self, blob: Blob, rng: np.random.Generator | None = None) -> None:
        """Overwrite the blob's data. Without `rng`, `numpy.random.seed` decides the values."""
        if blob.count:
            rng = rng or np.random.default_rng(np.random.randint(2**31, size=4))
            blob.data = self._values(blob.shape, rng)

    @abstractmethod
    def _values(self, shape: Shape, rng: np.random.Generator) -> ArrayLike: ...

    @staticmethod
    def _from_option(label: str, value: Any) -> Filler:
        if isinstance(value, Filler):
            return value
        if not isinstance(value, Mapping):
            raise TypeError(f"{label} must be a filler or a dict, not {value!r}")
        fields = dict(value)
        name = str(fields.pop("type", "constant"))
        if name not in _BY_NAME:
            raise ValueError(f"{label} has the unknown type {name!r}.{suggestion(name, _BY_NAME)}")
        if name != "gaussian" and fields.get("sparse", -1) != -1:
            raise ValueError(f"{label}: only the gaussian filler can be sparse")
        # Caffe has one message for all fillers, and real files set fields of the wrong one.
        known = {field for cls in _BY_NAME.values() for field in declared_options(cls)}
        for field in fields.keys() - known:
            raise TypeError(f"{label} has no field {field!r}.{suggestion(field, known)}")
        cls = _BY_NAME[name]
        return cls(**{field: fields[field] for field in fields.keys() & declared_options(cls)})


@dataclass(frozen=True)
class Constant(Filler):
    """Every element is `value`."""

    value: float = 0.0

    def _values(self, shape: Shape, rng: np.random.Generator) -> ArrayLike:
        return self.value


@dataclass(frozen=True)
class Uniform(Filler):
    """Uniform between `min` and `max`."""

    min: float = 0.0
    max: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min > self.max:
            raise ValueError(f"Uniform: min ({self.min}) must not exceed max ({self.max})")

    def _values(self, shape: Shape, rng: np.random.Generator) -> ArrayLike:
        return rng.uniform(self.min, self.max, shape)


@dataclass(frozen=True)
class Gaussian(Filler):
    """Normal. With `sparse`, each input keeps that many non-zero weights on average."""

    mean: float = 0.0
    std: Annotated[float, 0] = 1.0
    sparse: Annotated[int, -1] = -1

    def _values(self, shape: Shape, rng: np.random.Generator) -> ArrayLike:
        values = rng.normal(self.mean, self.std, shape)
        if self.sparse < 0:
            return values
        if not shape or self.sparse > shape[0]:
            raise ValueError(f"Gaussian: sparse ({self.sparse}) exceeds axis 0 of shape {shape}")
        return values * (rng.random(shape) < self.sparse / shape[0])


@dataclass(frozen=True)
class PositiveUnitball(Filler):
    """Positive values that sum to 1 for each index of the first axis."""

    def _values(self, shape: Shape, rng: np.random.Generator) -> ArrayLike:
        values = 1 - rng.random(shape)
        return np.asarray(values / np.sum(values, tuple(range(1, len(shape))), keepdims=True))


@dataclass(frozen=True)
class _FanScaled(Filler):
    variance_norm: Literal["FAN_IN", "FAN_OUT", "AVERAGE"] = "FAN_IN"

    def _fan(self, shape: Shape) -> float:
        outputs, inputs = (*shape, 1, 1)[:2]
        fan_in, fan_out = math.prod(shape) / outputs, math.prod(shape) / inputs
        fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
        return fans[self.variance_norm]


class Xavier(_FanScaled):
    """Uniform, with variance 1 / fan."""

    def _values(self, shape: Shape, rng: np.random.Generator) -> ArrayLike:
        limit = math.sqrt(3 / self._fan(shape))
        return rng.uniform(-limit, limit, shape)


class MSRA(_FanScaled):
    """Normal, with variance 2 / fan."""

    def _values(self, shape: Shape, rng: np.random.Generator) -> ArrayLike:
        return rng.normal(0, math.sqrt(2 / self._fan(shape)), shape)


@dataclass(frozen=True)
class Bilinear(Filler):
    """The square kernel with which a Deconvolution interpolates."""

    def _values(self, shape: Shape, rng: np.random.Generator) -> ArrayLike:
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ValueError(f"Bilinear needs 4 axes and a square kernel, not shape {shape}")
        size = shape[3]
        tent = 1 - np.abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2)
        return np.outer(tent, tent)


_BY_NAME: dict[str, type[Filler]] = {
    "constant": Constant,
    "uniform": Uniform,
    "gaussian": Gaussian,
    "positive_unitball": PositiveUnitball,
    "xavier": Xavier,
    "msra": MSRA,
    "bilinear": Bilinear,
}


def drawn_parameter(blob: Blob, rng: np.random.Generator) -> Array:
    """Draw values in place of a constant, which would hide gradients and mixed-up indices."""
    constant = float(blob.data.flat[0])
    if constant:  # perhaps a temperature or a variance, which must keep its sign
        return np.asarray(constant * rng.uniform(0.5, 1.5, blob.shape))
    fan_in = blob.count_axes(1) if blob.num_axes else 1
    return np.asarray(rng.standard_normal(blob.shape) / np.sqrt(fan_in))
