"""Checking each use of a layer that the search has found, and giving the result that counts."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ..checks import Options, amended, check_layer, details_of, lacks_backward, sentence
from ..cuda import CompileError, DeviceUnavailableError
from ..support.attempt import Refusal, attempt
from ..support.wording import first_line, listed
from .blame import Judge
from .faults import Fault, errors_in, has_only_wrong_parameters, has_right_values, worst_fault
from .guess import Checked, Guess, NoInputs
from .objections import Kind, Trial
from .rechecks import Run
from .search import Search
from .target import Target
from .trials import Trials

_MOST_USES = 5  # to check of one layer, beside those with a switch or other values
_ORDER = "fail", "pass", "inconclusive"  # which use's report is given
_WORST = 0, Fault.GRADIENT, False  # a bottom's gradient is wrong, and no further use can tell more


def infer(target: Target, options: Options, run: Run | None = None) -> Checked | NoInputs:
    """Find inputs for a layer, and check it on them.

    options: the user's keywords for the check, which are kept.
    run: the check, if it is not `check_layer`.

    Several uses of the layer may be checked, such as those in its fork's prototxts. The result is
    the worst failure, or else the first pass. Its replay is the caller's to write, from its
    `arguments`. Both kinds of result can be pickled.
    """
    search = Search(Trials(target, options))
    judge = Judge(search.trials, run or (lambda added, case: check_layer(target.make(added), case)))
    results: list[Checked] = []
    refused: tuple[Trial, Exception] | None = None
    for trial in _uses(search, results):
        if results and results[0].guess.dtype:  # its code is wrong in the usual one
            trial = search.trials(replace(trial.guess, dtype=results[0].guess.dtype))
        outcome = attempt(judge.judged, trial)
        if not isinstance(outcome, Refusal):
            results.append(outcome)
            if _rank(outcome) == _WORST or lacks_backward(outcome.report):
                break
        elif isinstance(outcome.error, (CompileError, DeviceUnavailableError)):
            raise outcome.error
        else:
            refused = refused or (trial, outcome.error)
    if results:
        return _summed_up(results, search.trials)
    if refused:
        nearest = refused[0].guess.spelt(target.in_python)
        return search.no_inputs()._replace(nearest=nearest, objection=first_line(refused[1]))
    crash = judge.crash_on_everything()
    return _summed_up([crash], search.trials) if crash else search.no_inputs()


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
    if result.is_usual or result.advice:
        raise ValueError(f"{result} If its code is right, give its inputs, {way}")
    raise ValueError(f"{result} Give its inputs, {way}")


def _uses(search: Search, results: list[Checked]) -> Iterator[Trial]:
    """Yield the uses to check. The caller adds each one's result to `results`."""
    uses = search.guesses()[:_MOST_USES]
    yield from uses
    if uses:
        yield from search.switched(uses)
    if results and has_right_values(results[0].report):
        yield from search.rescaled(search.trials(results[0].guess))


def _rank(result: Checked) -> tuple[int, Fault, bool]:
    """Rank a result, the worst first."""
    report = result.report
    return _ORDER.index(report.verdict), worst_fault(report), has_only_wrong_parameters(report)


def _needed_switches(guess: Guess, trials: Trials) -> Iterator[str]:
    """Name each boolean and enum that had to be set, since its default should work too."""
    switches = {each.name for each in trials.target.options if each.choices}
    for option in guess.options:
        if option[0] in switches:
            plainer = trials(guess.without_option(option[0]))
            if plainer.kind <= Kind.BACKWARD:
                flag = Guess(options=(option,)).spelt(trials.target.in_python)
                yield f"Without {flag} it does not run: {plainer.text.rstrip('.')}."


def _summed_up(results: list[Checked], trials: Trials) -> Checked:
    """Give the result that counts, and say what was chosen and what came of the other uses."""
    main, in_python = min(results, key=_rank), trials.target.in_python
    remarks = [f"Inputs were inferred: {main.guess.spelt(in_python)}."]
    remarks += _needed_switches(main.guess, trials)
    told = {error.code for error in errors_in(main.report)}
    for report, guess in {each.guess: each for each in results}.values():
        if guess == main.guess:
            continue
        start = f"With {guess.spelt(in_python)} it"
        if report.verdict == "pass":
            remarks.append(f"{start} passes.")
        elif report.verdict == "inconclusive":
            doubts = map(sentence, details_of(report).doubts[:1])
            remarks.append(" ".join([f"{start} is inconclusive.", *doubts]))
        elif new := [error for error in errors_in(report) if error.code not in told]:
            told.add(new[0].code)
            remarks.append(f"{start} also fails, with {new[0].code}: {sentence(new[0])}")
    own = details_of(main.report).remarks
    return main._replace(report=amended(main.report, remarks=[*remarks, *own]))
