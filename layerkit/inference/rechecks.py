"""What the rules of blame share: checking a layer again on another guess, and amending a result."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..checks import Case, Observation, Report, amended, build_report, details_of
from ..support.attempt import attempt
from .faults import has_right_values
from .guess import Checked, Guess
from .objections import Kind
from .trials import Trials

Run = Callable[[Mapping[str, Any], Case], Report]  # the check, with these options added


class Rechecker:
    """Checks guesses with `run`."""

    def __init__(self, trials: Trials, run: Run) -> None:
        self._trials, self._target, self._run = trials, trials.target, run

    def _checked(self, guess: Guess) -> Checked:
        return Checked(self._run(dict(guess.options), guess.case(self._trials.options)), guess)

    def _tried(self, guess: Guess) -> Checked | None:
        """Give the result on other inputs, if the layer takes them and they give it work."""
        if self._trials(guess).kind <= Kind.FLAT:
            return None
        result = attempt(self._checked, guess)
        return result if isinstance(result, Checked) else None

    def _right(self, guess: Guess) -> Checked | None:
        """Give that result only if its gradients are right."""
        result = self._tried(guess)
        return result if result and has_right_values(result.report) else None

    def _spelt(self, guess: Guess) -> str:
        return guess.spelt(self._target.in_python)


def remarked(result: Checked, remark: str) -> Checked:
    remarks = [*details_of(result.report).remarks, remark]
    return result._replace(report=amended(result.report, remarks=remarks))


def undecided(failed: Checked, doubt: str) -> Checked:
    """Turn a failure into a doubt. Its inputs stay, so that a replay shows what went wrong."""
    report = failed.report
    details = details_of(report)
    kept = [each for each in details.observations if not each.is_error]
    details = replace(details, observations=kept, doubts=[Observation.saying(doubt)])
    calls = report.forward_calls, report.backward_calls
    return failed._replace(report=build_report(details, [calls]))
