"""Holding a net's own passes against those of each layer alone. That needs no differences.

Each layer is given what the net gave it, so a fault shows where it arises, and nowhere below.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...blob import storage_of
from ...net.wiring import Step, Top
from ...traits import traits_of
from ..flat import Array, disagree, largest
from ..observation import Observation
from ..precision import NOISE_MARGIN, REROUNDING, precision_of
from .rig import Rig, Trace, gradients

Named = dict[str, Array]  # by "top[0]", "bottom[0]" or "param[0]"


class WiringReport(NamedTuple):
    faults: dict[str, Observation]  # the first of each layer
    noisy: list[str]  # blobs that differ, but within their own rounding


class Wiring:
    """`seeds` are the diffs of the tops from which backward starts."""

    def __init__(self, rig: Rig, seeds: Mapping[Top, Array]) -> None:
        self.rig, self._seeds, self._trace = rig, seeds, Trace()

    def examine(self) -> WiringReport:
        """Run the net once. Then go down its layers, and run each alone on what the net gave it."""
        given = {}

        def after_backward(step: Step) -> None:
            given[step.name] = gradients(step)

        self.rig.run(self._trace.note_tops, self._seeds, after_backward)
        report = WiringReport({}, [])
        arriving = dict(self._seeds)
        added: dict[object, Array] = {}  # what a shared parameter's diff holds so far
        for step in reversed(self.rig.steps):
            if not step.needs_backward:
                continue
            in_net = given.pop(step.name)
            tops = {f"top[{i}]": self._trace.tops[top] for i, top in enumerate(step.tops)}
            diffs = [arriving.pop(top, np.zeros_like(self._trace.tops[top])) for top in step.tops]
            params = {f"param[{i}]": storage_of(blob) for i, blob in enumerate(step.layer.blobs)}
            before = {name: added[key] for name, key in params.items() if key in added}
            faults, noisy = self._compare(step, tops | in_net, diffs, before)
            if faults:
                report.faults[step.name] = faults[0]
            report.noisy.extend(noisy)
            added |= {key: in_net[name] for name, key in params.items() if name in in_net}
            for i in np.flatnonzero(step.propagate_down):
                arriving[step.sources[i]] = in_net[f"bottom[{i}]"]
        return report

    def _compare(
        self, step: Step, in_net: Named, diffs: list[Array], before: Named
    ) -> tuple[list[Observation], list[str]]:
        """Hold one layer's results in the net against those alone. Gives faults, and noisy blobs.

        `before` is what its shared parameters' diffs held before its backward.
        """
        alone, rerounded = self._alone(step, diffs), None
        faults, noisy = [], []
        for name, found in in_net.items():
            blob, earlier, is_top = f"{step.name}/{name}", before.get(name), name.startswith("top")
            if name in traits_of(step.layer).not_true_gradient:
                continue
            if self._agree(found, alone[name], earlier):
                continue
            # A gradient may cancel to nothing but rounding, which another top diff rounds anew.
            rerounded = rerounded or self._alone(step, [diff * REROUNDING for diff in diffs])
            again = rerounded[name] if is_top else rerounded[name] / REROUNDING
            writers = self._overwriters(step)
            if self._agree(
                found, alone[name], earlier, NOISE_MARGIN * largest(again - alone[name])
            ):
                noisy.append(blob)
            elif name in before and self._agree(found, alone[name]):
                faults.append(Observation("shared-diff-lost", blob))
            elif writers and self._agree(found, self._alone(step, diffs, True)[name], earlier):
                faults.append(Observation("overwritten-in-net", blob, layers=writers))
            else:
                kind = "top-differs-in-net" if is_top else "differs-in-net"
                faults.append(Observation(kind, blob))
        return faults, noisy

    def _alone(self, step: Step, diffs: list[Array], overwritten: bool = False) -> Named:
        """Run one layer on the bottoms that it had in the net. An automatic Split is summed."""
        bottoms = [self._trace.tops[top] for top in step.sources]
        if not step.automatic:
            return self.rig.run_alone(step, bottoms, diffs, overwritten)
        copies = {f"top[{i}]": bottoms[0] for i in range(len(diffs))}
        return copies | {"bottom[0]": np.sum(diffs, axis=0)}

    def _agree(
        self, found: Array, own: Array, earlier: Array | None = None, slack: float = 0
    ) -> bool:
        """Test that the net's value is the layer's `own`, added to any `earlier` one."""
        if found.shape != own.shape:
            return False
        expected = own if earlier is None else own + earlier.reshape(own.shape)
        if np.array_equal(found, expected):
            return True
        allowed = precision_of(self.rig.dtype).agreement * max(largest(own), largest(expected))
        return not disagree(found, expected, allowed + slack).any()

    def _overwriters(self, step: Step) -> list[str]:
        """List the layers from `step` on that work in place on one of its blobs."""
        later = self.rig.steps[self.rig.steps.index(step) :]
        names = set(step.top_names)
        return [it.name for it in later if names & set(it.top_names) & set(it.bottom_names)]
