"""A bottom written as text: a shape, perhaps with the kind of its values, or a file."""

import re
import textwrap
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..blob import Array, Blob, Shape, as_array
from ..support.attempt import Refusal, attempt
from ..support.wording import first_line, suggestion

_DIM, _BY = r"[0-9]+|[A-Z]", r"\s*[xX,\N{MULTIPLICATION SIGN}]\s*"
_FORMS = (
    "a shape (2x10x3), a range (2x3:0..1), labels (8:labels=10), boxes (4x5:rois), "
    "probabilities (2x3:probabilities), or a .npy or .npz file"
)


@dataclass(frozen=True)
class Pattern:
    """A bottom's shape, with the range of its floats, the number of its classes, or a `kind`.

    A capital letter stands for a size that a sweep varies.
    """

    dims: tuple[int | str, ...]
    bounds: tuple[float, float] | None = None
    classes: int | str | None = None
    kind: str = ""  # "rois" or "probabilities"

    @classmethod
    def parse(cls, text: str, label: str) -> Self:
        """Read text such as "NxCx3", "2x3:0..1" or "N:labels=C". Errors start with `label`."""
        malformed = ValueError(
            f"{label} {text!r} is malformed: give {_FORMS}. In a sweep, a size may be one capital "
            "letter, as in NxCx3 or N:labels=C"
        )
        shape, colon, values = text.partition(":")
        if not re.fullmatch(rf"({_DIM})({_BY}({_DIM}))*|scalar", shape.strip()):
            raise malformed
        dims = tuple(map(_dim, re.findall(rf"({_DIM})(?:{_BY}|$)", shape.strip())))
        if not colon:
            return cls(dims)
        if values == "rois" and (dims[1:2] != (5,) or set(dims[2:]) - {1}):
            raise ValueError(
                f"{label} {text!r} must have rows of 5, for a batch index and two corners: 4x5:rois"
            )
        if values == "probabilities" and len(dims) < 2:
            raise ValueError(f"{label} {text!r} has no axis 1, along which to add up to 1")
        if values in ("rois", "probabilities"):
            return cls(dims, kind=values)
        if match := re.fullmatch(r"labels=([1-9][0-9]{0,8}|[A-Z])", values):
            return cls(dims, classes=_dim(match[1]))
        try:
            low, high = map(float, values.split(".."))
        except ValueError:
            raise malformed from None
        if not 0 <= high - low < np.inf:
            raise ValueError(f"{label} {text!r} has a range that does not run from low to high")
        return cls(dims, bounds=(low, high))

    def __str__(self) -> str:
        """Write it as `parse` reads it."""
        shape = "x".join(map(str, self.dims)) or "scalar"
        if self.classes:
            return f"{shape}:labels={self.classes}"
        if self.bounds:
            return f"{shape}:" + "..".join(repr(x).removesuffix(".0") for x in self.bounds)
        return f"{shape}:{self.kind}" if self.kind else shape

    @property
    def is_plain(self) -> bool:
        return not (self.bounds or self.classes or self.kind)

    @property
    def is_integer(self) -> bool:
        return bool(self.classes) or self.kind == "rois"

    @property
    def letters(self) -> list[str]:
        return [each for each in (*self.dims, self.classes) if isinstance(each, str)]

    def shape(self, sizes: Mapping[str, int]) -> Shape:
        return tuple(sizes[dim] if isinstance(dim, str) else dim for dim in self.dims)

    def class_count(self, sizes: Mapping[str, int]) -> int | None:
        """Give the number of classes, or None if the bottom holds no labels."""
        return sizes[self.classes] if isinstance(self.classes, str) else self.classes

    def checked_shape(self, sizes: Mapping[str, int]) -> Shape:
        """Give the shape, or raise if it is over a blob's limit."""
        return Blob(self.shape(sizes)).shape


def _dim(text: str) -> int | str:
    return int(text) if text.isdigit() else text


def is_file(spec: str) -> bool:
    return bool(re.search(r"\.np[yz](:.+)?$", spec, re.I))


def read_file(spec: str, label: str) -> list[tuple[str, Array]]:
    """Give each array with its name, which only an .npz file has."""
    path, key = (spec, "") if spec.lower().endswith((".npy", ".npz")) else spec.rsplit(":", 1)
    arrays = attempt(_load, Path(path).expanduser())  # damage comes as a dozen kinds of exception
    if isinstance(arrays, Refusal):
        raise ValueError(f"cannot read {label} {path}: {_reason(arrays.error)}")
    if not arrays:
        raise ValueError(f"cannot read {label} {path}: it holds no array")
    if key and key not in arrays:
        raise ValueError(f"{path} has no array {key!r}.{suggestion(key, arrays)}")
    chosen = {key: arrays[key]} if key else arrays
    return [(name, as_array(f"{path}:{name}".rstrip(":"), x)) for name, x in chosen.items()]


def _load(path: Path) -> dict[str, Array]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of odd headers
        try:
            content = np.load(file, allow_pickle=False)
            return {"": content} if isinstance(content, np.ndarray) else dict(content)
        except MemoryError:
            raise OSError("its header gives a shape that does not fit in memory") from None


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if "pickle" in str(error):
        return "it is pickled or no numpy file, and a pickle can run code. Save plain numbers"
    return f"it is damaged ({textwrap.shorten(first_line(error), 100)})"
