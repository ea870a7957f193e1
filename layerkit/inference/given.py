"""Inputs that the user gave: finding what they leave out, and naming what is wrong with them.

Nothing here runs unless the check has raised or crashed. A cause is named only if the layer runs
once it is mended, and the user's bottoms are never changed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..checks import Case, Options, Report, amended, details_of, looks_like_labels
from ..inputs.patterns import Pattern
from ..running.layer_call import failed_pass
from ..support.attempt import Refusal, attempt
from ..support.wording import add_context, first_line, listed
from .guess import Checked, Fixed, Guess
from .objections import OVERRUNS, Kind, Trial, runs_past_a_list
from .option_repairs import named_options
from .rechecks import Run
from .search import Search
from .target import Target
from .templates import templates
from .trials import Trials

_MOST_TRIALS = 60  # for each cause
_MOST_ELEMENTS = 1 << 20  # in the bottoms; on more, the trials would take longer than a check
_MORE_BOTTOMS = 3


def check_given(target: Callable[[], Target], case: Case, run: Run) -> Checked:
    """Run a check on the user's bottoms. If they are what is wrong, raise a ValueError to say so.

    On the command line, the tops and the options that the layer asks for are found. In Python the
    layer's own exception is kept, and the cause is added to it. `target` is called only then,
    so that a small check stays quick.
    """
    given = Guess(tuple(_fixed(case, i) for i in range(len(case.arrays))))
    outcome = attempt(run, {}, case)
    is_small = sum(array.size for array in case.arrays) <= _MOST_ELEMENTS
    if is_small and (isinstance(outcome, Refusal) or _has_crashed(outcome)):
        diagnosis = _Diagnosis(target(), replace(case.options, dtype=case.dtype), given)
        found = None if diagnosis.in_python else diagnosis.asked_for()
        if found:
            report = run(dict(found.options), found.case(diagnosis.options))
            remarks = [f"Inferred: {found.spelt(False)}.", *details_of(report).remarks]
            return Checked(amended(report, remarks=remarks), found)
        cause = diagnosis.cause()
        if cause and isinstance(outcome, Refusal) and diagnosis.in_python:
            add_context(outcome.error, f"{cause[0].upper()}{cause[1:]}.")
        elif cause:
            raise ValueError(f"{cause} ({diagnosis.first.text.rstrip('.')})") from None
    if isinstance(outcome, Refusal):
        raise outcome.error
    return Checked(outcome, given)


def _fixed(case: Case, i: int) -> Fixed:
    values = case.arrays[i]
    if i in case.integers:
        return Fixed(values.shape, classes=1, values=values.astype(case.integers[i]))
    return Fixed(values.shape, values=values)


def _has_crashed(report: Report) -> bool:
    crashes = (each for each in report.findings if each.code in OVERRUNS)
    return any("endless loop" not in each.message for each in crashes)


class _Diagnosis:
    def __init__(self, target: Target, options: Options, given: Guess) -> None:
        self._target, self.options, self._given = target, options, given
        self._search = Search(Trials(target, options))
        self.in_python = target.in_python
        self.first = self._search.trials(given)

    def asked_for(self) -> Guess | None:
        """Find the tops and options that the layer's objections point to."""
        if self.first.kind > Kind.CRASHED:
            return None
        runs = (each for each in self._walk(self._given) if each.is_usable)
        return next(
            (each.guess for each in runs if not (each.guess.skip or each.guess.in_place)), None
        )

    def cause(self) -> str:
        """Say what to change, or nothing if the inputs are not at fault."""
        if self.first.kind is Kind.BACKWARD:
            return self._refused_gradient()
        if self.first.kind > Kind.MISSHAPEN:
            return ""
        return self._tops() or self._bottom() or self._labels() or self._option()

    def _walk(self, start: Guess, is_blind: bool = False) -> Iterator[Trial]:
        return islice(self._search.walk(start, is_blind), _MOST_TRIALS)

    def _refused_gradient(self) -> str:
        for trial in self._walk(self._given):
            if trial.guess.skip and trial.kind > Kind.BACKWARD and not trial.guess.options:
                names = listed(trial.guess.skip)
                return f"the layer refuses the gradient of {names}. Add {self._spelt(trial.guess)}"
        return ""

    def _tops(self) -> str:
        search = Search(Trials(self._target.with_only(()), replace(self.options, tops=None)))
        for trial in islice(search.walk(self._given, False), _MOST_TRIALS):
            if trial.guess.tops and trial.kind >= Kind.BACKWARD:
                more = Guess(tops=trial.guess.tops)
                return f"the layer needs {more.tops} tops. Add {self._spelt(more)}"
        return ""

    def _bottom(self) -> str:
        given = self._given.bottoms
        if not runs_past_a_list(self.first):
            return ""
        for count in range(len(given) + 1, len(given) + _MORE_BOTTOMS + 1):
            starts = [Guess((*given, *each)) for each in _companions(given, count)]
            trial = self._search.best_of(starts, False, _MOST_TRIALS)
            if trial and trial.kind is not Kind.IDLE:
                more = trial.guess.bottoms[len(given) :]
                names = listed(f"bottom[{i}]" for i in range(len(given), count))
                another = "bottom" if self._target.in_python else "-b"
                example = self._spelt(Guess(more))
                return f"the layer reads {names}; give another {another}, as in {example}"
        return ""

    def _labels(self) -> str:
        given = self._given
        for i, bottom in reversed(list(enumerate(given.bottoms))):
            assert isinstance(bottom, Fixed) and bottom.values is not None
            if (bottom.values == np.round(bottom.values)).all():
                continue  # they are labels, and a crash on them is the layer's
            channels = given.bottoms[0].shape({})[1:2] if i else ()
            for classes in (size for size in (*channels, 2) if size > 1):
                labels = Pattern(bottom.dims, classes=classes)
                if self._search.trials(given.with_bottom(i, labels)).kind >= Kind.UNREAD:
                    spelt = f'"{labels}"' if self._target.in_python else f"-b {labels}"
                    return f"bottom[{i}] is an index, and was given floats. Give it as {spelt}"
        return ""

    def _option(self) -> str:
        named = named_options(self.first, self._target)
        if named and not self._target.in_python:
            return ""  # the layer has said so itself
        defaults = {each.name: each.default for each in self._target.options}
        runs = [each.guess for each in self._walk(self._given, True) if each.is_usable]
        unset = [each for each in runs if not any(defaults[name] for name, _ in each.options)]
        options = min((each.options for each in unset), key=len, default=())
        if not options:
            return ""
        names, example = listed(name for name, _ in options), self._spelt(Guess(options=options))
        state = "was not given, and is" if len(options) == 1 else "were not given, and are"
        value = "empty" if isinstance(options[0][1], (str, tuple)) else "0"
        return f"{names} {state} {value}; add {example}, or another value"

    def _spelt(self, guess: Guess) -> str:
        return guess.spelt(self._target.in_python)


