"""`sweep`: `check` over a layer's shapes, options and ranges, with each failure at its smallest."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from numpy.typing import DTypeLike

from ..checks import Case, Details, Mode, Options, Report
from ..layer_rules import count_range
from ..support.options import Positive, checked
from ..support.prints import few_prints
from ..support.progress import progress
from ..support.recorder import recording
from ..support.wording import counted, listed
from ..traits import traits_of
from .bottoms import Bottoms
from .bugs import bugs_behind
from .line_coverage import Reach
from .making import Maker
from .plan import Plan
from .space import Point, Space
from .summary import Replay, Summary
from .trials import Status, Trials

_MOST_CASES = 1000  # unless `cases` says; only long lists of choices come near it


def sweep(
    make_layer: Any,
    bottom: Any,
    *,
    options: Mapping[str, Any] | None = None,
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    cases: int | None = None,
    params: Any = None,
    tops: int | None = None,
    skip: Collection[str] = (),
    dtype: DTypeLike | None = None,
    device: str | Sequence[str] | None = None,
    mode: Mode = "auto",
    loss_weight: float = 2.0,
    rtol: float | None = None,
    in_place: bool = False,
    seed: int = 1701,
    raise_exception: bool = True,
) -> Report:
    """Check a layer over its shapes, options and ranges, and shrink each bug to its smallest case.

    make_layer: `make_layer(**options)` gives a layer. A class will do, and so will a layer.
    bottom: a list of patterns such as "NxCx3", "NxC:0..1" or "N:labels=C", whose capital letters
        are the sizes that vary. A bottom may also be an array, or a `function(rng, sizes)`.
    options: each option's choices, the plainest first. A lone value fixes it. The booleans and
        enums of a built-in or C++ layer are swept unless they are fixed.
    sizes: a letter's only sizes, as in {"N": [1, 4]}.
    cases: the most to run, not counting those that shrink a failure.

    The other keywords, and what is raised, are `check`'s. The report's `case` is that of the
    smallest failure, and its `unreached` lists the lines of forward and backward that no case ran.
    """
    __tracebackhide__ = True
    common = Options(params, tops, skip, dtype, device, mode, loss_weight, rtol, in_place, seed)
    given = {"options": options or {}, "sizes": sizes or {}, "cases": cases, "seed": common.seed}
    replay = partial(_call, make_layer, bottom, common)
    return run(make_layer, Bottoms(bottom, dtype), given, common, replay)._conclude(raise_exception)


def run(
    make_layer: Any, bottoms: Bottoms, given: Mapping[str, Any], common: Options, replay: Replay
) -> Report:
    """`given` holds options, sizes, cases and seed, as does all that `replay` is asked to write."""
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
    trials, reach = Trials(maker, space, common), Reach(maker.example)

    with progress() as status, few_prints(), recording() as recorder:
        plan = iter(Plan(trials, common.seed, has_gpu=first.devices != ["cpu"]))
        points: list[Point] = []
        for point in islice(plan, most):
            points.append(point)
            status.doing = f"Sweeping {traits.name}, case {len(points):,}"
            if trials.run(point).is_decided:
                reach.follow(*trials.subject(point))
        _raise_what_no_case_escaped(trials, points)
        if failed := [point for point in points if trials.run(point).status is Status.FAILED]:
            status.doing = f"Shrinking the failures of {traits.name}"
        bugs = bugs_behind(trials, failed)
        summary = Summary(trials, points, is_capped=next(plan, None) is not None)

    plain = Details(traits.name, f"{first.dtype}, {listed(first.devices)}", replay(given))
    plain = replace(plain, remarks=[*maker.remarks, *traits.remarks])
    return summary.report(plain, bugs, reach, replay, [each.counts for each in recorder.calls])


def _raise_what_no_case_escaped(trials: Trials, points: list[Point]) -> None:
    """Such as a wrong name in `skip`, or a backward that refuses a label's gradient."""
    ran = [trials.run(point) for point in points]
    if not any(trial.report for trial in ran):
        for trial in ran:
            if trial.error and trial.is_misuse:
                raise trial.error


def _call(make_layer: Any, bottom: Any, common: Options, given: Mapping[str, Any]) -> str:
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
