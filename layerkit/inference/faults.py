"""The kinds of failure that a reader wants told apart, and which is the worst in a report."""

from enum import IntEnum, auto

from ..checks import Observation, Report, details_of


class Fault(IntEnum):
    """The worst comes first."""

    GRADIENT = auto()  # any error in values
    CRASH = auto()
    BUFFERS = auto()
    RESIZE = auto()


_FAULTS = {
    **dict.fromkeys(("crash", "out-of-bounds", "data-race", "uninitialized-read"), Fault.CRASH),
    **dict.fromkeys(("accumulates-bottom-diff", "overwrites-param-diff"), Fault.BUFFERS),
    **dict.fromkeys(("modifies-input", "unwritten-top", "stateful-forward"), Fault.BUFFERS),
    **dict.fromkeys(("unsafe-in-place", "propagate-down"), Fault.BUFFERS),
    "stale-shape": Fault.RESIZE,
}


def errors_in(report: Report) -> list[Observation]:
    """List the errors, the worst first, without one that only sums up the others' devices."""
    errors = (each for each in details_of(report).observations if each.is_error)
    own = (each for each in errors if not each.kind.endswith(("-is-wrong", "-are-wrong")))
    return sorted(own, key=_fault)


def worst_fault(report: Report) -> Fault:
    """Give the worst kind in a failed report. Caffe's rule fails with no finding, on values."""
    return min(map(_fault, errors_in(report)), default=Fault.GRADIENT)


def wrong_blobs(report: Report) -> set[str]:
    """Name the blobs with an error in their values. An error about none adds an empty name."""
    errors = (each for each in errors_in(report) if _fault(each) is Fault.GRADIENT)
    return {name for each in errors for name in each.blobs or [""]}


def has_only_wrong_parameters(report: Report) -> bool:
    """Whether all wrong values are in parameters' diffs, as they may be on purpose."""
    wrong = wrong_blobs(report)
    return bool(wrong) and all(name.startswith("param") for name in wrong)


def has_right_values(report: Report) -> bool:
    """Whether the gradients were judged and are right, whatever other rule the layer breaks."""
    if report.verdict != "fail":
        return report.verdict == "pass"
    is_judged = details_of(report).bound.resolution is not None
    return is_judged and worst_fault(report) is not Fault.GRADIENT


def _fault(error: Observation) -> Fault:
    if any(each.kind == "just-resized" for each in error.after):
        return Fault.RESIZE
    return _FAULTS.get(error.code, Fault.GRADIENT)
