"""Whose fault a failure on inferred inputs is: the layer's, or theirs.

A layer need not be right on inputs that it was never meant for, and few say which those are. So a
failure is checked again on other inputs. Where only the layer's author can tell whether the first
ones count, the verdict is inconclusive, and says what is known. A rule is a method of `Judge`, from
a failure to the result that stands, and `judged` lists them.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import Report, details_of, sentence
from ..inputs.patterns import Pattern
from ..support.attempt import attempt
from ..support.wording import listed
from .faults import errors_in, has_only_wrong_parameters, has_right_values, wrong_blobs
from .guess import Checked, Fixed, Guess
from .objections import Kind, Trial, runs_past_a_list
from .rechecks import Rechecker, remarked, undecided
from .repairs import RANGES, narrowed
from .templates import templates

_SLIGHT = 1e-5  # a relative error that a solver's tolerance leaves where it converges slowly
_ASSUMES_FLOAT = re.compile(r"sizeof\s*\(\s*float\s*\)|\bfloat\s*\*\s*[)>]")  # or casts to it


class Judge(Rechecker):
    """Checks guesses, and puts each failure through the rules."""

    def judged(self, trial: Trial) -> Checked:
        """Check a usable guess, and give the result that stands."""
        result = self._checked(trial.guess)
        if trial.kind is not Kind.NONE:
            result = remarked(result, f"On the best inputs that were found, {trial.text}.")
        if result.report.verdict == "pass":
            return self._unless_other_sizes_fail(result)
        rules = (
            self._of_missing_tops,
            self._of_later_tops,
            self._of_options,
            self._of_fit,
            self._of_targets,
            self._of_shapes,
            self._of_constants,
            self._of_domain,
            self._of_parameters,
            self._of_doubles,
        )
        for rule in rules:
            if result.report.verdict == "fail":
                result = rule(result, trial)
        return result

    def crash_on_everything(self) -> Checked | None:
        """Blame a layer of one bottom that crashes at one line, whatever it is given."""
        first, *others = self._trials.done.values()
        ran = [x for x in others if x.kind is not Kind.REFUSED and len(x.guess.bottoms) == 1]
        is_alike = all((each.kind, each.place) == (Kind.CRASHED, first.place) for each in ran)
        takes_one = self._target.bottom_counts == range(1, 2) or not runs_past_a_list(first)
        if first.kind is Kind.CRASHED and len(first.guess.bottoms) == 1 and is_alike and takes_one:
            said = f"That happens on all {len(ran) + 1} inputs that it accepted."
            return remarked(self._checked(first.guess), said)
        return None

    def _of_missing_tops(self, failed: Checked, trial: Trial) -> Checked:
        """The search ran on one device, and another's code may write tops that are not there."""
        said = " ".join(map(sentence, errors_in(failed.report)))
        tops = self._target.highest_index("top") + 1
        is_open = self._trials.options.tops is None and tops > (failed.guess.tops or 1)
        if is_open and runs_past_a_list(trial._replace(text=said)):
            return self._tried(replace(failed.guess, tops=tops)) or failed
        return failed

    def _of_later_tops(self, failed: Checked, trial: Trial) -> Checked:
        """A top whose diff is never read may only report. In a loss it has no weight by default."""
        later = [each.name for each in details_of(failed.report).tested.outputs]
        unread = [name for name in later if self._target.ignores_diff_of(name)]
        if not (unread and wrong_blobs(failed.report)):
            return failed
        without = self._tried(failed.guess.skipping(*unread))
        said = f"Backward never reads the diff of {listed(unread)}"
        if without and trial.is_loss:
            return remarked(without, f"{said}, which was taken for a report and left out.")
        if without and has_right_values(without.report):
            flags = self._spelt(Guess(skip=tuple(unread)))
            return remarked(failed, f"{said}, and is right otherwise. For a report, add {flags}.")
        return failed

    def _of_options(self, failed: Checked, trial: Trial) -> Checked:
        """An option may switch a gradient off, freeze a parameter, or clip a gradient."""
        guess, wrong = failed.guess, wrong_blobs(failed.report)
        absent = wrong.intersection(details_of(failed.report).tested.unwritten)
        frozen = {name for name in absent if name.startswith("param")}
        for option in guess.options if wrong else ():
            plainer = guess.without_option(option[0])
            has_same_forward = self._trials(plainer).outputs == trial.outputs is not None
            other = self._tried(plainer) if has_same_forward or frozen else None
            mended = wrong - wrong_blobs(other.report) if other else set()
            if not (other and mended) or other.report.verdict == "inconclusive":
                continue
            flag, names = self._spelt(Guess(options=(option,))), sorted(mended)
            switches_off = f"{flag} switches off the gradient of {listed(names)}"
            if has_same_forward and mended <= absent:
                result, said = other, f"{switches_off}, and so was left out."
            elif mended <= frozen:
                result, said = self._checked(guess.skipping(*names)), f"{switches_off}."
            elif has_same_forward:
                said = f"Without {flag}, forward is the same and that gradient is right."
                return remarked(failed, f"{said} The option may change it on purpose.")
            else:
                continue
            return remarked(self._of_options(result, self._trials(result.guess)), said)
        return failed

    def _of_fit(self, failed: Checked, trial: Trial) -> Checked:
        """A later bottom that is read only in part may not fit the others, and is then no test."""
        name = f"bottom[{trial.bottom}]"
        if trial.kind is not Kind.UNREAD or not trial.bottom or name not in _blamed(failed.report):
            return failed
        return undecided(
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
            return remarked(without, f"Backward gives no gradient for {listed(names)}.")
        advice = (
            f"Backward gives no gradient for {listed(names)}, and is right otherwise. For a target "
            f"that needs none, add {self._spelt(Guess(skip=tuple(names)))}."
        )
        if without.report.verdict != "pass":
            return failed
        return undecided(failed, advice) if trial.is_loss else remarked(failed, advice)

    def _of_shapes(self, failed: Checked, _: Trial) -> Checked:
        """A forward that broadcasts takes shapes that it is not meant for.

        The suspects are bottoms of one shape, and those that a repair has made to fit.
        """
        guess, starts = failed.guess, templates(len(failed.guess.bottoms))
        is_alike = len(set(guess.bottoms)) == 1 and "bottom[0]" not in _blamed(failed.report)
        is_forced = _shapes(guess.bottoms) not in map(_shapes, starts)
        if len(guess.bottoms) < 2 or not (is_alike or is_forced) or not failed.report.mismatches:
            return failed
        for bottoms in starts:
            other = replace(guess, bottoms=bottoms)
            is_unlike = len(set(bottoms)) > 1 and all(each.is_plain for each in bottoms)
            if is_unlike and self._trials(other).kind is Kind.NONE and self._right(other):
                return undecided(
                    failed,
                    f"It is right on {self._spelt(other)}, and wrong on {self._spelt(guess)}. Give "
                    "inputs of the shapes that it is meant for.",
                )
        return failed

    def _of_constants(self, failed: Checked, trial: Trial) -> Checked:
        """Targets, weights and indices often have rules of their own, which nothing declares."""
        for guess, words in self._stricter(failed, trial):
            stricter = self._right(guess)
            if stricter is None:
                continue
            said = f"Its gradient is right {words}, and wrong on {self._spelt(failed.guess)}."
            if stricter.report.verdict == "pass":
                return undecided(failed, f"{said} Give inputs of the kind that it is meant for.")
            if any(isinstance(each, Fixed) for each in guess.bottoms):  # which no replay can spell
                stricter = stricter._replace(guess=failed.guess)
            return remarked(stricter, said)  # for its other faults
        return failed

    def _stricter(self, failed: Checked, trial: Trial) -> Iterator[tuple[Guess, str]]:
        guess, mismatches = failed.guess, failed.report.mismatches
        if not mismatches:
            return
        numbers = range(len(guess.bottoms))
        constant = [i for i in numbers if i in trial.constant or f"bottom[{i}]" in guess.skip]
        floats = [i for i in numbers if not guess.bottoms[i].is_integer]
        choices: list[dict[str, Any]] = [
            {"bounds": RANGES[1]},
            {"kind": "probabilities"},
            {"classes": 2},
        ]
        has_rows = all(len(guess.bottoms[i].dims) > 1 for i in constant)
        for values in choices:
            if constant and (has_rows or "kind" not in values):
                stricter = narrowed(guess, constant, **values)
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
        if not (floats and failed.report.mismatches and wrong_blobs(failed.report)):
            return failed
        right = self._right(narrowed(guess, floats, bounds=RANGES[1]))
        if right:
            right = self._right(narrowed(guess, floats, bounds=RANGES[0])) or right
            is_domain = self._trials.is_steep(right.guess)
        elif all(len(guess.bottoms[i].dims) > 1 for i in floats):
            right = self._right(narrowed(guess, floats, kind="probabilities"))
            is_domain = True
        if not right:
            return failed
        has_other_faults = right.report.verdict == "fail"
        subject = "Its gradient" if has_other_faults else "It"
        narrow, wide = self._spelt(right.guess), self._spelt(guess)
        said = f"{subject} is right on {narrow}, and wrong on {wide}"
        errors = (
            abs(x.computed - x.estimated) / abs(x.estimated or 1) for x in failed.report.mismatches
        )
        if is_domain:
            if _is_flat_where_wrong(failed.report):
                return remarked(right, f"{said}, where only a clamp keeps forward finite.")
            doubt = f"{said}. Give inputs of the range that it is meant for."
        elif all(error < _SLIGHT for error in errors):
            doubt = f"{said}, but only slightly, as if forward iterates."
        else:
            return remarked(failed, f"{said}.")
        return remarked(right, doubt) if has_other_faults else undecided(failed, doubt)

    def _of_parameters(self, failed: Checked, _: Trial) -> Checked:
        """A parameter may be a constant, or have an update rule of its own in its diff."""
        if not has_only_wrong_parameters(failed.report):
            return failed
        wrong = sorted(wrong_blobs(failed.report))
        without = self._right(failed.guess.skipping(*wrong))
        if not without:
            return failed
        frozen = {name for example in self._target.examples for name in example.frozen}
        if set(wrong) <= frozen.intersection(details_of(failed.report).tested.unwritten):
            said = f"Backward gives no gradient for {listed(wrong)}"
            return remarked(without, f"{said}, whose lr_mult is 0 in its nets.")
        right = [blob.name for blob in details_of(without.report).tested.inputs]
        return remarked(
            failed,
            f"Only a parameter is at fault: the gradient of {listed(right)} is right. If the diff "
            f"of {listed(wrong)} is an update rule of its own, or is not learnt, add "
            f"{self._spelt(Guess(skip=tuple(wrong)))}.",
        )

    def _of_doubles(self, failed: Checked, _: Trial) -> Checked:
        """C++ that takes Dtype for float has faults in float64 which no training will meet."""
        is_chosen = failed.guess.added_to(self._trials.options).dtype is not None
        if is_chosen or not _ASSUMES_FLOAT.search(self._target.origin.code):
            return failed
        single = self._right(replace(failed.guess, dtype="float32"))
        if not single:
            return failed
        left = {each.code for each in errors_in(single.report)}
        gone = sorted({each.code for each in errors_in(failed.report)} - left)
        if not gone:
            return failed
        said = "Its code takes Dtype for float."
        if left:  # the faults that a training meets matter more
            return remarked(single, f"{said} In float64 it also fails with {listed(gone)}.")
        return remarked(failed, f"{said} In float32, which Caffe trains in, it passes.")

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
                    return undecided(other, said)
                break
        return passed


def _shapes(bottoms: Sequence[Pattern]) -> list[object]:
    return [each.dims for each in bottoms]


def _blamed(report: Report) -> set[str]:
    """Name the blobs that any error is about."""
    return {name for each in errors_in(report) for name in each.blobs}


def _is_flat_where_wrong(report: Report) -> bool:
    return all(each.estimated == 0 and np.isfinite(each.computed) for each in report.mismatches)
