"""Is the layer as right when the same call is made another way? Its traits list the ways.

An observation's kind is the variant's and then what happened: "-tops" if they change, "-gradient"
if it is wrong, "-raises" if backward does, "-refused" if forward does, and "-mends" for a remedy.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...support.attempt import Refusal, attempt
from ...traits import Variant
from ..flat import Array
from ..judge.outcome import Outcome
from ..measure.gradients import Gradients
from ..observation import Observation
from .baseline import Baseline, is_identical


@dataclass
class VariantProbe:
    baseline: Baseline
    gradients: Gradients
    outcome: Outcome  # of the usual call
    judge_anew: Callable[[], Outcome]

    def run(self, remarks: list[Observation]) -> list[Observation]:
        """Give the first observation of each kind, but for refusals, which go to `remarks`."""
        found: dict[str, Observation] = {}
        for variant in list(self.baseline.harness.traits.variants()):
            if variant.kind not in found and (seen := self._try(variant, remarks)):
                seen.facts["names"] = variant.names
                found[variant.kind] = seen
        return list(found.values())

    def _try(self, variant: Variant, remarks: list[Observation]) -> Observation | None:
        harness, kind = self.baseline.harness, variant.kind
        # A blob that is wrong anyway needs no second cause, and only such a one can be mended.
        blobs = [b for b in harness.inputs if self.outcome.is_faulty(b) == variant.is_remedy]
        if not (blobs := [blob for blob in blobs if blob.name not in variant.unasked]):
            return None
        with variant.applied():
            if isinstance(tops := attempt(harness.forward), Refusal):
                remarks.append(Observation(f"{kind}-refused", names=variant.names, refusal=tops))
                return None
            gradient = attempt(harness.backward, self.baseline.top_diff)
        if variant.keeps_tops and (names := self._changed_tops(tops)):
            return Observation(f"{kind}-tops", *names)
        if isinstance(gradient, Refusal):
            return Observation(f"{kind}-raises", *variant.names, refusal=gradient)
        changed = self.baseline.changed(np.where(np.isnan(gradient), np.inf, gradient))
        if not (blobs := [blob for blob in blobs if blob.name in changed]):
            return None
        # Another gradient may be right too: at a tie, or for another random draw.
        with variant.applied():
            outcome = self.judge_anew()
        if variant.is_remedy:
            names = [b.name for b in blobs if not (outcome.is_faulty(b) or outcome.doubts)]
            return Observation(f"{kind}-mends", *names) if names else None
        names = [blob.name for blob in blobs if outcome.is_faulty(blob)]
        if not names:
            own = {blob.name for blob in blobs}
            self.outcome.doubts += [d for d in outcome.doubts if own.issuperset(d.blobs)]
        return Observation(f"{kind}-gradient", *names) if names else None

    def _changed_tops(self, tops: Array) -> list[str]:
        harness = self.baseline.harness
        if is_identical(tops, harness.tops):
            return []
        gap, share = np.abs(tops - harness.y), max(harness.precision.own_fault, self.gradients.rtol)
        allowed = share * harness.outputs.largest(harness.y)
        if not (gap <= allowed).all():
            allowed += harness.precision.roundings * self.gradients.own.rounding.level
        return harness.outputs.names(~(gap <= allowed))
