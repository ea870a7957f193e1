"""Why a layer failed Caffe's rule: its own fault, or the step's."""

import numpy as np

from ..errors import counted
from .check import check
from .harness import Harness
from .probes.baseline import first_line
from .report import Finding, Mismatch, warning
from .text import badness


def explain(
    harness: Harness, mismatches: list[Mismatch], stepsize: float, seed: int, eltwise: bool
) -> tuple[list[Finding], str]:
    """The findings of `check` on the same blobs, and a remark on where they come from."""
    tested = {port.name for port in (*harness.inputs, *harness.outputs)}
    try:
        report = check(
            harness.layer,
            [harness.values[f"bottom[{i}]"] for i in range(len(harness.bottom))],
            params=[harness.values[f"param[{i}]"] for i in range(len(harness.layer.blobs))],
            tops=len(harness.top),
            skip=[name for name in harness.blobs if name not in tested],
            dtype=harness.dtype,
            device=harness.device,
            in_place=bool(harness.bottom) and harness.top[0] is harness.bottom[0],
            seed=seed,
            raise_exception=False,
        )
    except Exception as failure:
        return [], f"The search for the cause ended with {first_line(failure)}."
    calls = counted(report.forward_calls + report.backward_calls, "more call")
    remark = " ".join([f"Finding the cause took {calls}.", *report._details.doubts])
    if report.verdict != "pass":
        return report.findings, remark

    worst = max(mismatches, key=badness)
    if eltwise and worst.top_data_id != worst.feat_id:
        remark = "The layer is right, but not elementwise: use check_gradient_exhaustive."
        return report.findings, remark
    rounds = any(finding.code == "low-precision" for finding in report.findings)
    finding = _step_at_fault(worst, harness, stepsize, rounds)
    return [finding, *(f for f in report.findings if f.code != finding.code)], remark


def _step_at_fault(worst: Mismatch, harness: Harness, stepsize: float, rounds: bool) -> Finding:
    (port,) = (port for port in harness.inputs if port.id == worst.blob_id)
    element = port.element(worst.feat_id)
    start = f"The layer is right, and the step of {stepsize:g} is at fault:"
    eps = np.finfo(np.float32 if rounds else harness.dtype).eps
    # An output inherits the rounding of the values that it is made from.
    size = max(abs(worst.objective_plus), np.abs(harness.y).max())
    size += abs(worst.computed * harness.x[port.span][worst.feat_id])
    if not np.isfinite(worst.estimated):
        reason = f"it takes {element} out of the layer's domain. Use a smaller step."
    elif badness(worst) * 2 * stepsize <= 16 * eps * size:
        reason = "rounding error swamps differences that small. Use a larger step, or float64."
        return warning("low-precision", port.name, f"{start} {reason}")
    else:
        reason = (
            f"within it, forward has a kink or a sharp bend along {element}, as when a maximum or "
            "a nearest neighbour changes. Use a smaller step, or layerkit.check, which needs none."
        )
    return Finding("kink", "note", port.name, f"{start} {reason}")
