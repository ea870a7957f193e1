"""What judging the values showed by the way: zero gradients, kinks, and a narrow format inside."""

from collections.abc import Sequence

from .contract.baseline import Baseline
from .judge.entries import Judge
from .judge.outcome import Outcome
from .judgement import Method
from .measure.noise import gradient_format
from .observation import Notes, Observation
from .precision import Precision


def asides(
    baseline: Baseline, judge: Judge, outcome: Outcome, method: Method, spoilt: Sequence[str]
) -> Notes:
    """Give the warnings, notes and remarks that say why a check saw less than it might have."""
    seen = [Observation("zero-gradient", name) for name in outcome.zero]
    if outcome.kinks:
        kind = "kinks-visited" if method.visits else "kinks-projected"
        seen.append(Observation(kind, *outcome.kinks, counts=outcome.kinks))
    # A gradient that cancels to zero is a few bits of rounding, which fit any format.
    of_noise = _noise(baseline, judge, left_out=[*spoilt, *outcome.zero])
    return Notes(seen, remarks=outcome.remarks) + of_noise


def _noise(baseline: Baseline, judge: Judge, left_out: Sequence[str]) -> Notes:
    """Report the first pass that is noisier than the format in which the layer was run."""
    noise, stored = judge.differences.known_noise, baseline.harness.precision
    if noise is None or stored.is_half:  # a sketch would have met any; nothing is narrower
        return Notes()
    remarks = []
    if noise.due_to == "quantisation":
        remarks.append(Observation("quantised", height=2 * noise.level.max()))
    elif noise.precision.eps > stored.eps:
        kind = "rounds-inside" if noise.due_to == "format" else "noisy-inside"
        return Notes([_low_precision(kind, "forward", stored, noise.precision)])
    return Notes(_noise_of_backward(baseline, judge, left_out), remarks=remarks)


def _noise_of_backward(
    baseline: Baseline, judge: Judge, left_out: Sequence[str]
) -> list[Observation]:
    stored = baseline.harness.precision
    for blob in judge.inputs:
        if blob.name not in left_out:
            found = gradient_format(baseline.gradient[blob.span], stored)
            if found is not stored:
                return [_low_precision("rounds-inside", "backward", stored, found)]
    # A backward that reads a quantised forward's results has its jumps, whatever its own format.
    measured = judge.gradients.noise.precision
    if measured.eps > stored.eps and judge.differences.noise.due_to != "quantisation":
        return [_low_precision("noisy-inside", "backward", stored, measured)]
    return []


def _low_precision(kind: str, stage: str, stored: Precision, found: Precision) -> Observation:
    return Observation(kind, stage=stage, run=stored.name, format=found.name or "a narrower format")
