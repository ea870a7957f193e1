"""Holding a net's gradients against a port's, once their outputs agree.

Only the gradients of inputs and parameters decide. A port may well arrange the others differently,
so they serve to locate a difference.
"""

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
from .values import Pool, Port, PortGradients, Value, distance, share

_DROWNED = 2**-7  # a gradient whose noise is this share of it is little else
_CRUDER = 2**6  # how much more noise the port may then have, since its sums may be plainer


@dataclass(frozen=True)
class Gradient:
    """That of an input, or of a parameter that the port has too."""

    name: str
    ours: Array
    theirs: Array
    allowed: float
    differs: bool
    is_drowned: bool  # as a bias's is before BatchNorm, where it cancels

    @property
    def resolution(self) -> float:
        return share(self.allowed, self.ours)


class Backward:
    def __init__(self, forward: Forward, port: Port) -> None:
        self._forward, side = forward, forward.side
        seeds = self._seeds()
        side.plan(seeds)
        self._diffs, parameters = side.gradients(seeds, forward.replace_tops)
        self._noise = self._own_noise(seeds, dict([*self._diffs.items(), *parameters.items()]))
        theirs, again = (self._of_port(port, seeds, factor) for factor in (1, REROUNDING))
        self._pool = Pool(theirs.values)

        true = trusted(side.rig.steps, seeds, self._is_doubted)
        groups, inputs = sharers(side.rig.steps), input_tops(side.rig.net)
        inputs = {name: top for name, top in inputs.items() if top in self._diffs}
        compared = {n: x for n, x in parameters.items() if storage_of(groups[n][0]) in true}
        self.of_parameters = self._pair_parameters(compared, theirs.parameters, again.parameters)
        self.of_inputs = {
            top: self._held(name, top, self._diffs[top], theirs.inputs[name], again.inputs[name])
            for name, top in inputs.items()
            if top in true and name in theirs.inputs
        }
        self.compared = [*self.of_inputs.values(), *self.of_parameters.values()]
        self.unpaired = [name for name in compared if name not in self.of_parameters]
        self.left_out = [name for name in parameters if name not in compared]
        self.left_out += [name for name, top in inputs.items() if top not in self.of_inputs]

    def is_found(self, top: Top) -> bool:
        """Whether the port's backward computes this top's gradient too, if it has one."""
        if top in self.of_inputs:
            return not self.of_inputs[top].differs
        if (diff := self._diffs.get(top)) is None or not diff.any():
            return True
        return bool(self._pool.equal_to(diff, self._forward.tolerance(diff, self._noise[top])))

    def _seeds(self) -> dict[Top, Array]:
        side, seeds = self._forward.side, {}
        rng = Stream.COMPARISON.of(side.rig.seed)
        for top in side.outputs:
            if f"top[{top[1]}]" not in traits_of(side.step_of(top).layer).no_gradient:
                y = self._forward.tops[top]
                seeds[top] = np.asarray(signed(rng, y.size).reshape(y.shape), y.dtype)
                if y.size > 1 and 0 <= y.min() < y.max() <= 1:
                    seeds[top] *= 1 - y  # or a probability near 1 would cancel all to rounding
        return seeds

    def _own_noise(self, seeds: dict[Top, Array], ours: dict[object, Array]) -> dict[object, float]:
        forward, noise = self._forward, dict.fromkeys(ours, 0.0)
        for factor in (REROUNDING, 1 / REROUNDING):  # twice, since one number may round alike
            with forward.rounded_anew():
                scaled = {top: seed * factor for top, seed in seeds.items()}
                diffs, parameters = forward.side.gradients(scaled, forward.replace_tops)
            for key, again in [*diffs.items(), *parameters.items()]:
                noise[key] = max(noise[key], distance(again / factor, ours[key]))
        return noise

    def _of_port(self, port: Port, seeds: dict[Top, Array], factor: float) -> PortGradients:
        by_output: dict[Value, Array] = {}
        for top, seed in seeds.items():
            if output := self._forward.returned(top):  # which may serve two equal tops
                by_output[output] = by_output.get(output, 0) + factor * seed.ravel()
        return port.backward(by_output)

    def _is_doubted(self, step: Step, blob: str) -> bool:
        traits, skips = traits_of(step.layer), self._forward.side.skips
        is_cut = bool(step.sources) and not traits.has_backward
        return is_cut or blob in traits.not_true_gradient or skips.covers(step, blob)

    def _held(self, name: str, key: object, ours: Array, theirs: Array, again: Array) -> Gradient:
        """`again` is the port's for a top diff that is rounded anew."""
        noise = max(self._noise[key], distance(again / REROUNDING, theirs))
        allowed = self._forward.tolerance(ours, noise)
        is_drowned = noise >= _DROWNED * largest(ours)
        allowed *= _CRUDER if is_drowned else 1
        differs = distance(ours, theirs) > allowed
        return Gradient(name, ours, theirs, allowed, differs, is_drowned and not differs)

    def _pair_parameters(
        self, ours: dict[str, Array], theirs: dict[Value, Array], again: dict[Value, Array]
    ) -> dict[str, Gradient]:
        """Several may hold the same values, such as zeros. Then the gradients tell them apart."""
        choices = {
            name: {
                it.value: self._held(
                    name, name, x, *(it.laid_as(x, g[it.value]) for g in (theirs, again))
                )
                for it in self._forward.twins[name]
                if it.value in theirs
            }
            for name, x in ours.items()
        }
        agreeing = {n: [v for v, it in row.items() if not it.differs] for n, row in choices.items()}
        taken = {value for values in agreeing.values() for value in values}
        free = {n: [value for value in row if value not in taken] for n, row in choices.items()}
        return {n: choices[n][values[0]] for n in ours if (values := agreeing[n] or free[n])}
