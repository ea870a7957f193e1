"""Comparing a net's gradients with a port's, once their outputs agree.

Both sides compute the VJP J^T v for one random top diff v. If their Jacobians differ, so do the
VJPs, for almost every v, as in Freivalds' check of a matrix product.

A gradient g has the tolerance of a top (see forward.py), with its noise measured on both sides.
Backward is linear in v, so backward(c v) / c equals g but for rounding, and a factor c that is no
power of two makes every step round differently. The noise is the largest |backward(c v) / c - g|.

Only the gradients of inputs and parameters decide. A port may well arrange the others differently,
so they serve to locate a difference.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..blob import Array, storage_of
from ..checks import REROUNDING, largest
from ..net.flow import input_tops, trusted
from ..net.sharing import sharers
from ..net.wiring import Step, Top
from ..support.streams import Stream, signed
from ..traits import traits_of
from .forward import Forward
from .pool import Match, Pool
from .values import PortGradients, Value, agree, distance, relative

_PullBack = Callable[[Mapping[Value, Array]], PortGradients]

_MOSTLY_NOISE = 2**-7  # a gradient whose noise is this share of it is little else
_SLACK_IF_NOISE = 2**6  # how much more noise the port may then have, since its sums may be plainer


@dataclass(frozen=True)
class Gradient:
    """The two sides' gradients of an input, or of a parameter that both have."""

    name: str
    ours: Array
    theirs: Array
    allowed: float
    differs: bool
    is_noise: bool  # it is lost in rounding on both sides, as a bias's is before BatchNorm

    @property
    def resolution(self) -> float:
        """The largest difference that would go unseen, relative to the largest value."""
        return relative(self.allowed, self.ours)


class Backward:
    """Both sides' gradients, compared. Making one runs the net three times, the port twice."""

    def __init__(self, forward: Forward, pull_back: _PullBack) -> None:
        self._forward, side = forward, forward.side
        top_diffs = self._drawn_top_diffs()
        side.plan(top_diffs)
        self._diffs, parameters = side.gradients(top_diffs, forward.adopt_matches)
        self._noise = self._own_noise(top_diffs, dict([*self._diffs.items(), *parameters.items()]))
        theirs, again = (self._of_port(pull_back, top_diffs, factor) for factor in (1, REROUNDING))
        self._pool = Pool(theirs.values)

        # Compare only what the net claims to be a true gradient.
        true = trusted(side.rig.steps, top_diffs, self._is_doubted)
        groups, inputs = sharers(side.rig.steps), input_tops(side.rig.net)
        inputs = {name: top for name, top in inputs.items() if top in self._diffs}
        compared = {n: x for n, x in parameters.items() if storage_of(groups[n][0]) in true}
        self.of_parameters = self._pair_parameters(compared, theirs.parameters, again.parameters)
        self.of_inputs = {
            top: self._compared(
                name, top, self._diffs[top], theirs.inputs[name], again.inputs[name]
            )
            for name, top in inputs.items()
            if top in true and name in theirs.inputs
        }
        self.compared = [*self.of_inputs.values(), *self.of_parameters.values()]
        self.unpaired = [name for name in compared if name not in self.of_parameters]
        self.left_out = [name for name in parameters if name not in compared]
        self.left_out += [name for name, top in inputs.items() if top not in self.of_inputs]

    def has_match(self, top: Top) -> bool:
        """Say whether the port's backward computes this top's gradient too. A zero one counts."""
        if top in self.of_inputs:
            return not self.of_inputs[top].differs
        diff = self._diffs.get(top)
        if diff is None or not diff.any():
            return True
        return bool(self._pool.equal_to(diff, self._forward.tolerance(diff, self._noise[top])))

    def _drawn_top_diffs(self) -> dict[Top, Array]:
        """Draw v: a diff for each output that has a gradient."""
        side, top_diffs = self._forward.side, {}
        rng = Stream.COMPARISON.of(side.rig.seed)
        for top in side.outputs:
            if f"top[{top[1]}]" not in traits_of(side.step_of(top).layer).no_gradient:
                y = self._forward.tops[top]
                top_diffs[top] = np.asarray(signed(rng, y.size).reshape(y.shape), y.dtype)
                if y.size > 1 and 0 <= y.min() < y.max() <= 1:
                    top_diffs[top] *= 1 - y  # or a probability near 1 would cancel all the digits
        return top_diffs

    def _own_noise(
        self, top_diffs: dict[Top, Array], ours: dict[object, Array]
    ) -> dict[object, float]:
        """Measure the noise of each of the net's gradients, on perturbed inputs and a scaled v."""
        forward, noise = self._forward, dict.fromkeys(ours, 0.0)
        for factor in (REROUNDING, 1 / REROUNDING):  # twice, since one number may round alike
            with forward.perturbed():
                scaled = {top: diff * factor for top, diff in top_diffs.items()}
                diffs, parameters = forward.side.gradients(scaled, forward.adopt_matches)
            for key, again in [*diffs.items(), *parameters.items()]:
                noise[key] = max(noise[key], distance(again / factor, ours[key]))
        return noise

    def _of_port(
        self, pull_back: _PullBack, top_diffs: dict[Top, Array], factor: float
    ) -> PortGradients:
        """Run the port's backward on `factor` times v."""
        by_output: dict[Value, Array] = {}
        for top, diff in top_diffs.items():
            if output := self._forward.returned(top):  # which may serve two equal tops
                by_output[output] = by_output.get(output, 0) + factor * diff.ravel()
        return pull_back(by_output)

    def _is_doubted(self, step: Step, blob: str) -> bool:
        """Say whether a layer gives no true gradient for this blob, or is skipped there."""
        traits, skips = traits_of(step.layer), self._forward.side.skips
        is_cut = bool(step.sources) and not traits.has_backward
        return is_cut or blob in traits.not_true_gradient or skips.covers(step, blob)

    def _compared(
        self, name: str, key: object, ours: Array, theirs: Array, again: Array
    ) -> Gradient:
        """Compare one gradient. `again` is the port's for REROUNDING times v."""
        noise = max(self._noise[key], distance(again / REROUNDING, theirs))
        allowed = self._forward.tolerance(ours, noise)
        is_noise = noise >= _MOSTLY_NOISE * largest(ours)
        if is_noise:
            allowed *= _SLACK_IF_NOISE
        differs = not agree(ours, theirs, allowed)
        return Gradient(name, ours, theirs, allowed, differs, is_noise and not differs)

    def _pair_parameters(
        self, ours: dict[str, Array], theirs: dict[Value, Array], again: dict[Value, Array]
    ) -> dict[str, Gradient]:
        """Compare each parameter's gradient with that of its counterpart in the port.

        Several counterparts may hold the same values, such as zeros. Then the first whose gradient
        agrees is taken, or else the first that agrees with no other parameter.
        """

        def compared(name: str, match: Match) -> Gradient:
            first, second = (match.in_our_order(each[match.value]) for each in (theirs, again))
            return self._compared(name, name, ours[name], first, second)

        counterparts = {
            name: [match for match in self._forward.counterparts[name] if match.value in theirs]
            for name in ours
        }
        paired, taken = {}, set[Value]()
        for name, matches in counterparts.items():
            for match in sorted(matches, key=lambda it: it.value in taken):  # the likely ones first
                gradient = compared(name, match)
                if not gradient.differs:
                    paired[name] = gradient
                    taken.add(match.value)
                    break
        for name in counterparts.keys() - paired.keys():
            if free := [match for match in counterparts[name] if match.value not in taken]:
                paired[name] = compared(name, free[0])
        return {name: paired[name] for name in ours if name in paired}
