"""Layers whose backward is a framework's: TorchLayer and JaxLayer.

Forward makes a `Tape`, and backward pulls the top diffs back through the latest one. The function
sees only copies of the blobs, and what it does to those is then done to the blobs, where the
checks look for it.

Training makes the same call in many ways: with only some gradients asked for, on strided tensors,
with a second backward. `FrameworkTraits.variants` offers each to the checks, which hold it against
the usual call.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np

from ..blob import BOXES, Array, Blob
from ..layer import Blobs, Flags
from ..support.recorder import recorders
from ..support.wording import Vocabulary
from ..traits import Given, Passes, Variant
from .call import FIXED_SEED, Call, Caller, Output, Request, Tape, VariantKind, Way
from .function import Adapter, AdapterTraits

_HALF_FORMATS = "bfloat16", "float16"  # the coarser first
_USUAL = Way()
_dtype_of = attrgetter("dtype")
_BACKWARD_SEED = FIXED_SEED + 1  # with one seed, a mask drawn anew would seem to be reused


@dataclass
class Session:
    """What the layer keeps through one check, which rewinds its other attributes at each setup."""

    way: Way = _USUAL
    outputs: list[Output] = field(default_factory=list)  # of its first call
    formats: set[str] = field(default_factory=set)  # likewise
    is_random: bool = True  # likewise
    dtypes: list[np.dtype[Any]] = field(default_factory=list)  # likewise, within emulate_cuda
    callers: dict[tuple[object, ...], tuple[Request, Caller]] = field(default_factory=dict)


class FrameworkTraits(AdapterTraits["FrameworkLayer"]):
    """What the checks need to know of torch or JAX code, mostly read from its first call."""

    handles_blobs = False
    has_slow_calls = True

    @property
    def vocabulary(self) -> Vocabulary:
        return self.layer._call.vocabulary

    def has_code_for(self, device: str) -> bool:
        return device == "cpu" or self.layer._is_its_gpu(device)

    def constants(self) -> Mapping[str, Any]:
        call = self.layer._call
        return {call.own_names.get(name, name): x for name, x in call.constants().items()}

    @property
    def draws_parameters(self) -> bool:
        return True

    @property
    def no_gradient(self) -> Collection[str]:
        return [*super().no_gradient, *self._frozen]

    @property
    def left_out(self) -> dict[str, str]:
        tops = (f"top[{i}]" for i, y in enumerate(self.layer._results) if not y.is_differentiable)
        reasons = dict.fromkeys(self._frozen, "frozen") | dict.fromkeys(tops, "not differentiable")
        return super().left_out | reasons

    @property
    def _frozen(self) -> list[str]:
        return [f"param[{i}]" for i, p in enumerate(self.layer._call.parameters) if p.is_frozen]

    def shared_top_diffs(self, tops: int) -> Sequence[int]:
        return range(tops)

    def format_of(self, dtype: np.dtype[Any]) -> str:
        """Name the coarsest format on the gradient's way. Blobs of float32 carry the half ones."""
        formats = self.layer._session.formats if self.layer._session else ()
        halves = [name for name in _HALF_FORMATS if name in formats]
        if halves and dtype == np.float32:
            return halves[0]
        return super().format_of(dtype)

    def expect(self, given: Given) -> None:
        super().expect(given)
        self.layer._session = Session()

    def quick_passes(self, bottom: Blobs, top: Blobs) -> Passes | None:
        if not set(bottom).isdisjoint(top):  # in place, the tape needs copies of the inputs
            return None
        return self.layer._forward, self.layer._backward

    def can_repeat_backward(self) -> bool:
        layer, session = self.layer, self.layer._session
        fits = session and (session.way is _USUAL or session.way.is_of_backward)
        return bool(fits) and layer._request.way is _USUAL and layer._tape.is_reusable()

    def variants(self) -> Iterator[Variant]:
        """List the other ways in which training may make this call."""
        names, tape, session = self.input_names(), self.layer._tape, self.layer._session
        assert session
        for way in (*self._ways_to_ask(tape.separable()), *tape.ways()):
            is_flags = way.kind is VariantKind.FLAGS
            yield Variant(
                way.kind,
                partial(self._calling_in, way),
                names=[names[i] for i in way.inputs],
                unasked=[name for i, name in enumerate(names) if is_flags and i not in way.inputs],
                keeps_tops=way.keeps_outputs and not session.is_random,
                is_remedy=way.kind is VariantKind.CONTIGUOUS,
                is_of_backward=way.is_of_backward,
            )

    def input_slots(self) -> list[tuple[str, int]]:
        counts = {"bottom": self.layer._bottoms, "param": len(self.layer.blobs)}
        return [(role, i) for role, count in counts.items() for i in range(count)]

    def input_names(self) -> list[str]:
        return [self.blob_name(*slot) for slot in self.input_slots()]

    def wanted(self) -> list[bool]:
        """Say for each input whether it needs a gradient.

        A framework must know that in forward, while Caffe's propagate_down comes only in backward.
        """
        no_gradient, given = self.no_gradient, self.layer._given
        return [
            not (k in given.integers or f"{role}[{i}]" in no_gradient)
            and self.blob_name(role, i) not in given.skip
            for k, (role, i) in enumerate(self.input_slots())
        ]

    def _ways_to_ask(self, inputs: list[int]) -> list[Way]:
        """List subsets of the gradients to ask for: each alone, and all but each bottom's."""
        if len(inputs) < 2 or self.layer._call.order == 2:
            return []
        groups: list[tuple[int, ...]] = [(i,) for i in inputs]
        groups += [tuple(i for i in inputs if i != k) for k in inputs if k < self.layer._bottoms]
        return [Way(VariantKind.FLAGS, group) for group in dict.fromkeys(groups)]

    @contextmanager
    def _calling_in(self, way: Way) -> Iterator[None]:
        """Make the layer's calls in this way for the length of the block."""
        session = self.layer._session
        assert session
        try:
            session.way = way
            yield
        finally:
            session.way = _USUAL


