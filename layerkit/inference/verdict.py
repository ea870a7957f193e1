"""Checking the guesses that a search found, and asking whose fault a failure is.

A layer need not be right on inputs that it was never meant for, and few say which those are. So a
failure is checked again on narrower inputs. Where only the layer's author can tell whether the
first ones count, the verdict is inconclusive, and says what is known.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import (
    Case,
    Observation,
    Options,
    Report,
    amended,
    build_report,
    check_layer,
    details_of,
    lacks_backward,
)
from ..cuda import CompileError, DeviceUnavailableError
from ..support.attempt import Refusal, attempt
from ..support.wording import first_line, listed
from .guess import Checked, Fixed, Guess, NoInputs
from .repairs import RANGES, narrowed, runs_past_a_list
from .search import Search
from .target import Target
from .templates import templates
from .trials import Kind, Trial, Trials

Run = Callable[[Mapping[str, Any], Case], Report]  # the check, with these options added

_MOST_CHECKS = 5  # of different uses of one layer
_SLIGHT = 1e-5  # a relative error that a solver's tolerance leaves where it converges slowly
_ORDER = "fail", "pass", "inconclusive"  # which use's report is given


def infer(target: Target, options: Options, run: Run | None = None) -> Checked | NoInputs:
    """Find inputs for a layer, and check it on them.

    options: the user's keywords for the check, which are kept.
    run: the check, if it is not `check_layer`.

    Several uses of the layer may be checked, such as those in its fork's prototxts. The result is
    the first that fails, or else the first that passes. Its replay is the caller's to write, from
    its `arguments`. Both kinds of result can be pickled.
    """
    search = Search(Trials(target, options))
    judge = _Judge(
        search.trials, run or (lambda added, case: check_layer(target.make(added), case))
    )
    results: list[Checked] = []
    refused: tuple[Trial, Exception] | None = None
    for trial in search.guesses()[:_MOST_CHECKS]:
        outcome = attempt(judge.judged, trial)
        if not isinstance(outcome, Refusal):
            results.append(outcome)
        elif isinstance(outcome.error, (CompileError, DeviceUnavailableError)):
            raise outcome.error
        else:
            refused = refused or (trial, outcome.error)
        if results and (results[-1].report.verdict == "fail" or lacks_backward(results[-1].report)):
            break
    if results:
        return judge.summed_up(results)
    if refused:
        nearest = refused[0].guess.spelt(target.in_python)
        return search.no_inputs()._replace(nearest=nearest, objection=first_line(refused[1]))
    return judge.crash_on_everything() or search.no_inputs()


def infer_or_raise(target: Target, options: Options, run: Run, may_set: Collection[str]) -> Checked:
    """Do as `infer`, with no options but those in `may_set`. If it gives up, raise a ValueError.

    That names any other option without which the layer cannot run.
    """
    limited = target.with_only(may_set)
    result = infer(limited, options, run)
    if isinstance(result, Checked):
        return result
    found = Search(Trials(target, options)).guesses() if limited.options != target.options else []
    if found and (needed := [pair for pair in found[0].guess.options if pair[0] not in may_set]):
        example = Guess(options=tuple(needed)).spelt(target.in_python)
        raise ValueError(
            f"{target.name} needs {listed(name for name, _ in needed)}, as in {example} "
            f"({result.objection.rstrip('.')})"
        )
    way = "as a list of arrays or shapes" if target.in_python else "as in --bottom 2x3"
    raise ValueError(f"{result} Give its inputs, {way}")


class _Judge:
    def __init__(self, trials: Trials, run: Run) -> None:
        self._trials, self._target, self._run = trials, trials.target, run

    def judged(self, trial: Trial) -> Checked:
        """Check a usable guess, and put a failure through each rule in turn."""
        result = self._checked(trial.guess)
        if trial.kind is not Kind.NONE:
            result = _remarked(result, f"On the best inputs that were found, {trial.text}.")
        if result.report.verdict == "pass":
            return self._unless_other_sizes_fail(result)
        of_inputs = (
            self._of_fit,
            self._of_targets,
            self._of_broadcasting,
            self._of_constants,
            self._of_domain,
        )
        for rule in (*of_inputs, self._of_parameters):
            if result.report.verdict == "fail":
                result = rule(result, trial)
        return result

    def summed_up(self, results: list[Checked]) -> Checked:
        """Give the result that counts, and say what was chosen and what else was checked."""
        main = min(results, key=lambda each: _ORDER.index(each.report.verdict))
        remarks = [f"Inputs were inferred: {self._spelt(main.guess)}."]
        for each in results:
            if each is not main:
                how = "passes" if each.report.verdict == "pass" else "is inconclusive"
                remarks.append(f"With {self._spelt(each.guess)} it {how}.")
        own = details_of(main.report).remarks
        return main._replace(report=amended(main.report, remarks=[*remarks, *own]))

    def crash_on_everything(self) -> Checked | None:
        """Blame a layer of one bottom that crashes at one line, whatever it is given."""
        first, *others = self._trials.done.values()
        ran = [x for x in others if x.kind is not Kind.REFUSED and len(x.guess.bottoms) == 1]
        is_alike = all((each.kind, each.place) == (Kind.CRASHED, first.place) for each in ran)
        takes_one = self._target.bottom_counts == range(1, 2) or not runs_past_a_list(first)
        if first.kind is Kind.CRASHED and len(first.guess.bottoms) == 1 and is_alike and takes_one:
            said = f"It crashes there on all {len(ran) + 1} inputs that it accepted."
            return self.summed_up([_remarked(self._checked(first.guess), said)])
        return None

    def _of_fit(self, failed: Checked, trial: Trial) -> Checked:
        """A later bottom that is read only in part may not fit the others, and is then no test."""
        name = f"bottom[{trial.bottom}]"
        if trial.kind is not Kind.UNREAD or not trial.bottom or name not in _blamed(failed.report):
            return failed
        return _undecided(
            failed,
            f"It fails on {self._spelt(failed.guess)}, but those may not be inputs that it is "
            f"meant for, since it reads only a part of {name}. Give its inputs.",
        )

    def _of_targets(self, failed: Checked, trial: Trial) -> Checked:
        """A later bottom that gets no gradient may be a target. It takes a name to be sure."""
        blamed = _blamed(failed.report)
        silent = [i for i in trial.silent if i and f"bottom[{i}]" in blamed]
        if not silent:
            return failed
        names = [f"bottom[{i}]" for i in silent]
        without = self._checked(failed.guess.skipping(*names))
        if all(map(self._target.is_called_constant, silent)) or without.report.verdict == "fail":
            return _remarked(without, f"Backward gives no gradient for {listed(names)}.")
        advice = (
            f"Backward gives no gradient for {listed(names)}, and is right otherwise. For a target "
            f"that needs none, add {self._spelt(Guess(skip=tuple(names)))}."
        )
        if without.report.verdict != "pass":
            return failed
        return _undecided(failed, advice) if trial.is_loss else _remarked(failed, advice)

    def _of_broadcasting(self, failed: Checked, _: Trial) -> Checked:
        """A forward that broadcasts takes bottoms of one shape, though it may be meant for none."""
        guess = failed.guess
        is_alike = len(guess.bottoms) > 1 and len(set(guess.bottoms)) == 1
        if not is_alike or "bottom[0]" in _blamed(failed.report) or not failed.report.mismatches:
            return failed
        for bottoms in templates(len(guess.bottoms)):
            other = replace(guess, bottoms=bottoms)
            is_broadcast = len(set(bottoms)) > 1 and all(each.is_plain for each in bottoms)
            if is_broadcast and self._trials(other).kind is Kind.NONE and self._passed(other):
                return _undecided(
                    failed,
                    f"It is right on {self._spelt(other)}, and wrong on {self._spelt(guess)}. Give "
                    "inputs of the shapes that it is meant for.",
                )
        return failed

    def _of_constants(self, failed: Checked, trial: Trial) -> Checked:
        """Targets, weights and indices often have rules of their own, which nothing declares."""
        for guess, words in self._stricter(failed, trial):
            stricter = self._tried(guess)
            if stricter is None or stricter.report.mismatches:
                continue
            said = f"Its gradient is right {words}, and wrong on {self._spelt(failed.guess)}."
            if stricter.report.verdict == "pass":
                return _undecided(failed, f"{said} Give inputs of the kind that it is meant for.")
            if stricter.report.verdict == "fail" and details_of(stricter.report).bound.resolution:
                return _remarked(stricter._replace(guess=failed.guess), said)  # its other faults
        return failed

    def _stricter(self, failed: Checked, trial: Trial) -> Iterator[tuple[Guess, str]]:
        guess, mismatches = failed.guess, failed.report.mismatches
        if not mismatches:
            return
        numbers = range(len(guess.bottoms))
        constant = [i for i in numbers if i in trial.constant or f"bottom[{i}]" in guess.skip]
        floats = [i for i in numbers if not guess.bottoms[i].is_integer]
        choices: list[tuple[list[int], dict[str, Any]]] = [
            (constant, {"bounds": RANGES[1]}),
            (constant, {"kind": "probabilities"}),
            (constant, {"classes": 2}),
        ]
        for chosen, values in choices:
            has_rows = all(len(guess.bottoms[i].dims) > 1 for i in chosen)
            if chosen and (has_rows or "kind" not in values):
                stricter = narrowed(guess, chosen, **values)
                yield stricter, f"on {self._spelt(stricter)}"
        # Where each element says where it goes, as in unpooling, one may overwrite another.
        for i in numbers:
            dims = guess.bottoms[i].shape({})
            is_one_each = i not in floats and floats and dims == guess.bottoms[floats[0]].dims
            if is_one_each and _is_flat_where_wrong(failed.report):
                places = np.resize(np.arange(np.prod(dims[2:] or dims[-1:])), dims)
                distinct = guess.with_bottom(i, Fixed(dims, classes=places.size, values=places))
                yield distinct, f"if no index in bottom[{i}] repeats"

    def _of_domain(self, failed: Checked, _: Trial) -> Checked:
        """Check again in narrower ranges. Forward's domain ends where its slope has no bound."""
        guess = failed.guess
        floats = [i for i, each in enumerate(guess.bottoms) if each.is_plain]
        if not (floats and failed.report.mismatches):
            return failed
        passed = self._passed(narrowed(guess, floats, bounds=RANGES[1]))
        if passed:
            passed = self._passed(narrowed(guess, floats, bounds=RANGES[0])) or passed
            is_domain = self._trials.is_steep(passed.guess)
        elif all(len(guess.bottoms[i].dims) > 1 for i in floats):
            passed = self._passed(narrowed(guess, floats, kind="probabilities"))
            is_domain = True
        if not passed:
            return failed
        said = f"It is right on {self._spelt(passed.guess)}, and wrong outside"
        errors = (
            abs(x.computed - x.estimated) / abs(x.estimated or 1) for x in failed.report.mismatches
        )
        if not is_domain and all(error < _SLIGHT for error in errors):
            return _undecided(failed, f"{said}, but only slightly, as if forward iterates.")
        if not is_domain:
            return _remarked(failed, f"{said}.")
        said += f", as on {self._spelt(guess)}"
        if _is_flat_where_wrong(failed.report):
            return _remarked(passed, f"{said}, where only a clamp keeps forward finite.")
        return _undecided(failed, f"{said}. Give inputs of the range that it is meant for.")

    def _of_parameters(self, failed: Checked, _: Trial) -> Checked:
        """A parameter may be a constant, or have an update rule of its own in its diff."""
        details = details_of(failed.report)
        wrong = sorted(_blamed(failed.report))
        if not (wrong and all(name.startswith("param") for name in wrong)):
            return failed
        without = self._passed(failed.guess.skipping(*wrong))
        if not without:
            return failed
        frozen = {name for example in self._target.examples for name in example.frozen}
        if set(wrong) <= frozen & set(details.tested.unwritten):
            said = (
                f"Backward gives no gradient for {listed(wrong)}, whose lr_mult is 0 in its nets."
            )
            return _remarked(without, said)
        right = [blob.name for blob in details_of(without.report).tested.inputs]
        return _remarked(
            failed,
            f"Only a parameter is at fault: the gradient of {listed(right)} is right. If the diff "
            f"of {listed(wrong)} is an update rule of its own, or is not learnt, add "
            f"{self._spelt(Guess(skip=tuple(wrong)))}.",
        )

    def _unless_other_sizes_fail(self, passed: Checked) -> Checked:
        """A crash or an unread end that other sizes avoid is a bug, or a missing CHECK."""

        def but_for_sizes(guess: Guess) -> tuple[object, ...] | None:
            is_alike = len(set(guess.bottoms)) == 1 and guess.bottoms[0].is_plain
            return (len(guess.bottoms), guess.options, guess.tops) if is_alike else None

        for trial in self._trials.done.values():
            same = but_for_sizes(trial.guess)
            is_suspect = trial.kind in (Kind.CRASHED, Kind.UNREAD) and trial.guess != passed.guess
            if is_suspect and same and same == but_for_sizes(passed.guess):
                other = attempt(self._checked, trial.guess)
                if isinstance(other, Checked) and other.report.verdict == "fail":
                    said = (
                        f"It passes on {self._spelt(passed.guess)}. It fails on "
                        f"{self._spelt(trial.guess)}, which it does not refuse: "
                        f"{trial.text.rstrip('.')}. Give inputs of the sizes that it is meant for."
                    )
                    return _undecided(other, said)
                break
        return passed

    def _checked(self, guess: Guess) -> Checked:
        return Checked(self._run(dict(guess.options), guess.case(self._trials.options)), guess)

    def _tried(self, guess: Guess) -> Checked | None:
        """Give the result on other inputs, if the layer takes them and they give it work."""
        if self._trials(guess).kind <= Kind.FLAT:
            return None
        result = attempt(self._checked, guess)
        return result if isinstance(result, Checked) else None

    def _passed(self, guess: Guess) -> Checked | None:
        result = self._tried(guess)
        return result if result and result.report.verdict == "pass" else None

    def _spelt(self, guess: Guess) -> str:
        return guess.spelt(self._target.in_python)


def _blamed(report: Report) -> set[str]:
    """Name the blobs that the errors are about. An error about none adds an empty name."""
    errors = [each for each in details_of(report).observations if each.is_error]
    return {name for each in errors for name in each.blobs or [""]}


def _is_flat_where_wrong(report: Report) -> bool:
    return all(each.estimated == 0 and np.isfinite(each.computed) for each in report.mismatches)


def _remarked(result: Checked, remark: str) -> Checked:
    remarks = [*details_of(result.report).remarks, remark]
    return result._replace(report=amended(result.report, remarks=remarks))


def _undecided(failed: Checked, doubt: str) -> Checked:
    """Turn a failure into a doubt. Its inputs stay, so that a replay shows what went wrong."""
    report = failed.report
    details = details_of(report)
    kept = [each for each in details.observations if not each.is_error]
    details = replace(details, observations=kept, doubts=[Observation.saying(doubt)])
    calls = report.forward_calls, report.backward_calls
    return failed._replace(report=build_report(details, [calls]))
