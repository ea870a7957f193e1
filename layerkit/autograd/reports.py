"""gradcheck's report: one for all derivatives, which code written for torch's result can use."""

from dataclasses import replace

from .. import checks, errors
from ..checks import Details, Report, amended, build_report, details_of
from .keywords import Derivative

_FORWARD_MODE = (
    "In forward mode the gradient comes from JVPs, one for each element of the inputs, and a "
    "backward is a product with those."
)
_SECOND_ORDER = (
    "The first derivatives are right. This is the check of {} itself, whose outputs are {}."
)


class Verdict(Report):
    """A report for `assert`, which is true only on a pass."""

    def __bool__(self) -> bool:
        return self.verdict == "pass"


class GradientError(errors.GradientError, RuntimeError):
    """`lk.GradientError`, which is also caught where torch's error was."""


class InconclusiveError(errors.InconclusiveError, RuntimeError):
    """`lk.InconclusiveError`, likewise."""


def conclude(report: Report, raise_exception: bool) -> Report:
    """Return the report, or raise unless it passed."""
    __tracebackhide__ = True
    verdict = Verdict(**vars(checks.conclude(report, raise_exception=False)))
    if raise_exception and not verdict:
        raise (GradientError if report.verdict == "fail" else InconclusiveError)(verdict)
    return verdict


def rebuilt(report: Report, details: Details, *earlier: Report) -> Report:
    """Copy a report with other details, and with the calls of `earlier` ones counted in."""
    calls = [(each.forward_calls, each.backward_calls) for each in (report, *earlier)]
    return build_report(details, calls, report.mismatches, report.mismatch_count)


def joined(earlier: Report, latest: Report) -> Report:
    """Add to the latest report what an earlier one, which passed, had to say."""
    before, now = details_of(earlier), details_of(latest)
    # Many functions are linear in an input, so a second derivative of zero is no news.
    news = [seen for seen in now.observations if seen.code != "zero-gradient"]
    resolutions = [each.bound.resolution for each in (before, now) if each.bound.resolution]
    details = replace(
        now,
        observations=list(dict.fromkeys([*news, *before.observations])),
        remarks=list(dict.fromkeys([*before.remarks, *now.remarks])),
        skipped={**before.skipped, **now.skipped},
        bound=now.bound._replace(resolution=max(resolutions, default=None)),
    )
    return rebuilt(latest, details, earlier)


def titled(report: Report, checked: list[Derivative]) -> Report:
    """Say that a report is on the last of the derivatives, unless that is the plain gradient."""
    details, last = details_of(report), checked[-1]
    name, remarks = details.layer, []
    if last.of == "rev":
        name = f"the backward of {name}"
        remarks.append(_SECOND_ORDER.format("backward", "the gradients"))
    elif last.of == "fwd":
        name = f"the JVP of {name}"
        remarks.append(_SECOND_ORDER.format("the JVP", "the tangents"))
    if last.mode == "fwd":
        name += " in forward mode"
        if any((each.mode, each.of) == ("rev", last.of) for each in checked):
            remarks.append("Reverse mode is right.")
        remarks.append(_FORWARD_MODE)
    return amended(report, layer=name, remarks=[*remarks, *details.remarks]) if remarks else report
