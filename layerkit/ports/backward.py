"""Holding a net's gradients against a port's, once their outputs agree.

Only the gradients of inputs and parameters decide. A port may well arrange the others differently,
so they serve to locate a difference.
"""

from dataclasses import dataclass

import numpy as np

from ..blob import storage_of
from ..checks.flat import Array, largest
from ..checks.precision import REROUNDING
from ..checks.streams import Stream, signed
from ..net.flow import input_tops, trusted
from ..net.sharing import sharers
from ..net.wiring import Step, Top
from ..traits import traits_of
from .forward import Forward
from .values import Pool, Port, Value, distance, share

_DROWNED = 2**-4  # a gradient that is known only to this share of itself shows nothing


@dataclass(frozen=True)
class Gradient:
    """That of an input, or of a parameter that the port has too."""

    name: str
    ours: Array
    theirs: Array
    allowed: float

    @property
    def differs(self) -> bool:
        return distance(self.ours, self.theirs) > self.allowed

    @property
    def is_drowned(self) -> bool:
        size = largest(self.ours)
        return not self.differs and (not size or self.allowed > _DROWNED * size)

    @property
    def resolution(self) -> float:
        return share(self.allowed, self.ours)


class Backward:
    def __init__(self, forward: Forward, port: Port) -> None:
        self._forward, side = forward, forward.side
        rng = Stream.COMPARISON.of(side.rig.seed)
        seeds = {
            top: _seed(forward.tops[top], signed(rng, forward.tops[top].size))
            for top in side.outputs
            if self._has_gradient(top)
        }
        side.plan(seeds)
        self._diffs, parameters = side.gradients(seeds, forward.replace_tops)
        self._allowed = self._tolerances(seeds, dict([*self._diffs.items(), *parameters.items()]))

        by_output: dict[Value, Array] = {}
        for top, seed in seeds.items():
            output = forward.returned(top)
            assert output
            by_output[output] = by_output.get(output, 0) + seed.ravel()
        self._theirs = port.backward(by_output)
        self._pool = Pool(self._theirs.values)

        true = trusted(side.rig.steps, seeds, self._is_doubted)
        groups, inputs = sharers(side.rig.steps), input_tops(side.rig.net)
        inputs = {name: top for name, top in inputs.items() if top in self._diffs}
        compared = {n: x for n, x in parameters.items() if storage_of(groups[n][0]) in true}
        self.of_parameters = self._pair_parameters(compared)
        self.of_inputs = {
            top: Gradient(name, self._diffs[top], self._theirs.inputs[name], self._allowed[top])
            for name, top in inputs.items()
            if top in true and name in self._theirs.inputs
        }
        self.unpaired = [name for name in compared if name not in self.of_parameters]
        self.left_out = [name for name in parameters if name not in compared]
        self.left_out += [name for name, top in inputs.items() if top not in self.of_inputs]

    @property
    def compared(self) -> list[Gradient]:
        return [*self.of_inputs.values(), *self.of_parameters.values()]

    def is_found(self, top: Top) -> bool:
        """Whether the port's backward computes this top's gradient too, if it has one."""
        if top in self.of_inputs:
            return not self.of_inputs[top].differs
        diff = self._diffs.get(top)
        return diff is None or not diff.any() or bool(self._pool.equal_to(diff, self._allowed[top]))

    def _has_gradient(self, top: Top) -> bool:
        return f"top[{top[1]}]" not in traits_of(self._forward.side.step_of(top).layer).no_gradient

    def _is_doubted(self, step: Step, blob: str) -> bool:
        traits = traits_of(step.layer)
        is_cut = bool(step.sources) and not traits.has_backward
        return (
            is_cut
            or blob in traits.not_true_gradient
            or self._forward.side.skips.covers(step, blob)
        )

    def _tolerances(
        self, seeds: dict[Top, Array], ours: dict[object, Array]
    ) -> dict[object, float]:
        forward, noise = self._forward, dict.fromkeys(ours, 0.0)
        for factor in (REROUNDING, 1 / REROUNDING):  # twice, since one number may round alike
            with forward.rounded_anew():
                scaled = {top: seed * factor for top, seed in seeds.items()}
                diffs, parameters = forward.side.gradients(scaled, forward.replace_tops)
            for key, again in (*diffs.items(), *parameters.items()):
                noise[key] = max(noise[key], distance(again / factor, ours[key]))
        return {key: forward.tolerance(ours[key], noise[key]) for key in ours}

    def _pair_parameters(self, ours: dict[str, Array]) -> dict[str, Gradient]:
        """Several may hold the same values, such as zeros. Then the gradients tell them apart."""
        choices: dict[str, dict[Value, Gradient]] = {}
        for name, diff in ours.items():
            choices[name] = {}
            for twin in self._forward.twins[name]:
                if (theirs := self._theirs.parameters.get(twin.value)) is not None:
                    if twin.is_transposed:
                        theirs = theirs.reshape(diff.squeeze().T.shape).T
                    choices[name][twin.value] = Gradient(name, diff, theirs, self._allowed[name])
        agreeing = {n: [v for v, it in row.items() if not it.differs] for n, row in choices.items()}
        taken = {value for values in agreeing.values() for value in values}
        free = {
            name: [value for value in row if value not in taken] for name, row in choices.items()
        }
        return {n: choices[n][values[0]] for n in ours if (values := agreeing[n] or free[n])}


def _seed(output: Array, drawn: Array) -> Array:
    """A probability near 1 gets little weight, or its gradient would cancel to rounding."""
    is_probability = output.size and 0 <= output.min() <= output.max() <= 1 and output.min() < 1
    seed = drawn.reshape(output.shape) * (1 - output if is_probability else 1)
    return np.asarray(seed, output.dtype)
