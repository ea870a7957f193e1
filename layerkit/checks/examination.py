"""One layer on one device: the row of stages, and what they saw."""

from dataclasses import dataclass, field

import numpy as np

from .contract import buffers, history, shapes
from .contract.baseline import Baseline, differing
from .contract.top_diff import probe_top_diff
from .judge.blob_factor import at_a_top_diff_of_one, settle_blobs
from .judge.entries import Judge
from .judge.exhaustive import check_exhaustively
from .judge.faults import NonFinite, WrongEntries
from .judge.outcome import Outcome
from .judge.projected import ProjectedCheck
from .measure.differences import Differences
from .measure.gradients import Gradients, is_twin
from .measure.jacobian import Jacobian
from .measure.noise import rounds_to_float32
from .observation import Observation
from .precision import FLOAT32, FLOAT32_FAULT, FLOAT64
from .run.function import Refusal, attempt
from .run.harness import Harness
from .run.subject import Subject

_EXHAUSTIVE_WORK = 2**25  # calls times elements: about a second for a simple layer


@dataclass
class Examination:
    subject: Subject
    harness: Harness
    jacobian: Jacobian | None = None  # another device's, to hold this one against
    seen: list[Observation] = field(default_factory=list)  # each becomes a finding
    remarks: list[Observation] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)

    def __post_init__(self) -> None:
        self.options = self.subject.case.options
        inputs, outputs, mode = (
            self.harness.inputs.size,
            self.harness.outputs.size,
            self.options.mode,
        )
        if mode == "exhaustive":
            self.harness.require_small_jacobian()
        small = (2 * inputs + outputs) * (inputs + outputs) <= _EXHAUSTIVE_WORK
        self.is_exhaustive = mode == "exhaustive" or (mode == "auto" and small)

    def run(self) -> None:
        if not np.isfinite(self.harness.y).all():
            self.outcome.doubts.append(self._not_finite())
            return
        baseline, self.seen = history.first_backward(self.harness)
        if not self._probe_history(baseline):
            self.remarks.append(Observation("does-not-repeat"))
            return
        misuses = probe_top_diff(baseline)
        seen, partly_written = buffers.probe_stale_diffs(baseline)
        self.seen += seen + buffers.probe_flags(baseline) + self._probe_shapes(baseline)

        judge = self._judge()
        settled = [name for misuse in misuses for name in misuse.blobs]
        self._check_values(judge, settled)
        for misuse in misuses:
            misuse.facts["also"] = [at_a_top_diff_of_one(judge, misuse.blobs)]
        self.seen[:0] = misuses
        self._stale_where_zero(partly_written)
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

    def _probe_history(self, baseline: Baseline) -> bool:
        """A layer with a memory is then set up for every call, so that its other faults show."""
        found = history.probe_history(self.subject, baseline)
        self.subject.repeatable &= found.repeatable
        if found.memory:
            self.seen.append(found.memory)
            self.subject.stateful = True
            self.subject.suspend()
        return found.is_checkable

    def _probe_shapes(self, baseline: Baseline) -> list[Observation]:
        if not self.subject.repeatable:
            self.remarks.append(Observation("setups-differ"))
            return []
        seen = shapes.probe_batch_size(self.subject, baseline)
        return (
            seen + shapes.probe_in_place(self.subject, baseline) if self.options.in_place else seen
        )

    def _judge(self) -> Judge:
        own = Differences(self.harness)
        twin = self._float64_twin(own) if self.harness.precision is FLOAT32 else None
        self.jacobian = self.jacobian or Jacobian(Differences(twin) if twin else own)
        return Judge(self.jacobian.differences, Gradients(own, twin, self.options.rtol))

    def _float64_twin(self, own: Differences) -> Harness | None:
        def make() -> Harness:
            twin = self.subject.harness(np.dtype(np.float64), self.harness.device)
            twin.backward(np.ones(twin.outputs.size))
            return twin

        if not self.subject.repeatable:
            self.remarks.append(Observation("twin-of-another-setup"))
        elif isinstance(twin := attempt(make), Refusal):
            self.remarks.append(Observation("twin-raises", error=type(twin.error).__name__))
        elif is_twin(own, twin):
            return twin
        else:
            self.remarks.append(Observation("twin-differs"))
        return None

    def _check_values(self, judge: Judge, settled: list[str]) -> None:
        assert self.jacobian
        if self.is_exhaustive:
            outcome = check_exhaustively(judge, self.jacobian, self.options.loss_weight)
        else:
            outcome = ProjectedCheck(judge).run(settled)
        self.outcome = outcome
        # What a misused top diff does to the values is no second cause.
        outcome.faults = [
            f for f in outcome.faults if f.blob.name not in settled or isinstance(f, NonFinite)
        ]
        for name in settled:
            outcome.coverage[name].resolution, outcome.coverage[name].is_invisible = None, False
        settle_blobs(judge, outcome)
        for coverage in outcome.coverage.values() if judge.gradients.twin else ():
            coverage.resolution = coverage.resolution and max(coverage.resolution, FLOAT32_FAULT)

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
        tops = differing(harness.outputs, harness.y, harness.forward(), harness.precision)
        if tops and not self.subject.stateful:
            self.seen, self.outcome = [Observation("forward-remembers", *tops)], Outcome()

    def _add_asides(self, judge: Judge, baseline: Baseline, settled: list[str]) -> None:
        if self.harness.precision is FLOAT64:
            gradients = (baseline.gradient[b.span] for b in judge.inputs if b.name not in settled)
            if judge.differences.precision is FLOAT32:
                self.seen.append(Observation("rounds-to-float32", stage="forward"))
            elif judge.backward_rounds or any(map(rounds_to_float32, gradients)):
                self.seen.append(Observation("rounds-to-float32", stage="backward"))
        self.seen += [Observation("zero-gradient", name) for name in self.outcome.zero]
        counts = self.outcome.kinks
        tops = {"the tops": self.outcome.kinked_outputs} if self.outcome.kinked_outputs else {}
        if counts or tops:
            kind = "kinks-visited" if self.is_exhaustive else "kinks-projected"
            self.seen.append(Observation(kind, *counts, counts=counts | tops))
