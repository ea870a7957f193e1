"""Layer and LossLayer: Caffe's life cycle, and its rules for top diffs and loss weights."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from operator import attrgetter
from reprlib import recursive_repr
from typing import Any, Self

import numpy as np

from . import layer_rules
from .blob import Blob, running_device
from .support.recorder import recorders
from .support.wording import counted, listed, suggestion
from .traits import Traits

Blobs = Sequence[Blob]
Flags = Sequence[bool]
BlobCount = int | tuple[int, int | None]

_layout_of = attrgetter("_layout")


class Layer:
    """A function from inputs (bottoms) to outputs (tops), with a hand-written gradient.

    Write `reshape`, `forward_cpu` and `backward_cpu`, and `layer_setup` if there are parameters.
    Call `setup` once, then `forward` and `backward`. `bottom` and `top` are lists of Blobs, and
    `propagate_down[i]` says whether the gradient of `bottom[i]` is wanted.

    num_bottoms, num_tops: how many it takes: a number, or (least, most) with None for no limit.
    no_gradient: blobs that have none, such as "bottom[1]" for labels, "param[0]" or "top[1]".
    not_true_gradient: blobs whose diff is an update rule of its own. Checks leave them out.
    loss_weight: each top's factor in a net's loss. `setup` writes it into that top's diff.
    phase: "TRAIN" or "TEST".
    blobs: the parameters, which reports call param[0], param[1] and so on.
    param_propagate_down: for each parameter, whether its gradient is wanted.
    """

    num_bottoms: BlobCount = (0, None)
    num_tops: BlobCount = (0, None)
    no_gradient: Sequence[str] = ()
    not_true_gradient: Sequence[str] = ()

    loss_weight: float | Sequence[float] | None = None
    phase: str = "TRAIN"
    blobs: list[Blob]
    param_propagate_down: list[bool]

    _name = "Layer"  # in messages; a wrapper takes the name of what it wraps
    _remarks: Sequence[str] = ()  # for reports, such as how old code was adapted
    _traits: type[Traits[Any]] = Traits  # answers what checks and nets ask about this kind
    _always_reshapes = True  # false where the blobs' shapes alone decide what reshape does
    _runs_on = "cpu"
    _layer_rng: np.random.Generator | None = None
    _weighted_tops: Sequence[int] | None = None  # None until setup
    _layouts: list[Any] | None = None  # of the blobs, as the last forward left them

    def __init_subclass__(cls) -> None:
        cls._name = cls.__name__
        for name, arguments in (
            ("forward", "bottom, top"),
            ("backward", "top, propagate_down, bottom"),
        ):
            if getattr(cls, name) is not getattr(Layer, name):
                raise TypeError(
                    f"{cls.__name__} overrides {name}, which applies Caffe's rules around your "
                    f"code. Write {name}_cpu(self, {arguments}) instead."
                )

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Not in __init__, so that a subclass's __init__ need not call super().
        layer = super().__new__(cls)
        layer.blobs = []
        layer.param_propagate_down = []
        return layer

    def __init__(
        self,
        *,
        loss_weight: float | Sequence[float] | None = None,
        phase: str = "TRAIN",
        **unknown: Any,
    ) -> None:
        for name in unknown:
            hint = suggestion(name, ("loss_weight", "phase"))
            raise TypeError(f"{self._name} has no option {name!r}.{hint}")
        if phase not in ("TRAIN", "TEST"):
            raise self._refusal(f"phase must be 'TRAIN' or 'TEST', not {phase!r}")
        self.phase = phase
        if loss_weight is not None:
            self.loss_weight = loss_weight

    # What a layer's author writes.

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        """Do one-time work, such as creating the parameters in `self.blobs`."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        """Check the bottoms' shapes and shape the tops. Runs before every forward."""
        raise NotImplementedError(
            f"{self._name} needs reshape(self, bottom, top), with a line such as "
            "top[0].reshape_like(bottom[0])"
        )

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        """Write the tops' data."""
        raise NotImplementedError(f"{self._name} needs forward_cpu(self, bottom, top)")

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        """Multiply by the top diffs; overwrite bottom diffs, and add to parameter diffs."""
        raise NotImplementedError(
            f"{self._name} has no backward_cpu(self, top, propagate_down, bottom)"
        )

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        """Do as `forward_cpu` on a GPU. Without it, `forward_cpu` runs, and a check says so."""
        self._fall_back("forward")
        self.forward_cpu(bottom, top)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        """The same for `backward_cpu`."""
        self._fall_back("backward")
        self.backward_cpu(top, propagate_down, bottom)

    def reset(self) -> None:
        """Forget state that is carried from one forward to the next on purpose."""

    # What a layer's user calls.

    @property
    def rng(self) -> np.random.Generator:
        """The source of this layer's randomness. Checks reseed it before each forward.

        It takes its first seed from `numpy.random`, so `numpy.random.seed` makes a run repeatable.
        """
        if self._layer_rng is None:
            self._layer_rng = np.random.default_rng(np.random.randint(2**31, size=4))
        return self._layer_rng

    @rng.setter
    def rng(self, generator: np.random.Generator) -> None:
        if not isinstance(generator, np.random.Generator):
            raise TypeError(
                f"{self._name}: rng must be a numpy Generator, so that checks can reseed it"
            )
        self._layer_rng = generator

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Check the blobs, create parameters, shape the tops and put loss weights in top diffs."""
        self._weighted_tops = self._layouts = None
        self._check_layouts(bottom, top)
        weights = layer_rules.loss_weights(self, len(top))
        dtype, device = layer_rules.placement(bottom, top)
        for blob in top:
            blob._convert(dtype, device)
        layer_rules.set_up_parameters(self, bottom, top)
        for blob in self.blobs:
            blob._convert(dtype, device)
        flags = [*self.param_propagate_down, *[True] * len(self.blobs)]
        self.param_propagate_down = flags[: len(self.blobs)]
        self.reshape(bottom, top)
        for blob, weight in zip(top, weights, strict=True):
            if weight or blob not in bottom:  # in place, the weight may be an earlier layer's
                blob._weigh(weight)
        self._weighted_tops = [i for i, weight in enumerate(weights) if weight]

    def forward(self, bottom: Blobs, top: Blobs) -> float:
        """Compute the tops. Returns the loss: data times diff, summed over the weighted tops."""
        if self._weighted_tops is None:
            raise self._refusal(self._why_not_set_up())
        layouts, self._layouts = self._layouts, None
        changed = layouts != self._describe(bottom, top)
        if changed:
            self._check_layouts(bottom, top)
            layer_rules.check_alike(self, [*bottom, *top, *self.blobs], bottom, top)
            self._runs_on = layer_rules.placement(bottom, top)[1]
        if changed or self._always_reshapes:
            self.reshape(bottom, top)
            layouts = None
        if self._runs_on == "cpu":
            self.forward_cpu(bottom, top)
        else:
            self._on_gpu(self.forward_gpu, bottom, top)
        self._layouts = layouts or self._describe(bottom, top)
        loss = 0.0
        for i in self._weighted_tops:
            loss += float(np.vdot(top[i].data, top[i].diff))
        return loss

    def backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        """From the top diffs, compute parameter diffs and the bottom diffs that are asked for."""
        if len(propagate_down) != len(bottom):
            raise self._refusal(
                f"propagate_down has {counted(len(propagate_down), 'flag')} for "
                f"{counted(len(bottom), 'bottom')}; it needs one for each"
            )
        if self._layouts != self._describe(bottom, top):
            raise self._refusal("backward needs a forward before it, on blobs of the same shapes")
        if self._runs_on == "cpu":
            self.backward_cpu(top, propagate_down, bottom)
        else:
            self._on_gpu(self.backward_gpu, top, propagate_down, bottom)

    @recursive_repr()
    def __repr__(self) -> str:
        """Give the options that were set, the loss weight, and the parameters' shapes."""
        cls = type(self)
        declared = {*dir(cls), *cls.__init__.__code__.co_varnames} - {"loss_weight", "blobs"}
        options = {
            name: repr(value)
            for name, value in vars(self).items()
            if name in declared and name[0] != "_" and repr(value) != repr(getattr(cls, name, ""))
        }
        if self.loss_weight is not None or any(self._default_loss_weights(1)):
            options["loss_weight"] = repr(1 if self.loss_weight is None else self.loss_weight)
        if self.blobs:
            options["blobs"] = f"<{listed(str(blob.shape) for blob in self.blobs)}>"
        kind, *wrapped = self._name.removesuffix(")").split("(", 1)  # as in TorchLayer(softmax)
        parts = (f"{name}={textwrap.shorten(text, 80)}" for name, text in options.items())
        return f"{kind}({', '.join([*wrapped, *parts])})"

    def _on_gpu(self, hook: Callable[..., None], *arguments: Any) -> None:
        token = running_device.set(self._runs_on)
        try:
            hook(*arguments)
        finally:
            running_device.reset(token)

    def _fall_back(self, stage: str) -> None:
        for recorder in recorders():
            recorder.fallbacks[self._name, f"{stage}_gpu"] = None

    def _check_layouts(self, bottom: Blobs, top: Blobs) -> None:
        layer_rules.check_blobs(self, bottom, top)

    def _describe(self, bottom: Blobs, top: Blobs) -> list[Any]:
        try:
            return [len(bottom), *map(_layout_of, (*bottom, *top, *self.blobs))]
        except (AttributeError, TypeError):
            layer_rules.check_blobs(self, bottom, top)
            raise

    def _why_not_set_up(self) -> str:
        if type(self).setup.__module__.startswith("layerkit."):
            return "call setup(bottom, top) before forward"
        return (
            "call setup(bottom, top) before forward. It overrides setup, which must then call "
            "super().setup: for one-time work, write layer_setup(self, bottom, top) instead"
        )

    def _refusal(self, message: str) -> ValueError:
        return ValueError(f"{self._name}: {message}")

    def _default_loss_weights(self, tops: int) -> list[float]:
        return [0.0] * tops


class LossLayer(Layer):
    """A layer whose first top is a scalar loss, with a loss weight of 1 unless told otherwise.

    The weight arrives in backward as the top diff: `bottom[0].diff[...] = top[0].diff * gradient`.
    It needs no `reshape`.
    """

    num_tops: BlobCount = 1

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape()

    def _default_loss_weights(self, tops: int) -> list[float]:
        return [float(i == 0) for i in range(tops)]


def require_layer(layer: Any) -> None:
    if isinstance(layer, type) and issubclass(layer, Layer):
        raise TypeError(f"pass a layer, not its class: {layer.__name__}()")
    if not isinstance(layer, Layer):
        raise TypeError(f"expected a layerkit.Layer, not {type(layer).__name__}")
