"""A second opinion on a net: a directional derivative of its loss, along all inputs and parameters.

It sees only large faults, but of any kind, such as one layer reading another's data unannounced.
With u a random vector of signs, scaled to each blob, the trapezoid rule gives

    (L(x + 2hu) - L(x + hu)) / h  =  (<g(x + hu), u> + <g(x + 2hu), u>) / 2

A deep net has kinks within any step, and the gap between those two dot products measures what they
may do. Both ends are off the given point, which may itself be a kink. One step that agrees is a
pass. A fail needs two steps with the same error, since a kink's error changes with the step.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...blob import storage_of
from ...net.flow import input_tops, with_gradient
from ...net.sharing import sharers
from ...net.wiring import Step, Top
from ...support.attempt import Refusal, attempt
from ...support.streams import Stream
from ..flat import Array
from ..precision import NOISE_MARGIN, precision_of
from .rig import Rig

_STEPS = (1, 2**-3, 2**3)  # times the root of eps, where rounding and kinks do about equal harm
_SEEN = 2**-7  # of a typical slope: the layers' own checks answer for anything smaller
_ALIKE = 1 / 4  # a fault gives the same error at two steps, and a kink does not


@dataclass(frozen=True)
class _Point:
    loss: float
    rounding: float  # of the loss
    slope: float  # by backward
    typical: float  # its size, over all directions of this kind


class JointPerturbation:
    """`trusted` has the tops and the storage whose gradient should be the true one."""

    def __init__(self, rig: Rig, seeds: Mapping[Top, Array], trusted: set[object]) -> None:
        self._rig, self._seeds, self._eps = rig, seeds, precision_of(rig.dtype).eps
        params = {name: group[0] for name, group in sharers(rig.steps).items()}
        self._params = {name: blob for name, blob in params.items() if storage_of(blob) in trusted}
        inputs = input_tops(rig.net)
        self._inputs = [name for name, top in inputs.items() if top in trusted]
        doubted = with_gradient(rig.steps) - trusted
        self.left_out = [n for n, b in params.items() if storage_of(b) in doubted]
        self.left_out += [name for name, top in inputs.items() if top in doubted]
        rng = Stream.PROJECTIONS.of(rig.seed)
        self._signs = [rng.integers(2, size=x.shape, dtype=np.int8) * 2 - 1 for x in self._values()]
        self._sizes = [float(np.sqrt(np.vdot(x, x) / max(x.size, 1))) or 1 for x in self._values()]

    def opinion(self, rtol: float) -> bool | None:
        """Say whether the gradient fits, or give None if the loss is too rough to tell."""
        errors = []
        for step in np.multiply(_STEPS, np.sqrt(self._eps)).tolist():
            near, far = attempt(self._point, step), attempt(self._point, 2 * step)
            if isinstance(near, Refusal) or isinstance(far, Refusal):
                continue
            slope = (far.loss - near.loss) / step
            error = slope - (near.slope + far.slope) / 2
            allowed = (_SEEN + rtol * len(self._rig.steps)) * max(near.typical, abs(slope))
            if abs(error) <= allowed:
                return True
            error_bound = abs(far.slope - near.slope) + near.rounding / step
            if abs(error) > allowed + NOISE_MARGIN * error_bound:
                errors.append(error)
        alike = (abs(a - b) <= _ALIKE * abs(a) for a, b in combinations(errors, 2))
        return False if any(alike) else None

    def _values(self) -> list[Array]:
        inputs = (self._rig.inputs[name] for name in self._inputs)
        return [*(blob.data for blob in self._params.values()), *inputs]

    def _point(self, distance: float) -> _Point:
        """Run the net at x + distance * u."""
        rig, terms = self._rig, []

        def note_loss(step: Step) -> None:
            for top, blob in zip(step.tops, step.top, strict=True):
                if top in self._seeds:
                    terms.append(np.multiply(blob.data, self._seeds[top], dtype=float))

        with rig.perturbable():
            for values, signs, size in zip(self._values(), self._signs, self._sizes, strict=True):
                values += signs * values.dtype.type(distance * size)
            rig.run(note_loss, self._seeds)
            blobs = [*self._params.values(), *(rig.net.blobs[name] for name in self._inputs)]
            parts = list(zip((b.diff for b in blobs), self._signs, self._sizes, strict=True))
            return _Point(
                loss=sum(float(term.sum()) for term in terms),
                rounding=self._eps * sum(float(np.linalg.norm(term)) for term in terms),
                slope=sum(float(np.vdot(diff, signs)) * size for diff, signs, size in parts),
                typical=float(np.linalg.norm([np.linalg.norm(d) * size for d, _, size in parts])),
            )
