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
from typing import Any

import numpy as np

from ..blob import Array, Blob
from ..layer import Blobs, Flags
from ..support.wording import Vocabulary
from ..traits import Given, Variant
from .call import Call, Output, Request, Tape, VariantKind, Way
from .function import Adapter, AdapterTraits

_HALF_FORMATS = "bfloat16", "float16"  # the coarser first
_FORWARD_SEED, _BACKWARD_SEED = 0, 1  # with one seed, a mask drawn anew would seem to be reused


@dataclass
class Session:
    """What the layer keeps through one check, which rewinds its other attributes at each setup."""

    way: Way = field(default_factory=Way)
    outputs: list[Output] = field(default_factory=list)  # of its first call
    formats: set[str] = field(default_factory=set)  # likewise
    is_random: bool = True  # likewise


class FrameworkTraits(AdapterTraits["FrameworkLayer"]):
    """What the checks need to know of torch or JAX code, mostly read from its first call."""

    handles_blobs = False

    @property
    def vocabulary(self) -> Vocabulary:
        return self.layer._call.vocabulary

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

    def passes(
        self, bottom: Blobs, top: Blobs
    ) -> tuple[Callable[..., object], Callable[..., None]]:
        return partial(Adapter.forward_cpu, self.layer), partial(Adapter.backward_cpu, self.layer)

    def can_repeat_backward(self) -> bool:
        layer = self.layer
        is_usual = layer._session and layer._session.way == layer._request.way == Way()
        return bool(is_usual) and layer._tape.is_reusable()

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
            session.way = Way()


class FrameworkLayer(Adapter):
    """A `Call` as a layer."""

    _traits: type[FrameworkTraits] = FrameworkTraits
    _session: Session | None = None
    _prepared: tuple[object, ...] | None = None  # all that `_request` and `_caller` depend on
    _results: Sequence[Output] = ()
    _tape: Tape

    def _adopt(self, call: Call) -> None:
        """Take the call's function as the layer's, and its parameters as the layer's blobs."""
        self._call, self._users_state = call, call.state  # a check restores what a layer holds
        self.blobs = [Blob.from_array(parameter.values) for parameter in call.parameters]

    def _probe_outputs(self, bottom: Blobs) -> Sequence[Any]:
        self._bottoms, self._prepared = len(bottom), None
        session = self._session or Session()
        if not session.outputs:
            super()._probe_outputs(bottom)
            session.outputs, session.formats = self._tape.outputs(), self._tape.formats()
            session.is_random = self._tape.is_random()
            self._call.rewind()
        self._results = session.outputs
        return [np.zeros(output.shape) for output in session.outputs]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        super().forward_cpu(bottom, top)
        self._show_overwritten(bottom)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        super().backward_cpu(top, propagate_down, bottom)
        self._show_overwritten(bottom)

    def _show_overwritten(self, bottom: Blobs) -> None:
        """Do to the blobs what the function did to its copies of them."""
        for i, values in self._tape.overwritten():
            (*bottom, *self.blobs)[i].data = values

    def _outputs(self, inputs: list[Array]) -> Sequence[Any]:
        way = self._session.way if self._session else Way()
        dtypes = [x.dtype for x in inputs]
        settings = dtypes, way, self._runs_on, self.phase
        if settings != self._prepared:
            self._prepare(next((d for d in dtypes if d.kind == "f"), np.dtype(float)), way)
            self._prepared = settings
        self._last = [x.copy() for x in inputs], self._seed(_FORWARD_SEED)
        self._tape = self._caller(*self._last)
        return self._tape.values

    def _prepare(self, dtype: np.dtype[Any], way: Way) -> None:
        """Make the request and the caller for blobs of this dtype."""
        traits = self._traits(self)
        wanted = traits.wanted()
        if way.kind is VariantKind.FLAGS:
            wanted = [i in way.inputs for i in range(len(wanted))]
        format, device = self._target(dtype)
        request = Request(wanted, format, device, self._given.strides, self.phase == "TEST", way)
        self._request, self._caller = request, self._call.caller(request)

    def _target(self, dtype: np.dtype[Any]) -> tuple[str | None, str | None]:
        """Give the format and the device for the function's floats, from those of the blobs."""
        return dtype.type.__name__, "cuda" if self._runs_on == "cuda" else "cpu"

    def _gradients(self, top: Blobs, wanted: Flags, bottom: Blobs) -> Sequence[Any]:
        tape, request = self._tape, self._request
        wanted = [flag and asked for flag, asked in zip(request.wanted, wanted, strict=True)]
        if wanted != request.wanted:  # the framework must know in forward, so that runs again
            tape = self._call.caller(request._replace(wanted=wanted))(*self._last)
        used = {i: blob.diff for i, blob in enumerate(top)}
        if skip := self._given.skip:
            name = self._traits(self).blob_name
            used = {i: diff for i, diff in used.items() if name("top", i) not in skip}
        return self._pull_back(tape, used)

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
        if self._runs_on == "cuda":  # the same code, since the request names the device
            self.forward_cpu(bottom, top)
        else:
            super().forward_gpu(bottom, top)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if self._runs_on == "cuda":
            self.backward_cpu(top, propagate_down, bottom)
        else:
            super().backward_gpu(top, propagate_down, bottom)


class TorchLayer(FrameworkLayer):
    """A torch function, `autograd.Function` or `nn.Module`, whose parameters become the layer's.

    On the device "cuda" it gets CUDA tensors. In the phase "TEST" a Module is in eval mode.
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
