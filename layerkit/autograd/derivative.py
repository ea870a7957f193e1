"""Checking one derivative of a torch or JAX call, as that of a layer."""

from dataclasses import replace

from ..adapters.bound import BoundLayer, NoEntries
from ..adapters.call import Call
from ..adapters.forward_mode import ForwardModeCall
from ..checks import (
    Case,
    Details,
    Observation,
    Options,
    Report,
    build_report,
    check_layer,
    details_of,
    is_worth_visiting,
    precision_of,
    sentence,
)
from ..traits import traits_of
from .reports import rebuilt

# Doubts about the function itself, which a visit to every entry would only repeat.
_IN_ANY_MODE = {"all-zero", "fits-the-local-slope", "not-finite"}


def check_derivative(call: Call, format: str | None, options: Options, is_fast: bool) -> Report:
    """Check the call's first derivative. `is_fast` tries projected mode first.

    What that fails or cannot decide is looked at again in the usual way, which decides more and
    explains better. But for a large function the usual way is the same.
    """
    if not (is_fast and options.mode == "auto"):
        return _check(call, format, options)
    quick = _check(call, format, replace(options, mode="projected"))
    doubts = {doubt.kind for doubt in details_of(quick).doubts}
    if quick.verdict != "fail" and doubts <= _IN_ANY_MODE:
        return quick
    tested = details_of(quick).tested
    if not is_worth_visiting(tested.inputs.size, tested.outputs.size):
        return quick
    report = _check(call, format, options)
    return rebuilt(report, details_of(report), quick)


def _check(call: Call, format: str | None, options: Options) -> Report:
    layer = BoundLayer(call, format, sets_device=options.device is not None)
    arrays = [
        precision_of(format).rounded(x.values) if format else x.values for x in call.arguments
    ]
    try:
        report = check_layer(layer, Case.of(arrays, replace(options, dtype=layer.dtype)))
    except NoEntries as ended:
        return _without_entries(call, ended.backwards)
    finally:
        call.rewind()
    return _with_jitter(_unless_untried(report, call), layer)


def _unless_untried(report: Report, call: Call) -> Report:
    """Withhold a pass if state, which `allow` let through, kept tests that were asked for out."""
    asks_for_more = (
        call.extras.undefined or call.extras.batched or isinstance(call, ForwardModeCall)
    )
    has_state = any(finding.code == "stateful-forward" for finding in report.findings)
    if not (report.verdict == "pass" and has_state and asks_for_more):
        return report
    doubt = Observation("ways-not-tried").worded_in(call.vocabulary)
    return rebuilt(report, replace(details_of(report), doubts=[doubt]))


def _without_entries(call: Call, backwards: int) -> Report:
    """Pass a call whose Jacobian is empty, as torch does, and say so."""
    why = "an input or an output is empty" if backwards else "it returns no floating-point values"
    remark = sentence(Observation("no-entries", why=why), call.vocabulary)
    details = Details(call.name, method="no entries", replay="", remarks=[remark])
    return build_report(details, [(1 + backwards, backwards)])


def _with_jitter(report: Report, layer: BoundLayer) -> Report:
    """Add what `nondet_tol` has allowed, or has not."""
    jitter, details = layer.jitter, details_of(report)
    if not (jitter and jitter.size):
        return report
    kind = "jitters-within" if jitter.is_allowed_for else "jitters-beyond"
    seen = Observation(kind, size=jitter.size, tolerance=jitter.tolerance)
    seen = seen.worded_in(traits_of(layer).vocabulary)
    if jitter.is_allowed_for:
        return rebuilt(report, replace(details, remarks=[*details.remarks, sentence(seen)]))
    return rebuilt(report, replace(details, observations=[seen, *details.observations]))
