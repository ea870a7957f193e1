"""Why a layer failed Caffe's rule: its own fault, or the step's.

`check` runs on the same blobs. If it finds a fault, that is the cause. If not, the layer is right,
and the worst mismatch tells how the fixed step misled: by rounding, a kink, or the domain's edge.
"""

import numpy as np

from ..support.attempt import Refusal, attempt
from ..support.recorder import recording
from ..support.wording import counted, first_line
from .case import Case, Options
from .layer_check import check_layer
from .observation import Observation
from .precision import FLOAT32
from .report.details import Mismatch, badness
from .report.report import details_of
from .run.harness import Harness
from .wording import sentences

_SWAMPED = 16  # a difference of up to this many roundings says nothing of the derivative


def explain_mismatches(
    harness: Harness, mismatches: list[Mismatch], stepsize: float, eltwise: bool
) -> tuple[list[Observation], str]:
    """Give the findings behind the mismatches, and a remark on where they come from."""
    with recording() as recorder:
        report = attempt(check_layer, harness.layer, _case_of(harness))
    if isinstance(report, Refusal):
        return [], f"The search for the cause ended with {first_line(report.error)}."
    found, doubts = list(details_of(report).observations), details_of(report).doubts
    calls = counted(report.forward_calls + report.backward_calls, "more call")
    remark = " ".join([f"Finding the cause took {calls}.", *sentences(doubts)])

    errors = {seen.code for seen in found if seen.is_error}
    at_other_sizes = {"stale-shape", *(crash.code for crash in recorder.crashes if crash.resized)}
    if errors - at_other_sizes or doubts:  # only those can explain a mismatch at this size
        return found, remark
    worst = max(mismatches, key=badness)
    if eltwise and worst.top_data_id != worst.feat_id:
        return found, "The layer is right, but not elementwise: use check_gradient_exhaustive."
    if errors:
        remark += " The layer is right only at the size that it was set up at."
    rounds = any(seen.code == "low-precision" for seen in found)
    cause = _step_at_fault(worst, harness, stepsize, rounds)
    return [cause, *(seen for seen in found if seen.code != cause.code)], remark


def _case_of(harness: Harness) -> Case:
    """Describe to `check` the blobs that Caffe's rule ran on."""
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
    return Case.of(harness.values_of("bottom"), options)


def _step_at_fault(worst: Mismatch, harness: Harness, stepsize: float, rounds: bool) -> Observation:
    """Say how the step misled. `rounds` is true if the layer rounds to float32 inside."""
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
    return Observation(kind, blob.name, step=stepsize, element=blob.element(offset))
