"""A torch or JAX call that came with its arguments, as a layer that speaks in their names."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..blob import Array
from ..layer import Blobs
from ..support.emulation import meant_by
from ..support.wording import few
from .call import FORMATS, Call, Tape, VariantKind, Way
from .framework import FrameworkLayer, FrameworkTraits
from .jitter import Jitter
from .trees import subscript

_CONSTANT = (
    "All elements of {} are equal. That can hide a fault, as a gain of ones hides a missing "
    "factor, and arguments are used as they are: check random values too."
)
_ASKED_FOR = VariantKind.UNDEFINED, VariantKind.BATCHED


class NoEntries(Exception):
    """The Jacobian has no row or no column, and the function's passes ran without an error."""

    def __init__(self, backwards: int) -> None:
        self.backwards = backwards


class _BoundTraits(FrameworkTraits):
    layer: "BoundLayer"

    @property
    def remarks(self) -> Sequence[str]:
        arguments, skip = self.layer._call.arguments, self.layer._given.skip
        flat = [x.name for x in arguments if x.name not in skip and _is_constant(x.values)]
        has_run = hasattr(self.layer, "_tape")  # a kernel's fault may have ended the first forward
        remarks = list(self.layer._tape.remarks()) if has_run else []
        if flat:
            remarks.append(_CONSTANT.format(few(flat)))
        return remarks

    def users_state(self) -> Sequence[object]:
        return self.layer._call.state

    def blob_name(self, role: str, number: int) -> str:
        call = self.layer._call
        if role == "top":
            return self.layer._results[number].name
        return (call.arguments if role == "bottom" else call.parameters)[number].name

    def placement(self, dtype: np.dtype[Any], devices: Sequence[str]) -> tuple[str, Sequence[str]]:
        own = list(dict.fromkeys(meant_by(x.device) for x in self.layer._call.inputs))
        return self.format_of(dtype), devices if self.layer._sets_device else own


class BoundLayer(FrameworkLayer):
    """A `Call` as a layer whose bottoms are the call's own arguments.

    On blobs of `dtype`, each input keeps its own format and device, unless `format` or
    `sets_device` says otherwise. On blobs of another dtype, as for the float64 reference, every
    float is cast to that.
    """

    _traits = _BoundTraits

    def __init__(self, call: Call, format: str | None, sets_device: bool) -> None:
        super().__init__(call.function)
        self._adopt(call)
        tolerance = call.extras.nondet_tol
        self.jitter = None if tolerance is None else Jitter(tolerance)
        self._name, self._format, self._sets_device = call.name, format, sets_device
        formats = {format} if format else {x.format for x in call.inputs if not x.is_frozen}
        self.dtype = np.dtype(np.float64 if formats == {"float64"} else np.float32)

    def _probe_outputs(self, bottom: Blobs) -> Sequence[Array]:
        values = super()._probe_outputs(bottom)
        self._call.outputs = self._results
        if not self._results:
            raise self._refusal("nothing to differentiate: it returns no tensor or array")
        has_rows = any(y.is_differentiable and 0 not in y.shape for y in self._results)
        if not (has_rows and any(x.values.size and not x.is_frozen for x in self._call.inputs)):
            raise NoEntries(self._run_without_entries())
        return values

    def _run_without_entries(self) -> int:
        """Run backward in every way, though it can only raise. Gives the number of calls."""
        tape, arrays = self._tape, self._last[0]
        ones = {k: np.ones(y.shape) for k, y in enumerate(self._results) if y.is_differentiable}
        ways = [Way(), *(way for way in tape.ways() if way.kind in _ASKED_FOR)] if ones else []
        for way in ways:
            self._call.caller(self._request._replace(way=way))(arrays, 0).pull_back(ones, 0)
        return len(ways)

    def _pull_back(self, tape: Tape, grad_outputs: Mapping[int, Array]) -> list[Array | None]:
        if self.jitter and self.jitter.size is None:
            self.jitter.measure(partial(self._caller, *self._last), grad_outputs)
        if self.jitter and self.jitter.is_allowed_for:
            return self.jitter.pull_back(tape, grad_outputs)
        return super()._pull_back(tape, grad_outputs)

    def _target(self, dtype: np.dtype[Any]) -> tuple[str | None, str | None]:
        format, device = super()._target(dtype)
        return (
            self._format if dtype == self.dtype else format,
            device if self._sets_device else None,
        )


def bind(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    """Make the `Call` of the framework whose arrays these are.

    A framework that has not been imported has made no array, so it is not imported here.
    """
    if not callable(function):
        raise TypeError(f"gradcheck takes a function, not {function!r}")
    for name, kind in (("torch", "BoundTorchCall"), ("jax", "BoundJaxCall")):
        if sys.modules.get(name):
            call: Call = getattr(import_module(f".{name}", __package__), kind)(
                function, args, kwargs
            )
            if any(not x.is_frozen for x in call.inputs):
                _require_known_formats(call)
                return call
    raise ValueError(
        "nothing to differentiate: among the arguments, no torch tensor or Module's parameter "
        "requires grad, and none is a floating JAX array. Call requires_grad_() on a tensor, or "
        "jax.numpy.asarray on a number or a numpy array"
    )


def name_by_signature(call: Call, keywords: Sequence[str]) -> dict[str, str]:
    """Rename inputs such as `args[0]` after the function's parameters, and give {old: new}.

    An input inside a container keeps its path, and a name that is in use is not given again.
    """
    names = {f"kwargs{subscript(key)}": key for key in keywords}
    with suppress(ValueError, TypeError):  # builtins have no signature
        for i, each in enumerate(inspect.signature(call.function).parameters.values()):
            if each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                break
            names[f"args[{i}]"] = each.name
    taken = {"output", "grad_output", *(x.name for x in call.inputs)}
    renamed = {}
    call.own_names = {old: new for old, new in names.items() if new not in taken}
    for x in call.arguments:
        if x.name in names and names[x.name] not in taken:
            renamed[x.name] = names[x.name]
    call.arguments = [x._replace(name=renamed.get(x.name, x.name)) for x in call.arguments]
    return renamed


def _is_constant(values: Array) -> bool:
    return values.size > 1 and bool((values == values.flat[0]).all())


def _require_known_formats(call: Call) -> None:
    for x in call.inputs:
        if x.format not in FORMATS and not x.is_frozen:
            raise TypeError(f"{x.name} is {x.format}; inputs must be one of {', '.join(FORMATS)}")
