"""What the built-in layers share: declared options, and checks of shapes, axes and labels."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Literal

import numpy as np

from ...blob import Array, Blob, Shape
from ...cuda import DeviceArray
from ...fillers import Filler
from ...layer import BlobCount, Blobs, Flags, Layer, LossLayer
from ...support.options import checked, checked_options, declared_options, enumerated
from ...traits import Passes, Traits
from .gpu import copy_of

Engine = Literal["DEFAULT", "CAFFE", "CUDNN"]  # read from prototxts; all give the same numbers
# Options that change no number, or are another option's old name.
_NOT_SWEPT = "engine", "debug_info", "force_nd_im2col", "ceil_mode", "normalize"


class _Option:
    """Setting one checks it, and has the next forward work out again what follows from it."""

    def __init__(self, name: str, default: list[Any]) -> None:
        self._name, self._default = name, default  # empty for a required option

    def __get__(self, layer: "BuiltinLayer | None", owner: type) -> Any:
        if layer is not None and self._name in layer.__dict__:
            return layer.__dict__[self._name]
        if not self._default:
            raise AttributeError(f"{owner.__name__} needs the option {self._name}")
        return self._default[0]

    def __set__(self, layer: "BuiltinLayer", value: Any) -> None:
        cls: type = type(layer)
        hint = declared_options(cls, Layer)[self._name]
        before = dict(vars(layer))
        vars(layer)[self._name] = checked(f"{layer._name}: {self._name}", hint, value)
        try:
            layer._check_options()
        except ValueError:
            vars(layer).clear()
            vars(layer).update(before)
            raise
        layer._layouts = layer._shaped_for = None


def _unless_shaped(reshape: Callable[..., None]) -> Callable[..., None]:
    """Skip a reshape that repeats the last one, which would drop what forward kept for backward."""

    @wraps(reshape)
    def guarded(layer: "BuiltinLayer", bottom: Blobs, top: Blobs) -> None:
        is_set_up = layer._weighted_tops is not None
        if is_set_up and layer._describe(bottom, top) in (layer._shaped_for, layer._layouts):
            return
        layer._shaped_for = layer._layouts = None
        reshape(layer, bottom, top)
        if type(layer).reshape is guarded:  # or a subclass has yet to do its part
            layer._shaped_for = layer._describe(bottom, top)

    return guarded


class _BuiltinTraits(Traits["BuiltinLayer"]):
    def __init__(self, layer: "BuiltinLayer") -> None:
        super().__init__(layer)
        self.copies_values = layer._copies_values

    def implied_tops(self, bottom: Blobs) -> int:
        return self.layer._implied_tops(bottom)

    def quick_passes(self, bottom: Blobs, top: Blobs) -> Passes | None:
        layer = self.layer
        has_run = layer._layouts == layer._describe(bottom, top)
        if layer._always_reshapes or layer._runs_on != "cpu" or not has_run:
            return None
        return layer.forward_cpu, layer.backward_cpu  # all that is around them has been done

    def index_limits(self, bottom: Blobs) -> dict[int, int]:
        return self.layer._index_limits(bottom)

    def open_choices(self) -> dict[str, list[Any]]:
        cls: type = type(self.layer)
        return {
            name: list(dict.fromkeys([getattr(self.layer, name), *enumerated(hint)]))
            for name, hint in declared_options(cls, Layer).items()
            if enumerated(hint) and name not in (*vars(self.layer), *_NOT_SWEPT)
        }

    def outside_domain(self, bottom: Blobs) -> str:
        return self.layer._outside_domain(bottom)


class BuiltinLayer(Layer):
    """A layer whose options are its public annotated class attributes.

    numba does not check bounds. So `reshape` vouches for every shape that a loop relies on, and
    indices that come from data pass through `_indices`.
    """

    num_bottoms: BlobCount = 1
    num_tops: BlobCount = 1
    _traits = _BuiltinTraits
    _is_builtin = True  # false for a user's subclass
    _works_in_place = False
    _copies_values = False
    _parameter_shapes: Sequence[Shape] = ()
    _shaped_for: list[Any] | None = None  # the blobs' layouts, as the last reshape left them

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._is_builtin = is_ours = cls.__module__.startswith("layerkit.")
        if "_always_reshapes" not in vars(cls):  # a user's subclass may do anything in reshape
            cls._always_reshapes = not is_ours
        if "reshape" in vars(cls) and not cls._always_reshapes:
            cls.reshape = _unless_shaped(cls.reshape)  # type: ignore[method-assign]
        for name in inspect.get_annotations(cls) if is_ours else ():
            if not (name.startswith("_") or hasattr(Layer, name)):
                setattr(cls, name, _Option(name, [vars(cls)[name]] if name in vars(cls) else []))

    def __init__(
        self,
        *,
        loss_weight: float | Sequence[float] | None = None,
        phase: str = "TRAIN",
        **options: Any,
    ) -> None:
        super().__init__(loss_weight=loss_weight, phase=phase)
        vars(self).update(checked_options(type(self), options, base=Layer))
        self._check_options()

    def _check_options(self) -> None:
        """Refuse options that no input could make valid."""

    def _implied_tops(self, bottom: Blobs) -> int:
        return Traits(self).implied_tops(bottom)

    def _index_limits(self, bottom: Blobs) -> dict[int, int]:
        return {}

    def _outside_domain(self, bottom: Blobs) -> str:
        return ""

    def _check_layouts(self, bottom: Blobs, top: Blobs) -> None:
        super()._check_layouts(bottom, top)
        for i, blob in enumerate(top):
            if blob in bottom and not (self._works_in_place and i == 0 and blob is bottom[0]):
                raise self._refusal(f"cannot work in place, but top[{i}] is also a bottom")

    def _add_parameters(self, *parameters: tuple[Shape, Filler]) -> None:
        self._parameter_shapes = [shape for shape, _ in parameters]
        if not self.blobs:
            blobs = [Blob(shape) for shape in self._parameter_shapes]
            for blob, (_, filler) in zip(blobs, parameters, strict=True):
                filler.fill(blob, self.rng)
            self.blobs = blobs
        self._check_parameters()

    def _check_parameters(self) -> None:
        present = [blob.shape for blob in self.blobs]
        if present != list(self._parameter_shapes):
            raise self._refusal(
                f"its parameters have shapes {present}, but it needs {self._parameter_shapes}; "
                "use a new layer, or clear layer.blobs"
            )

    def _axis(self, blob: Blob, axis: int, option: str = "axis") -> int:
        """`axis` counted from the front of bottom[0]."""
        if not -blob.num_axes <= axis < blob.num_axes:
            raise self._refusal(
                f"{option} {axis} is out of range for bottom[0], shape {blob.shape}"
            )
        return axis % blob.num_axes

    def _around(self, blob: Blob, axis: int) -> tuple[int, int, int]:
        """The shape as (all axes before `axis`, that axis, all axes after it)."""
        axis = self._axis(blob, axis)
        return grouped(blob.shape, axis, axis + 1)

    def _shape_error(self, bottom: Blobs, i: int, rule: str) -> ValueError:
        other = f" and bottom[0] has {bottom[0].shape}" if i else ""
        return self._refusal(f"bottom[{i}] has shape {bottom[i].shape}{other}; {rule}")

    def _require_values(self, bottom: Blobs) -> None:
        if not (bottom[0].count and bottom[0].num_axes):
            raise self._shape_error(bottom, 0, "it needs a batch axis, and no empty axis")

    def _require_pair(self, bottom: Blobs) -> None:
        self._require_values(bottom)
        if bottom[0].shape[:1] != bottom[1].shape[:1] or bottom[0].count != bottom[1].count:
            raise self._shape_error(bottom, 1, "both need the same batch size and count")

    def _indices(
        self, bottom: Blobs, i: int, noun: str = "label", ignore: int | None = None
    ) -> Array:
        """bottom[i] as flat integers within its limit, with -1 in place of `ignore`."""
        limit = self._index_limits(bottom)[i]
        values = bottom[i].data.ravel()
        ignored = values == (np.nan if ignore is None else ignore)
        valid = ignored | ((values >= 0) & (values < limit) & (values == np.floor(values)))
        if not valid.all():
            first = int(np.argmin(valid))
            index = [int(k) for k in np.unravel_index(first, bottom[i].shape)]
            raise self._refusal(
                f"bottom[{i}]{index} holds the {noun} {values[first]:.9g}, which is out of range: "
                f"it must be a whole number from 0 to {limit - 1}"
            )
        return np.where(ignored, -1, values).astype(np.int32)

    def _kept_input(self, bottom: Blobs, top: Blobs) -> Array:
        """The values of bottom[0] for backward: a copy, if forward is about to overwrite them."""
        return bottom[0].data.copy() if top[0] is bottom[0] else bottom[0].data

    def _kept_gpu_input(self, bottom: Blobs, top: Blobs) -> DeviceArray:
        return copy_of(bottom[0].gpu_data) if top[0] is bottom[0] else bottom[0].gpu_data

    def _refuse_gradient(self, propagate_down: Flags, *labels: int) -> None:
        for i in labels:
            if i < len(propagate_down) and propagate_down[i]:
                raise self._refusal(
                    f"bottom[{i}] has no gradient; its propagate_down must be false"
                )

    def _refuse_backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._refuse_gradient(propagate_down, *range(len(bottom)))


def grouped(shape: Shape, start: int, stop: int) -> tuple[int, int, int]:
    """The counts of the axes before `start`, from there to `stop`, and after."""
    return math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:])


class BuiltinLoss(BuiltinLayer, LossLayer):
    num_bottoms: BlobCount = 2
