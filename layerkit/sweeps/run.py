"""A sweep from start to end: plan the cases, run them, shrink the failures, and report."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from ..checks import Case, Details, Options, Report
from ..layer_rules import count_range
from ..support.options import Positive, checked
from ..support.prints import few_prints
from ..support.progress import progress
from ..support.recorder import recording
from ..support.wording import counted, listed
from ..traits import traits_of
from .bottoms import Bottoms
from .bugs import bugs_behind
from .line_coverage import LineCoverage
from .making import Maker
from .plan import Plan
from .space import Point, Space
from .summary import Replay, Summary
from .trials import Trials, TrialStatus

_MOST_CASES = 1000  # unless `cases` says; only long lists of choices come near it


def run(
    make_layer: Any, bottoms: Bottoms, given: Mapping[str, Any], common: Options, replay: Replay
) -> Report:
    """Run a sweep, and build its report.

    `given` holds options, sizes, cases and seed, as does all that `replay` is asked to write.
    """
    most = _MOST_CASES if given["cases"] is None else checked("cases", Positive, given["cases"])
    for name in ("options", "sizes"):
        if not isinstance(given[name], Mapping):
            raise TypeError(f"{name} must be a dict of names and choices, not {given[name]!r}")
    maker = Maker(make_layer, given["options"], common.seed)
    space = Space(bottoms, given["sizes"], maker.options, common.seed)
    traits = traits_of(maker.example)
    least, most_bottoms = count_range(maker.example.num_bottoms)
    if not least <= len(bottoms) <= most_bottoms:
        raise traits.refusal(f"it cannot take {counted(len(bottoms), 'bottom')}")
    first = Case.of(space.arrays_at(space.smallest), common)
    trials, lines = Trials(maker, space, common), LineCoverage(maker.example)

    with progress() as status, few_prints(), recording() as recorder:
        plan = iter(Plan(trials, common.seed, has_gpu=first.devices != ["cpu"]))
        points: list[Point] = []
        for point in islice(plan, most):
            points.append(point)
            status.doing = f"Sweeping {traits.name}, case {len(points):,}"
            if trials.run(point).is_decided:
                lines.follow(*trials.subject(point))
        _raise_misuse(trials, points)
        failed = [point for point in points if trials.run(point).status is TrialStatus.FAILED]
        if failed:
            status.doing = f"Shrinking the failures of {traits.name}"
        bugs = bugs_behind(trials, failed)
        summary = Summary(trials, points, is_capped=next(plan, None) is not None)

    plain = Details(traits.name, f"{first.dtype}, {listed(first.devices)}", replay(given))
    plain = replace(plain, remarks=[*maker.remarks, *traits.remarks])
    return summary.report(plain, bugs, lines, replay, [each.counts for each in recorder.calls])


def _raise_misuse(trials: Trials, points: list[Point]) -> None:
    """If no check ran to its end, raise an error that the user's call is the cause of.

    Such is a wrong name in `skip`, or a backward that refuses to give a label's gradient.
    """
    ran = [trials.run(point) for point in points]
    if all(trial.report is None for trial in ran):
        for trial in ran:
            if trial.error and trial.is_misuse:
                raise trial.error


def python_call(make_layer: Any, bottom: Any, common: Options, given: Mapping[str, Any]) -> str:
    """Write the call of `lk.sweep` that runs the `given` cases again."""
    name = getattr(make_layer, "__name__", "")
    if name.isidentifier() and make_layer.__module__.startswith("layerkit.layers."):
        name = f"lk.layers.{name}"
    items = bottom if isinstance(bottom, (list, tuple)) else [bottom]
    parts = [
        name if name.replace(".", "").isidentifier() else "make_layer",
        repr(bottom) if all(isinstance(item, (str, tuple, int)) for item in items) else "bottom",
        *(f"{key}={given[key]!r}" for key in ("options", "sizes", "cases") if given.get(key)),
    ]
    return replace(common, seed=given["seed"]).replay("sweep", ", ".join(parts))
