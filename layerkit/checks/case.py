"""One description of what to check: the options and the bottoms, validated. It can be pickled."""

import numbers
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from ..blob import FLOATS, Blob, as_array
from ..inputs.drawing import draw, draw_patterns
from ..inputs.patterns import Pattern, is_file
from ..layer_rules import checked_count
from ..support.emulation import meant_by
from ..support.options import NonNegative, checked, finite, non_negative
from ..support.streams import SEEDS, Stream
from .allow import checked_codes
from .flat import Array

Mode = Literal["auto", "exhaustive", "projected"]


@dataclass(frozen=True)
class Options:
    """The keywords of `check`. Every other entry point takes some of them."""

    params: Any = None
    tops: int | None = None
    skip: Collection[str] = ()
    dtype: DTypeLike | None = None
    device: str | Sequence[str] | None = None
    mode: Mode = "auto"
    loss_weight: float = 2.0
    rtol: float | None = None
    in_place: bool = False
    seed: int = 1701
    allow: Collection[str] = ()

    def __post_init__(self) -> None:
        vars(self).update(
            mode=checked("mode", Mode, self.mode),
            seed=checked_seed(self.seed),
            tops=None if self.tops is None else checked("tops", NonNegative, self.tops),
            loss_weight=checked_loss_weight(self.loss_weight),
            allow=checked_codes(self.allow) or (),
        )
        checked_count(self.tops or 0, "top")
        if self.rtol is not None and non_negative("rtol", self.rtol) >= 1:
            raise ValueError(
                f"rtol must be below 1, or a gradient of 0 would pass; it is {self.rtol}"
            )

    @property
    def skipped(self) -> list[str]:
        return [self.skip] if isinstance(self.skip, str) else list(self.skip)

    def replay(self, function: str, positional: str) -> str:
        """Write the call as the user would: with the seed, and what is not a default."""
        parts = [positional]
        for option in fields(self):
            name, value = option.name, getattr(self, option.name)
            if name in ("params", "dtype") and value is not None:
                parts.append("params=params" if name == "params" else f'dtype="{np.dtype(value)}"')
            elif value != option.default or name == "seed":
                parts.append(f"{name}={value!r}")
        return f"lk.{function}({', '.join(parts)})"


@dataclass(frozen=True)
class Case:
    """The bottoms of one check, with the dtype and the devices that follow from them."""

    arrays: Sequence[Array]  # the bottoms, all in `dtype`: perhaps the caller's own, never written
    dtype: np.dtype[Any]
    devices: Sequence[str]  # the CPU first, since the differences are taken on the first
    integers: Mapping[int, np.dtype[Any]]  # the bottoms that were given as labels or masks
    drawn: Sequence[int]  # the bottoms that were given as shapes
    options: Options
    strides: Mapping[int, tuple[int, ...]]  # in elements, of the bottoms that were not contiguous
    explains: bool = True  # if not, a failure gets only the causes that cost no experiment

    @classmethod
    def of(cls, bottom: Any, options: Options, rng: np.random.Generator | None = None) -> Self:
        """Read a list of arrays, Blobs, shapes or patterns. Shapes get a standard normal."""
        if isinstance(bottom, (np.ndarray, Blob)) or (bottom and is_shape(bottom)):
            bottom = [bottom]
        if not isinstance(bottom, (list, tuple)):
            kind = type(bottom).__name__
            raise TypeError(f"bottom must be a list of arrays, Blobs or shapes, not {kind}")
        checked_count(len(bottom), "bottom")
        written = [i for i, item in enumerate(bottom) if isinstance(item, (str, Pattern))]
        if written:
            patterns = [_pattern(i, item) for i, item in enumerate(bottom)]
            bottom = draw_patterns(patterns, np.float64, options.seed)
        drawn = [i for i, item in enumerate(bottom) if is_shape(item)]
        arrays = [as_array(f"bottom[{i}]", item) for i, item in enumerate(bottom)]
        for i in drawn:
            rng = rng or Stream.BOTTOMS.of(options.seed)
            arrays[i] = draw(Pattern(bottom[i]), rng)
        integers = {i: x.dtype for i, x in enumerate(arrays) if x.dtype.kind != "f"}
        floats = {
            i: x.dtype for i, x in enumerate(arrays) if i not in (*drawn, *written, *integers)
        }
        dtype = _common_dtype(floats) if options.dtype is None else np.dtype(options.dtype)
        if dtype not in FLOATS:
            raise TypeError(f"layers run in float32 or float64, not {dtype}; pass one as dtype")
        for i in integers:
            if (arrays[i].astype(dtype).astype(arrays[i].dtype) != arrays[i]).any():
                raise ValueError(f"bottom[{i}] holds integers that {dtype} cannot hold exactly")
        home = next((item.device for item in bottom if isinstance(item, Blob)), "cpu")
        devices = _checked_devices(home if options.device is None else options.device)
        strides = {i: _strides(x) for i, x in enumerate(arrays) if not x.flags.c_contiguous}
        arrays = [np.asarray(x, dtype, "C") for x in arrays]
        return cls(arrays, dtype, devices, integers, drawn, options, strides)


def _pattern(i: int, item: Any) -> Any:
    """Read bottom `i` as a Pattern, if it is text."""
    if not isinstance(item, str):
        return item
    if is_file(item):
        raise ValueError(f"bottom[{i}] names the file {item}; read it with numpy.load")
    pattern = Pattern.parse(item, f"bottom[{i}]")
    if pattern.letters:
        raise ValueError(f"bottom[{i}] {item!r} has letters for sizes, which are for `lk.sweep`")
    return pattern


def checked_loss_weight(value: float) -> float:
    if finite("loss_weight", value) == 0:
        raise ValueError("loss_weight must not be 0: every gradient would be 0, and would pass")
    return float(value)


def expects_kernels(device: str, case: Case) -> bool:
    """False for the CPU, if the case names a GPU beside it."""
    return device != "cpu" or len(case.devices) == 1


def checked_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < SEEDS:
        raise ValueError(f"seed must be from 0 to 2^32 - 1, not {seed}")
    return int(seed)


def _checked_devices(device: str | Sequence[str]) -> list[str]:
    devices = list(dict.fromkeys(map(meant_by, [device] if isinstance(device, str) else device)))
    if not devices:
        raise ValueError("device lists no device")
    for name in devices:
        if name != "cpu":
            Blob(device=name)  # says if it is unknown, or what it lacks
    return sorted(devices, key=lambda name: name != "cpu")


def is_shape(item: Any) -> bool:
    return isinstance(item, tuple) and all(isinstance(dim, numbers.Integral) for dim in item)


def _strides(array: Array) -> tuple[int, ...]:
    return tuple(stride // array.itemsize for stride in array.strides)


def _common_dtype(dtypes: dict[int, np.dtype[Any]]) -> np.dtype[Any]:
    distinct: list[np.dtype[Any]] = list({np.dtype(dtype.type) for dtype in dtypes.values()})
    if len(distinct) > 1:
        found = ", ".join(f"bottom[{i}] is {dtype}" for i, dtype in dtypes.items())
        raise ValueError(f"the bottoms differ in dtype: {found}; choose one with dtype=")
    return distinct[0] if distinct else np.dtype(np.float64)
