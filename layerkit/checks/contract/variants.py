"""Is the layer as right when the same call is made another way? Its traits list the ways.

An observation's kind is the variant's and then what happened: "-tops" if they change, "-gradient"
if it is wrong, "-raises" if backward does, "-refused" if forward does, and "-mends" for a remedy.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ...support.attempt import Refusal, attempt
from ...traits import Variant
from ..flat import Array, FlatBlob, disagree
from ..judge.outcome import Outcome
from ..measure.gradients import Gradients
from ..observation import Notes, Observation
from .baseline import Baseline, is_identical


@dataclass(frozen=True)
class VariantProbe:
    baseline: Baseline
    gradients: Gradients
    outcome: Outcome  # of the usual call
    judge_anew: Callable[[], Outcome]  # of the call as it is being made

    def run(self, variants: Iterable[Variant]) -> Notes:
        """Try each variant, until one of its kind shows a fault."""
        notes, faulty_kinds = Notes(), set()
        for variant in variants:
            if variant.kind not in faulty_kinds:
                found = self._try(variant)
                notes += found
                if found.seen:
                    faulty_kinds.add(variant.kind)
        return notes

    def _try(self, variant: Variant) -> Notes:
        harness = self.baseline.harness
        # A blob that is wrong anyway needs no second cause, and only such a one can be mended.
        blobs = [
            blob
            for blob in harness.inputs
            if self.outcome.is_faulty(blob) == variant.is_remedy
            and blob.name not in variant.unasked
        ]
        if not blobs:
            return Notes()
        with variant.applied():
            tops = harness.tops if variant.is_of_backward else attempt(harness.forward)
            if isinstance(tops, Refusal):
                return Notes(remarks=[_observed(variant, "refused", refusal=tops)])
            backward = harness.gradient if variant.is_of_backward else harness.backward
            gradient = attempt(backward, self.baseline.top_diff)
        if variant.keeps_tops and (names := self._changed_tops(tops)):
            return Notes([_observed(variant, "tops", *names)])
        if isinstance(gradient, Refusal):
            return Notes([_observed(variant, "raises", *variant.names, refusal=gradient)])
        if all(is_identical(gradient[b.span], self.baseline.gradient[b.span]) for b in blobs):
            return Notes()
        changed = self.baseline.changed(np.where(np.isnan(gradient), np.inf, gradient))
        suspects = [blob for blob in blobs if blob.name in changed]
        return self._judge(variant, suspects) if suspects else Notes()

    def _judge(self, variant: Variant, blobs: list[FlatBlob]) -> Notes:
        """Judge gradients that changed. They may be right too: at a tie, or for another draw."""
        with variant.applied():
            outcome = self.judge_anew()
        if variant.is_remedy:
            mended = [b.name for b in blobs if not (outcome.is_faulty(b) or outcome.doubts)]
            return Notes([_observed(variant, "mends", *mended)] if mended else [])
        if wrong := [blob.name for blob in blobs if outcome.is_faulty(blob)]:
            return Notes([_observed(variant, "gradient", *wrong)])
        own = {blob.name for blob in blobs}
        return Notes(doubts=[doubt for doubt in outcome.doubts if own.issuperset(doubt.blobs)])

    def _changed_tops(self, tops: Array) -> list[str]:
        """Name the tops that differ by more than another algorithm's rounding could."""
        harness = self.baseline.harness
        if is_identical(tops, harness.tops):
            return []
        share = max(harness.precision.own_fault, self.gradients.rtol)
        allowed = share * harness.outputs.largest(harness.y)
        if disagree(tops, harness.y, allowed).any():  # only then is the noise worth measuring
            allowed += harness.precision.roundings * self.gradients.own.rounding.level
        return harness.outputs.names(disagree(tops, harness.y, allowed))


def _observed(variant: Variant, event: str, *blobs: str, **facts: Refusal) -> Observation:
    return Observation(f"{variant.kind}-{event}", *blobs, names=list(variant.names), **facts)
