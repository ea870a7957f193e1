"""Forward mode as a `Call` like any other, so that one engine judges it and names its faults.

The engine asks for VJPs. So the Jacobian is put together from one JVP for each element of the
inputs, with a one-hot tangent, and a VJP is a product with that matrix.

One-hot tangents do not show whether the JVP is linear, or what it does under vmap. Each such way
of calling is tried with a dense tangent u, which gives some d in place of J u. The matrix then gets
the least change that makes it agree, J + (d - J u) u^T / |u|^2, which is Broyden's update. If the
JVP is right that adds only rounding, and otherwise the engine finds the matrix wrong.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import numpy as np

from ..blob import Array
from ..support.streams import Stream, signed
from . import vocabulary
from .call import Call, Caller, Output, Request, Tape, VariantKind, Way

MAX_JACOBIAN = 2**27  # entries, as in exhaustive mode

# A dense tangent is tried at both sizes and signs, which finds clipping and rectifying.
_SCALES = (2.0**20, -(2.0**-20))
_HALF_SCALES = (16.0, -1 / 16)  # these stay within float16's range

Jacobian = dict[int, Array]  # by input: a row for each of its elements, over all outputs' elements


class ForwardModeCall(Call):
    """The same call, with its derivatives taken in forward mode."""

    def __init__(self, call: Call) -> None:
        vars(self).update(vars(call))
        self.vocabulary = vocabulary.in_forward_mode(call.vocabulary)
        self._call = call
        self._first: dict[str | None, tuple[object, Jacobian]] = {}  # by format

    def caller(self, request: Request) -> Caller:
        return partial(ForwardModeTape, self, request, self._call.caller(request))

    def rewind(self) -> None:
        self._call.rewind()

    def jacobian(self, request: Request, arrays: list[Array], seed: int) -> Jacobian:
        """Give the Jacobian. The first in each format is kept, as a check keeps returning to it."""
        key = seed, request.device, [x.tobytes() for x in arrays]
        first_key, jacobian = self._first.get(request.format, (None, {}))
        if key != first_key:
            tape = self._call.caller(request._replace(way=Way()))(arrays, seed)
            jacobian = _by_one_hot_tangents(tape, _zeros(request, arrays))
            self._first.setdefault(request.format, (key, jacobian))
        return jacobian


class ForwardModeTape:
    """A `Tape` whose pull-back never runs the framework's reverse mode."""

    def __init__(
        self,
        call: ForwardModeCall,
        request: Request,
        caller: Caller,
        arrays: list[Array],
        seed: int,
    ) -> None:
        self._call, self._request, self._arrays, self._seed = call, request, arrays, seed
        self._tape = caller(arrays, seed)
        self.values, self.way = self._tape.values, request.way

    def pull_back(self, grad_outputs: Mapping[int, Array], seed: int) -> list[Array | None]:
        parts = (grad_outputs.get(k, np.zeros(y.shape)) for k, y in enumerate(self.values))
        top_diff = _flat(list(parts))
        used = np.flatnonzero(top_diff)  # an output that is left out does not count, even as NaN
        gradients: list[Array | None] = [None for _ in self._arrays]
        for i, rows in self._jacobian.items():
            gradients[i] = (rows[:, used] @ top_diff[used]).reshape(self._arrays[i].shape)
        return gradients

    @cached_property
    def _jacobian(self) -> Jacobian:
        jacobian = self._call.jacobian(self._request, self._arrays, self._seed)
        if self.way.kind is VariantKind.USUAL:
            return jacobian
        return {i: rows + self._broyden_update(i, rows) for i, rows in jacobian.items()}

    def _broyden_update(self, i: int, rows: Array) -> Array:
        """Give the change to input i's rows that dense tangents call for, in the request's way."""
        shape, others = self._arrays[i].shape, _zeros(self._request, self._arrays)
        if self.way.kind is VariantKind.UNDEFINED:
            others = {}
        u = np.round(signed(Stream.CONTRACT.of(0), len(rows)) * 64) / 64  # exact in every format
        is_half = bool(self.formats() & {"float16", "bfloat16"})
        gaps = []
        for scale in _HALF_SCALES if is_half else _SCALES:
            found = self._tape.push_forward(others | {i: scale * u.reshape(shape)})
            gap = _flat(found) / scale - u @ rows
            if abs(scale) > 1:  # neither overflow nor underflow is the JVP's fault
                gap[~np.isfinite(gap)] = 0
            elif is_half:
                gap[np.abs(gap * scale) < np.finfo(np.float16).tiny] = 0
            gaps.append(gap)
        worst = np.abs(gaps).argmax(axis=0)  # for each output. NaN counts as the largest.
        return np.outer(u / (u @ u), np.choose(worst, gaps))

    def push_forward(self, tangents: Mapping[int, Array]) -> list[Array]:
        return self._tape.push_forward(tangents)

    def outputs(self) -> list[Output]:
        return self._tape.outputs()

    def formats(self) -> set[str]:
        return self._tape.formats()

    def overwritten(self) -> Iterator[tuple[int, Array]]:
        return self._tape.overwritten()

    def separable(self) -> list[int]:
        return []  # undefined tangents are forward mode's way to ask for only some derivatives

    def is_random(self) -> bool:
        return self._tape.is_random()

    def is_reusable(self) -> bool:
        return True

    def ways(self) -> Iterator[Way]:
        yield Way(VariantKind.DENSE_TANGENT)
        if self._call.extras.undefined and sum(self._request.wanted) > 1:
            yield Way(VariantKind.UNDEFINED)
        if self._call.extras.batched:
            yield Way(VariantKind.BATCHED)

    def remarks(self) -> Iterator[str]:
        return self._tape.remarks()


def _by_one_hot_tangents(tape: Tape, zeros: dict[int, Array]) -> Jacobian:
    inputs, outputs = sum(x.size for x in zeros.values()), sum(y.size for y in tape.values)
    if inputs * outputs > MAX_JACOBIAN:
        raise ValueError(
            f"the Jacobian has {outputs:,} x {inputs:,} entries, over the limit of 2^27 for "
            "forward mode; use smaller inputs"
        )
    jacobian = {i: np.empty((x.size, outputs)) for i, x in zeros.items() if x.size}
    if not jacobian:  # an empty input has no column, but its JVP can still raise
        tape.push_forward(zeros)
    for i, rows in jacobian.items():
        for j in range(len(rows)):
            one_hot = np.zeros(zeros[i].shape)
            one_hot.flat[j] = 1
            rows[j] = _flat(tape.push_forward(zeros | {i: one_hot}))
    return jacobian


def _zeros(request: Request, arrays: list[Array]) -> dict[int, Array]:
    """Give a tangent of zeros to each input that is differentiated."""
    return {i: np.zeros(x.shape) for i, x in enumerate(arrays) if request.wanted[i]}


def _flat(arrays: list[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=np.float64)