def _companions(given: Sequence[Pattern], count: int) -> Iterator[tuple[Pattern, ...]]:
    """Yield the further bottoms of each template, with its first bottom's sizes made the user's."""
    first = given[0].dims if given else ()
    for template in templates(count):
        if not given or len(template[0].dims) == len(first):
            sizes: dict[Any, Any] = dict(zip(template[0].dims, first, strict=False))
            yield tuple(
                each
                if each.kind
                else Pattern(
                    tuple(sizes.get(size, size) for size in each.dims),
                    classes=sizes.get(each.classes, each.classes),
                )
                for each in template[len(given) :]
            )


def with_skip_advice(run: Callable[[list[str]], Report], skip: list[str], bottoms: int) -> Report:
    """Run a sweep with some blobs skipped. If backward refuses a gradient, say which to add."""
    try:
        return run(skip)
    except Exception as error:
        names = [f"bottom[{i}]" for i in range(bottoms) if f"bottom[{i}]" not in skip]
        singles = [[name] for name in reversed(names)]
        choices = [*singles, *(names[-count:] for count in range(2, len(names) + 1))]
        for more in choices if failed_pass(error) == "backward" else ():
            if not isinstance(attempt(run, [*skip, *more]), Refusal):
                flags = Guess(skip=tuple(more)).spelt(False)
                raise ValueError(
                    f"the layer refuses the gradient of {listed(more)}. Add {flags} "
                    f"({first_line(error)})"
                ) from None
        raise


def remarks_on_given(report: Report, arrays: Sequence[Any]) -> Report:
    """Say which --skip to add for a float bottom that looks like labels, or like a target."""
    details = details_of(report)
    remarks = list(details.remarks)
    for i, array in enumerate(arrays):
        name = f"bottom[{i}]"
        if name in details.skipped:
            continue
        flag = Guess(skip=(name,)).spelt(False)
        if isinstance(array, np.ndarray) and array.dtype.kind == "f" and looks_like_labels(array):
            remarks.append(f"{name} holds whole numbers. If they are labels, add {flag}")
        elif i and name in details.tested.unwritten:
            remarks.append(f"If {name} is a target that needs no gradient, add {flag}")
    return amended(report, remarks=remarks)
