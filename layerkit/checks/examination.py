"""One layer on one device: the row of stages, and what they saw."""

from dataclasses import dataclass, field

import numpy as np

from ..support.attempt import Refusal, attempt
from .contract import buffers, history
from .contract.baseline import Baseline, differing
from .contract.in_place import probe_in_place
from .contract.shapes import ShapeProbe
from .contract.top_diff import is_linear_nearby, probe_top_diff
from .contract.variants import VariantProbe
from .judge.blob_factor import at_a_top_diff_of_one
from .judge.entries import Judge, ReferenceGap
from .judge.faults import WrongEntries
from .judge.outcome import Outcome
from .judge.values import Plan, check_values
from .measure.differences import Differences
from .measure.gradients import Gradients, is_reference
from .measure.jacobian import Jacobian
from .measure.noise import gradient_format
from .observation import Observation
from .precision import FLOAT64
from .run.harness import Harness
from .run.limits import require_small_jacobian
from .run.subject import Subject

_EXHAUSTIVE_WORK = 2**25  # calls times elements: about a second for a simple layer
_SKETCH_CALLS = 64  # a visit to every entry that takes no more is as quick as a sketch
_DRAWS = 16  # a layer that drops a blob three times in four keeps it in one of so many


@dataclass
class Examination:
    subject: Subject
    harness: Harness
    jacobian: Jacobian | None = None  # another device's, to hold this one against
    baseline: Baseline | None = None
    seen: list[Observation] = field(default_factory=list)  # each becomes a finding
    remarks: list[Observation] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)

    def __post_init__(self) -> None:
        self.options = self.subject.case.options
        mode, inputs, outputs = self.options.mode, self.harness.inputs, self.harness.outputs
        if mode == "exhaustive":
            require_small_jacobian(self.harness)
        calls = 2 * inputs.size + outputs.size
        is_small = mode == "auto" and calls * (inputs.size + outputs.size) <= _EXHAUSTIVE_WORK
        self._visits = mode == "exhaustive" or is_small
        self._sketches = is_small and calls > _SKETCH_CALLS

    @property
    def method(self) -> str:
        if not self._visits:
            return "projected"
        visited = {entries.blob.name for entries in self.outcome.entries}
        sketched = (
            self.outcome.coverage.keys()
            - visited
            - {b.name for b in self.harness.inputs if not b.count}
        )
        ways = ["sketch"] * (self._sketches and bool(sketched)) + ["exhaustive"] * bool(visited)
        return " and ".join(ways) or "exhaustive"

    def run(self) -> None:
        if not np.isfinite(self.harness.tops).all():
            self.outcome.doubts.append(self._not_finite())
            return
        baseline, self.seen = history.first_backward(self.harness)
        if self._redraws(baseline):
            baseline, self.seen = history.first_backward(self.harness)
        self.baseline = baseline
        if not self._probe_history(baseline):
            self.remarks.append(Observation("does-not-repeat"))
            return
        misuses = self._probe_top_diff(baseline)
        partly_written = self._probe_buffers_and_shapes(baseline)

        settled = [name for misuse in misuses for name in misuse.blobs]
        judge = self.judge_values(baseline, settled)
        for misuse in misuses:
            misuse.facts["also"] = [at_a_top_diff_of_one(judge, misuse.blobs)]
        self.seen[:0] = misuses
        self._stale_where_zero(partly_written)
        if not (settled or self.subject.stateful):
            probe = VariantProbe(baseline, judge.gradients, self.outcome, self._judge_anew)
            self.seen += probe.run(self.remarks)
        self._still_repeats()
        self._add_asides(judge, baseline, settled)

    def _not_finite(self) -> Observation:
        harness, position = self.harness, int(np.argmin(np.isfinite(self.harness.y)))
        facts = {"element": harness.outputs.element(position), "value": harness.y[position]}
        if drawn := [harness.slots["bottom"][i].name for i in self.subject.case.drawn]:
            return Observation("not-finite-on-drawn-bottoms", *drawn, **facts)
        if drawn := self.subject.drawn_parameters:
            return Observation("not-finite-on-drawn-parameters", *drawn, **facts)
        return Observation("not-finite", **facts)

    def _redraws(self, baseline: Baseline) -> bool:
        """Where a random mask has hidden a whole blob, take the draw that hides least."""
        subject, first = self.subject, self.harness
        if all(baseline.sizes.values()) or not subject.randomness.forward.rewinds:
            return False
        if first.device != subject.case.devices[0]:
            return False  # all devices have the same draw

        def shown(draw: int) -> tuple[int, int]:
            subject.redraw(draw)
            self.harness = subject.harness(first.dtype, first.device)
            gradient = self.harness.backward(np.ones(self.harness.outputs.size).cumsum() % 3 + 1)
            kept = int(np.count_nonzero(self.harness.tops))
            return len(self.harness.inputs.names(gradient)), kept

        scores = [shown(0)]
        while len(scores) < _DRAWS and scores[-1][0] < len(first.inputs):
            scores.append(shown(len(scores)))
        subject.redraw(best := scores.index(max(scores)))
        self.harness = subject.harness(first.dtype, first.device)
        self.remarks += [Observation("drew-again")] * bool(best)
        return True

    def _probe_history(self, baseline: Baseline) -> bool:
        """A layer with a memory is then set up for every call, so that its other faults show."""
        found = history.probe_history(self.subject, baseline)
        self.subject.repeatable &= found.repeatable
        if found.memory:
            self.seen.append(found.memory)
            self.subject.stateful = True
            self.subject.suspend()
        return found.is_checkable

    def _probe_top_diff(self, baseline: Baseline) -> list[Observation]:
        """A narrow format's range bends even a linear backward, so its twin must agree."""

        def in_float64() -> list[Observation]:
            twin = self.subject.harness(np.dtype(np.float64), self.harness.device)
            there = history.first_backward(twin)[0]
            history.probe_history(self.subject, there)  # for its jitter
            return probe_top_diff(there)

        misuses, precision = probe_top_diff(baseline), self.harness.precision
        if not misuses or precision is FLOAT64:
            return misuses
        if not (precision.is_half or is_linear_nearby(baseline)) or attempt(in_float64) != []:
            return misuses
        if not precision.is_half:
            self.seen.append(Observation("bends-far-out", *misuses[0].blobs))
        return []

    def _probe_buffers_and_shapes(self, baseline: Baseline) -> list[str]:
        """Gives the bottoms whose diff is written only in part."""
        seen: list[Observation] = []
        partly_written: list[str] = []
        if handles_blobs := self.subject.traits.handles_blobs:
            stale = buffers.stale_diffs(baseline, self.harness.inputs)
            seen, partly_written = buffers.probe_stale_diffs(baseline, stale)
            self.seen += seen + buffers.probe_flags(baseline, stale)
            del stale
        if not self.subject.repeatable:
            self.remarks.append(Observation("setups-differ"))
            return partly_written
        if handles_blobs and not self.subject.stateful:
            probe = ShapeProbe(self.subject, baseline, not (seen or partly_written))
            self.seen += probe.run()
            self.remarks += probe.remarks
        if self.options.in_place:
            self.seen += probe_in_place(self.subject, baseline)
        return partly_written

    def judge_values(self, baseline: Baseline, settled: list[str]) -> Judge:
        """Fill in the outcome. The values of the `settled` blobs are known to be spoilt."""
        own, twin, gap = Differences(self.harness), None, None
        if self.harness.precision is not FLOAT64 and (found := self._float64_twin(own, baseline)):
            twin, gap = found
        self.jacobian = self.jacobian or Jacobian(Differences(twin) if twin else own)
        judge = Judge(self.jacobian.differences, Gradients(own, twin, self.options.rtol), gap)
        plan = Plan(self._sketches, self._visits, self.options.loss_weight, settled)
        self.outcome, judge = check_values(judge, self.jacobian, plan)
        return judge

    def _judge_anew(self) -> Outcome:
        """Judge the values alone, of the layer as a variant now has it."""
        harness = self.subject.harness(self.harness.dtype, self.harness.device)
        again = Examination(self.subject, harness)
        again.judge_values(history.first_backward(harness)[0], [])
        return again.outcome

    def _float64_twin(
        self, own: Differences, baseline: Baseline
    ) -> tuple[Harness, ReferenceGap] | None:
        def make() -> tuple[Harness, ReferenceGap] | None:
            twin = self.subject.harness(np.dtype(np.float64), self.harness.device)
            if twin.outputs.size != own.outputs.size:
                return None
            gap = baseline.gradient - twin.backward(baseline.top_diff)
            found = ReferenceGap(baseline.top_diff, gap.astype(self.harness.dtype), baseline.sizes)
            return (twin, found) if is_reference(own, self.harness.tops, twin) else None

        if not self.subject.repeatable:
            self.remarks.append(Observation("twin-of-another-setup"))
        elif isinstance(found := attempt(make), Refusal):
            self.remarks.append(Observation("twin-raises", error=type(found.error).__name__))
        elif found:
            return found
        else:
            self.remarks.append(Observation("twin-differs"))
        return None

    def _stale_where_zero(self, partly_written: list[str]) -> None:
        """Unwritten elements whose gradient is zero keep an old diff, unless they are missing."""
        faults = (fault for fault in self.outcome.faults if isinstance(fault, WrongEntries))
        missing = {fault.blob.name for fault in faults if (fault.wrong & fault.zero).any()}
        names = [name for name in partly_written if name not in missing]
        if names and all(seen.kind != "adds-to-diff" for seen in self.seen):
            self.seen.append(Observation("leaves-diff", *names))

    def _still_repeats(self) -> None:
        """State may take many calls to show, and would make every other result meaningless."""
        harness = self.harness
        tops = differing(harness.outputs, harness.tops, harness.forward(), harness.precision)
        if tops and not self.subject.stateful:
            self.seen, self.outcome = [Observation("forward-remembers", *tops)], Outcome()

    def _add_asides(self, judge: Judge, baseline: Baseline, settled: list[str]) -> None:
        self.remarks += self.outcome.remarks
        if self.harness.precision.is_half and not judge.gradients.reference:
            doubt = Observation("no-twin-for-half", format=self.harness.precision.name)
            self.outcome.doubts = [doubt]
        self.seen += [Observation("zero-gradient", name) for name in self.outcome.zero]
        if counts := self.outcome.kinks:
            kind = "kinks-visited" if self._visits else "kinks-projected"
            self.seen.append(Observation(kind, *counts, counts=counts))
        noise, stored = judge.differences.known_noise, self.harness.precision
        if noise is None or stored.is_half:  # a sketch would have met any; nothing is narrower
            return
        if noise.due_to == "quantisation":
            self.remarks.append(Observation("stairs", height=2 * noise.level.max()))
        elif noise.precision.eps > stored.eps:
            kind = "rounds-inside" if noise.due_to == "format" else "noisy-inside"
            self.seen.append(self._rounding(kind, "forward", noise.precision.name))
            return
        # A gradient that cancels to zero is a few bits of rounding, which fit any format.
        for blob in (b for b in judge.inputs if b.name not in (*settled, *self.outcome.zero)):
            if (found := gradient_format(baseline.gradient[blob.span], stored)) is not stored:
                self.seen.append(self._rounding("rounds-inside", "backward", found.name))
                return
        if judge.backward_precision.eps > stored.eps:
            self.seen.append(
                self._rounding("noisy-inside", "backward", judge.backward_precision.name)
            )

    def _rounding(self, kind: str, stage: str, name: str) -> Observation:
        run = self.harness.precision.name
        return Observation(kind, stage=stage, run=run, format=name or "a narrower format")
