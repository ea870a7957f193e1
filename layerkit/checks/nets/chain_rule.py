"""Holding a net's own passes against those of each layer alone. That needs no differences.

Each layer is given what the net gave it, so a fault shows where it arises, and nowhere below.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...blob import storage_of
from ...net.wiring import Step, Top
from ...traits import traits_of
from ..flat import Array, largest
from ..measure.noise import NOISE_MARGIN
from ..observation import Observation
from ..precision import REROUNDING, precision_of
from .rig import Rig, Trace, gradients

Named = dict[str, Array]  # by "top[0]", "bottom[0]" or "param[0]"


@dataclass
class Wiring:
    rig: Rig
    seeds: Mapping[Top, Array]
    faults: list[tuple[str, Observation]] = field(default_factory=list)  # each with its layer
    noisy: list[str] = field(default_factory=list)  # blobs that differ within their own rounding

    def examine(self) -> None:
        self._trace, given = Trace(), {}

        def after_backward(step: Step) -> None:
            given[step.name] = gradients(step, step.bottom)

        self.rig.run(self._trace.note_tops, self.seeds, after_backward)
        arriving = dict(self.seeds)
        added: dict[object, Array] = {}  # what a shared parameter's diff holds so far
        for step in (step for step in reversed(self.rig.steps) if step.needs_backward):
            in_net = given.pop(step.name)
            tops = {f"top[{i}]": self._trace.tops[top] for i, top in enumerate(step.tops)}
            diffs = [arriving.pop(top, np.zeros_like(self._trace.tops[top])) for top in step.tops]
            params = {f"param[{i}]": storage_of(blob) for i, blob in enumerate(step.layer.blobs)}
            before = {name: added[key] for name, key in params.items() if key in added}
            faults = self._faults(step, tops | in_net, diffs, before)
            self.faults += [(step.name, fault) for fault in faults][:1]
            added |= {key: in_net[name] for name, key in params.items() if name in in_net}
            for i in np.flatnonzero(step.propagate_down):
                arriving[step.sources[i]] = in_net[f"bottom[{i}]"]

    def _faults(
        self, step: Step, in_net: Named, diffs: list[Array], before: Named
    ) -> Iterator[Observation]:
        alone, again = self._alone(step, diffs), None
        for name in (n for n in in_net if n not in traits_of(step.layer).not_true_gradient):
            blob, found, earlier = f"{step.name}/{name}", in_net[name], before.get(name)
            if self._agree(found, alone[name], earlier):
                continue
            # A gradient may cancel to nothing but rounding, which another top diff rounds anew.
            again = again or self._alone(step, [diff * REROUNDING for diff in diffs])
            factor = 1 if name.startswith("top") else REROUNDING
            noise = NOISE_MARGIN * largest(again[name] / factor - alone[name])
            if self._agree(found, alone[name], earlier, noise):
                self.noisy.append(blob)
            elif name in before and self._agree(found, alone[name]):
                yield Observation("shared-diff-lost", blob)
            elif (writers := self._overwriters(step)) and self._agree(
                found, self._alone(step, diffs, overwritten=True)[name], earlier
            ):
                yield Observation("overwritten-in-net", blob, layers=writers)
            else:
                yield Observation("top-differs-in-net" if factor == 1 else "differs-in-net", blob)

    def _alone(self, step: Step, diffs: list[Array], overwritten: bool = False) -> Named:
        bottoms = [self._trace.tops[top] for top in step.sources]
        if not step.automatic:
            return self.rig.run_alone(step, bottoms, diffs, overwritten)
        copies = {f"top[{i}]": bottoms[0] for i in range(len(diffs))}
        return copies | {"bottom[0]": np.sum(diffs, axis=0)}

    def _agree(
        self, found: Array, own: Array, earlier: Array | None = None, slack: float = 0
    ) -> bool:
        expected = own if earlier is None else own + earlier.reshape(own.shape)
        if found.shape != own.shape or np.array_equal(found, expected):
            return found.shape == own.shape
        size = max(largest(own), largest(expected))
        allowed = precision_of(self.rig.dtype).agreement * size + slack
        return bool(np.allclose(found, expected, rtol=0, atol=allowed, equal_nan=True))

    def _overwriters(self, step: Step) -> list[str]:
        """The layers from `step` on that work in place on one of its blobs."""
        later = self.rig.steps[self.rig.steps.index(step) :]
        names = set(step.top_names)
        return [it.name for it in later if names & set(it.top_names) & set(it.bottom_names)]
