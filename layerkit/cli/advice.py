"""Saying which option to add: --skip for a bottom that holds labels, or --tops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ..checks import Case, Options, Report, amended, details_of, first_forward, looks_like_labels
from ..layer import Layer
from ..running.layer_call import failed_pass
from ..support.attempt import Refusal, attempt
from ..support.recorder import Crash
from ..support.wording import add_context, first_line
from .bottoms import Bottom

_MOST_TOPS = 16  # to try; a detector's target layer has up to about ten


@contextmanager
def on_tops(layer: Layer, arrays: list[Bottom], options: Options) -> Iterator[None]:
    """If the layer raises with the tops that it has, and runs with more, say how many."""

    def runs(tops: int | None) -> bool:
        case = Case.of(arrays, replace(options, tops=tops, skip=()))
        return not isinstance(attempt(first_forward, layer, case, True, caught=Crash), Refusal)

    try:
        yield
    except Exception as error:
        if failed_pass(error) in ("setup", "forward") and not runs(options.tops):
            if tops := next(filter(runs, range((options.tops or 1) + 1, _MOST_TOPS + 1)), None):
                raise ValueError(
                    f"the layer needs {tops} tops ({first_line(error)}). Add --tops {tops}"
                ) from None
        raise


def with_advice(
    run: Callable[[list[str]], Report], skip: list[str], arrays: list[Bottom]
) -> Report:
    """`run` runs the check with some blobs skipped."""
    floats = {
        f"bottom[{i}]": item
        for i, item in enumerate(arrays)
        if f"bottom[{i}]" not in skip and (isinstance(item, tuple) or item.dtype.kind == "f")
    }
    whole = [
        name for name, x in floats.items() if isinstance(x, np.ndarray) and looks_like_labels(x)
    ]
    try:
        report = run(skip)
    except Exception as error:
        stage = failed_pass(error)
        if stage == "backward" and (refused := _refused(run, skip, list(floats))):
            raise ValueError(
                f"the layer refuses the gradient of {' and '.join(refused)} "
                f"({first_line(error)}). Add {_flags(refused)}"
            ) from None
        if stage == "forward" and any(isinstance(x, tuple) for x in arrays[1:]):
            add_context(
                error, "A plain shape is filled from a normal. For labels, write 8:labels=10."
            )
        raise

    details = details_of(report)
    doubted = details.tested.unwritten
    remarks = [
        f"{name} holds whole numbers. If they are labels, add {_flags([name])}"
        if name in whole
        else f"If {name} is a target that needs no gradient, add {_flags([name])}"
        for name in floats
        if name not in details.skipped
        and (name in whole or (name in doubted and name != "bottom[0]"))
    ]
    return amended(report, remarks=[*details.remarks, *remarks])


def _refused(run: Callable[[list[str]], Report], skip: list[str], names: list[str]) -> list[str]:
    """The fewest bottoms without which backward stops raising. Labels come last as a rule."""
    singles = [[name] for name in reversed(names)]
    for candidate in [*singles, *(names[-count:] for count in range(2, len(names) + 1))]:
        if not isinstance(attempt(run, [*skip, *candidate]), Refusal):
            return candidate
    return []


def _flags(names: list[str]) -> str:
    return " ".join(f"--skip '{name}'" for name in names)
