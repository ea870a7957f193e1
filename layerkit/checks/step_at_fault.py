"""Why a layer failed Caffe's rule: its own fault, or the step's."""

import numpy as np

from ..support.attempt import Refusal, attempt
from ..support.recorder import recording
from ..support.wording import counted, first_line
from .case import Case, Options
from .explain.sentences import finding_of
from .layer_check import check_layer
from .observation import Observation
from .precision import FLOAT32
from .report.report import Finding, Mismatch, badness
from .run.harness import Harness

_SWAMPED = 16  # a difference of up to this many roundings says nothing of the slope


def explain(
    harness: Harness, mismatches: list[Mismatch], stepsize: float, eltwise: bool
) -> tuple[list[Finding], str]:
    """Run `check` on the same blobs. Gives its findings, and a remark on where they come from."""
    tested = {blob.name for blob in (*harness.inputs, *harness.outputs)}
    options = Options(
        params=harness.values_of("param"),
        tops=len(harness.top),
        skip=[s.name for slots in harness.slots.values() for s in slots if s.name not in tested],
        dtype=harness.dtype,
        device=harness.device,
        in_place=bool(harness.bottom) and harness.top[0] is harness.bottom[0],
        seed=harness.seed,
    )
    with recording() as recorder:
        report = attempt(check_layer, harness.layer, Case.of(harness.values_of("bottom"), options))
    if isinstance(report, Refusal):
        return [], f"The search for the cause ended with {first_line(report.error)}."
    calls = counted(report.forward_calls + report.backward_calls, "more call")
    remark = " ".join([f"Finding the cause took {calls}.", *report._details.doubts])
    errors = {finding.code for finding in report.findings if finding.severity == "error"}
    at_other_sizes = {"stale-shape", *(crash.code for crash in recorder.crashes if crash.resized)}
    if errors - at_other_sizes or report._details.doubts:  # only those can explain a mismatch
        return report.findings, remark

    worst = max(mismatches, key=badness)
    if eltwise and worst.top_data_id != worst.feat_id:
        remark = "The layer is right, but not elementwise: use check_gradient_exhaustive."
        return report.findings, remark
    rounds = any(finding.code == "low-precision" for finding in report.findings)
    finding = _step_at_fault(worst, harness, stepsize, rounds)
    remark += " The layer is right only at the size that it was set up at." * bool(errors)
    return [finding, *(f for f in report.findings if f.code != finding.code)], remark


def _step_at_fault(worst: Mismatch, harness: Harness, stepsize: float, rounds: bool) -> Finding:
    column = harness.inputs.position(worst.blob_id, worst.feat_id)
    blob, offset = harness.inputs.locate(column)
    eps = (FLOAT32 if rounds else harness.precision).eps
    # An output inherits the rounding of the values that it is made from.
    size = max(abs(worst.objective_plus), np.abs(harness.y).max())
    size += abs(worst.computed * harness.x[column])
    kind = "step-crosses-kink"
    if not np.isfinite(worst.estimated):
        kind = "step-leaves-domain"
    elif badness(worst) * 2 * stepsize <= _SWAMPED * eps * size:
        kind = "step-drowns"
    return finding_of(Observation(kind, blob.name, step=stepsize, element=blob.element(offset)))