class FrameworkLayer(Adapter):
    """A `Call` as a layer."""

    _traits: type[FrameworkTraits] = FrameworkTraits
    _session: Session | None = None
    _callers: dict[tuple[object, ...], tuple[Request, Caller]]  # by all that they depend on
    _results: Sequence[Output] = ()
    _tape: Tape

    def _adopt(self, call: Call) -> None:
        """Take the call's function as the layer's, and its parameters as the layer's blobs."""
        self._call, self._users_state = call, call.state  # a check restores what a layer holds
        self.blobs = [Blob.from_array(parameter.values) for parameter in call.parameters]

    def _probe_outputs(self, bottom: Blobs) -> Sequence[Array]:
        session = self._session or Session()
        self._bottoms, self._callers = len(bottom), session.callers
        if not session.outputs:
            super()._probe_outputs(bottom)
            session.outputs, session.formats = self._tape.outputs(), self._tape.formats()
            session.is_random = self._tape.is_random()
            self._call.rewind()
        self._results = session.outputs
        return [np.zeros(output.shape) for output in session.outputs]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._write(self._outputs([x.copy() for x in self._inputs(bottom)]), top)
        self._show_overwritten(bottom)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._backward(top, propagate_down, bottom)
        self._show_overwritten(bottom)

    def _show_overwritten(self, bottom: Blobs) -> None:
        """Do to the blobs what the function did to its copies of them."""
        for i, values in self._tape.overwritten():
            (*bottom, *self.blobs)[i].data = values

    def _forward(self, bottom: Blobs, top: Blobs) -> None:
        """Run the function on blobs that stay as they are until its backward.

        This and `_backward` are the inner loop of a check.
        """
        self._write(self._outputs(self._inputs(bottom)), top)

    def _inputs(self, bottom: Blobs) -> list[Array]:
        arrays = [blob.data for blob in (*bottom, *self.blobs)]
        for i, dtype in self._given.integers.items():
            if dtype.metadata != BOXES.metadata:
                arrays[i] = arrays[i].astype(dtype)
        return arrays

    def _outputs(self, inputs: list[Array]) -> Sequence[Array]:
        way = self._session.way if self._session else _USUAL
        settings = way, self._runs_on, self.phase, *map(_dtype_of, inputs)
        prepared = self._callers.get(settings)
        if prepared is None:
            prepared = self._callers[settings] = self._prepare(inputs, way)
        self._request, self._caller = prepared
        if self._call.is_emulated:
            self._expect_kernels(inputs)
        self._last = inputs, self._seed(FIXED_SEED)
        self._tape = self._caller(*self._last)
        return self._tape.values

    def _prepare(self, inputs: list[Array], way: Way) -> tuple[Request, Caller]:
        """Make the request and the caller for inputs of these dtypes."""
        if way.kind is VariantKind.FLAGS:
            wanted = [i in way.inputs for i in range(len(inputs))]
        else:
            wanted = self._traits(self).wanted()
        dtype = next((x.dtype for x in inputs if x.dtype.kind == "f"), np.dtype(float))
        format, device = self._target(dtype)
        request = Request(wanted, format, device, self._given.strides, self.phase == "TEST", way)
        return request, self._call.caller(request)

    def _target(self, dtype: np.dtype[Any]) -> tuple[str | None, str | None]:
        """Give the format and the device for the function's floats, from those of the blobs."""
        return dtype.type.__name__, "cuda" if self._is_its_gpu(self._runs_on) else "cpu"

    def _expect_kernels(self, inputs: list[Array]) -> None:
        """Tell the check that a kernel should now run, so that it can say if none does."""
        device = self._request.device
        devices = [device] if device else [x.device for x in self._call.inputs]
        name, is_on_gpu = self._traits(self).name, any(each != "cpu" for each in devices)
        session, dtypes = self._session or Session(), [x.dtype for x in inputs]
        session.dtypes = session.dtypes or dtypes
        for recorder in recorders():
            recorder.emulated[name] = recorder.emulated.get(name) or is_on_gpu
            recorder.is_in_reference = dtypes != session.dtypes

    def _is_its_gpu(self, device: str) -> bool:
        """Say whether the framework itself can run on one of layerkit's devices, as its "cuda"."""
        return device == "cuda" or (device == "cuda-emulated" and self._call.is_emulated)

    def _backward(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        tape, request = self._tape, self._request
        flags = (*propagate_down, *self.param_propagate_down)
        wanted = [flag and asked for flag, asked in zip(request.wanted, flags, strict=True)]
        if wanted != request.wanted:  # the framework must know in forward, so that runs again
            tape = self._call.caller(request._replace(wanted=wanted))(*self._last)
        if self._session:
            tape.way = self._session.way
        used = {i: blob.diff for i, blob in enumerate(top)}
        if skip := self._given.skip:
            name = self._traits(self).blob_name
            used = {i: diff for i, diff in used.items() if name("top", i) not in skip}
        self._write_diffs(self._pull_back(tape, used), flags, bottom)

    def _pull_back(self, tape: Tape, grad_outputs: Mapping[int, Array]) -> list[Array | None]:
        return tape.pull_back(grad_outputs, self._seed(_BACKWARD_SEED))

    def _seed(self, fixed: int) -> int:
        """Give a pass's seed: `fixed`, or one from `rng` if the function is random.

        A check must rewind `rng` at each pass once it is used, which takes time.
        """
        if self._session and not self._session.is_random:
            return fixed
        return int(self.rng.bit_generator.random_raw())

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        if self._is_its_gpu(self._runs_on):  # the same code, since the request names the device
            self.forward_cpu(bottom, top)
        else:
            super().forward_gpu(bottom, top)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if self._is_its_gpu(self._runs_on):
            self.backward_cpu(top, propagate_down, bottom)
        else:
            super().backward_gpu(top, propagate_down, bottom)


class TorchLayer(FrameworkLayer):
    """A torch function, `autograd.Function` or `nn.Module`, whose parameters become the layer's.

    On the device "cuda" it gets CUDA tensors, and so it does on "cuda-emulated" within
    `emulate_cuda`. In the phase "TEST" a Module is in eval mode.
    """

    def __init__(self, function: Any, **common: Any) -> None:
        super().__init__(function, **common)
        self._adopt(_module_for("torch").TorchCall(function))


class JaxLayer(FrameworkLayer):
    """A JAX function, with or without `custom_vjp`. float64 is enabled for its calls alone."""

    def __init__(self, function: Callable[..., Any], **common: Any) -> None:
        super().__init__(function, **common)
        self._adopt(_module_for("jax").JaxCall(function))


def _module_for(name: str) -> Any:
    """Import a framework's adapter, or say what to install."""
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this adapter needs {name}: pip install {name}", name=name
        ) from error
    return import_module(f".{name}", __package__)
