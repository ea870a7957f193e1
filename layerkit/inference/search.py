"""The search: from templates, through repairs, to guesses that give the layer real work.

A *family* is one way to use the layer: a number of bottoms, and the options of one of its examples,
or none. Each family yields at most one guess. Its templates are tried in turn, and each is repaired
depth first for as long as the layer's objection changes. Blind repairs wait for a second round, so
that a template which fits wins over one that is forced to.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..checks import Options
from ..layer_rules import count_range
from ..running.layer_call import LABELS_ARE_FLOATS, indexes_by_floats
from ..support.wording import counted, listed
from .guess import Fixed, Guess, NoInputs
from .objections import Kind, Trial, runs_past_a_list
from .option_repairs import switches
from .repairs import narrowed, repairs
from .target import Target
from .templates import templates
from .trials import Trials

_BUDGET = 1500  # trials for one layer
_FOR_A_FAMILY = 300  # in each round, so that one family does not starve the others
_FOR_ANOTHER_USE = 60  # for a further family, once one has a guess
_FOR_A_START = 60
_COSTS = {Kind.ENDLESS: 300, Kind.CRASHED: 4}  # in trials, as these take longer
_SAME_OBJECTION = 3  # times that one is repaired on one path, as a loop meets it for each bottom
_ENOUGH_STARTS = 2  # to see that a family has too few bottoms
_MOST_EXAMPLES = 3
_MOST_SWITCHES = 8  # each costs a check
_FOR_A_SWITCH = 10  # trials, to set an option that it calls for
_MOST_ELEMENTS = 5000  # in a guess's bottoms
_CLOSE = 0.1, 0.9  # rows of a few such values are within the usual margin of 1 of each other
_WIDE = -8, 8  # past the 6 of ReLU6, and short of where a sigmoid's slope is lost in float32


class Search:
    """The search for one target's inputs. `trials` has the target and the user's keywords."""

    def __init__(self, trials: Trials) -> None:
        self.trials, self._target, self._spent = trials, trials.target, 0

    def guesses(self) -> list[Trial]:
        """Give the best usable trial of each family: those with no flaw, or else the least."""
        families = self._families()
        best: dict[int, Trial] = {}
        for is_blind in (False, True):
            for number, starts in enumerate(families):
                leading = max(best, key=lambda k: best[k].kind, default=number)
                budget = _FOR_A_FAMILY if number == leading else _FOR_ANOTHER_USE
                trial = self.best_of(starts, is_blind, budget)
                if trial and (number not in best or trial.kind > best[number].kind):
                    best[number] = trial
            if any(each.kind is Kind.NONE for each in best.values()):
                break
        least_flaw = max((each.kind for each in best.values()), default=None)
        found = {each.guess: each for _, each in sorted(best.items()) if each.kind == least_flaw}
        # A function's further arguments are as likely to be settings as inputs.
        has_one_use = least_flaw is not Kind.NONE or self._target.is_function
        return list(found.values())[: 1 if has_one_use else None]

    def switched(self, uses: Sequence[Trial]) -> Iterator[Trial]:
        """Yield the first use with one boolean or enum changed, wherever forward is then new.

        An option that leaves forward as it is can change the gradient only on purpose.
        """
        first, known = uses[0], {each.outputs for each in uses}
        found = 0
        for start in switches(first.guess, self._target):
            trials = self.walk(start, False, self._spent + _FOR_A_SWITCH)
            trial = next((each for each in trials if each.kind >= first.kind), None)
            if trial and trial.outputs not in known and found < _MOST_SWITCHES:
                known.add(trial.outputs)
                found += 1
                yield trial

    def rescaled(self, use: Trial) -> Iterator[Trial]:
        """Yield a use on other values, if a branch may lie where standard normal ones seldom do.

        Points that are close together wake a loss's hinge. Large values pass an activation's cap.
        """
        floats = [i for i, each in enumerate(use.guess.bottoms) if each.is_plain]
        is_approximate = bool(self.trials.options.rtol)  # which it may be only on usual values
        if floats and not is_approximate and (use.has_zeros if use.is_loss else use.keeps_shape):
            trial = self._trial(
                narrowed(use.guess, floats, bounds=_CLOSE if use.is_loss else _WIDE)
            )
            if trial.kind is Kind.NONE:
                yield trial

    def best_of(self, starts: Sequence[Guess], is_blind: bool, budget: int) -> Trial | None:
        """Give the first trial with no flaw, or else the usable one with the least, or None."""
        best, limit = None, min(self._spent + budget, _BUDGET)
        for number, start in enumerate(starts):
            if number == _ENOUGH_STARTS and not is_blind and self._lacks_a_bottom(starts[:number]):
                break
            for trial in self.walk(start, is_blind, min(self._spent + _FOR_A_START, limit)):
                if trial.is_usable and (best is None or trial.kind > best.kind):
                    best = self._without_needless_options(trial, start)
                    if best.kind is Kind.NONE:
                        return best
        return best

    def walk(self, start: Guess, is_blind: bool, limit: int = _BUDGET) -> Iterator[Trial]:
        """Try `start` and its repairs, depth first, until `limit` trials are spent in all."""
        seen: set[Guess] = set()
        repaired: set[tuple[str, str]] = set()
        places: Counter[str] = Counter()
        stack = [iter([start])]
        while stack and self._spent < limit:
            guess = next(stack[-1], None)
            if guess is None:
                stack.pop()
            elif guess not in seen and self._is_allowed(guess, start):
                seen.add(guess)
                trial = self._trial(guess)
                yield trial
                place = trial.place or re.sub(r"(?<!\[)\d+", "", trial.text)
                objection = place, trial.text
                if objection not in repaired and places[place] < _SAME_OBJECTION:
                    repaired.add(objection)
                    places[place] += 1
                    stack.append(repairs(trial._replace(guess=guess), self._target, is_blind))

    def no_inputs(self) -> NoInputs:
        """Say what was tried, and the objection to the guess that got furthest."""
        done = self.trials.done
        counts = sorted({len(guess.bottoms) for guess in done})
        noun = "bottom" if counts == [1] else "bottoms"
        tried = f"{counted(len(done), 'guess', 'guesses')}, with {listed(map(str, counts), 'or')}"
        furthest = max(done.values(), key=_progress)
        nearest = furthest.guess.spelt(self._target.in_python)
        objection = furthest.text
        if furthest.place not in objection:
            objection += f" (at {furthest.place})"
        is_usual = 2 * sum(each.text == furthest.text for each in done.values()) > len(done)
        has_floats = not self._target.is_function and indexes_by_floats(objection)
        advice = LABELS_ARE_FLOATS if has_floats else ""
        return NoInputs(self._target.name, f"{tried} {noun}", nearest, objection, is_usual, advice)

    def _families(self) -> list[list[Guess]]:
        """List each family's starts. Those of the examples come first, as they are real uses."""
        target, counts = self._target, self._target.bottom_counts
        least, most = count_range(target.num_bottoms)
        uses: dict[tuple[int, Guess], None] = {}
        for example in target.examples:
            tops = example.tops if example.tops > 1 and self.trials.options.tops is None else None
            count = len(example.bottoms) or counts[0]
            if least <= count <= most and len(uses) < _MOST_EXAMPLES and not example.shapes:
                uses[count, Guess(options=example.options, tops=tops)] = None
        uses |= dict.fromkeys((count, Guess(options=target.fixed_options)) for count in counts)
        tested = [example.shapes for example in target.examples if example.shapes]
        families = []
        for count, use in uses:
            starts = [replace(use, bottoms=bottoms) for bottoms in templates(count, tested)]
            if count > 1 and target.is_called_boxes(1):
                starts.sort(key=lambda each: each.bottoms[1].kind != "rois")
            families.append(starts)
        return families

    def _without_needless_options(self, trial: Trial, start: Guess) -> Trial:
        """A blind repair sets many options at once, and the layer may be meant for no such mix."""
        for option in trial.guess.options:
            if option not in start.options:
                plainer = self._trial(trial.guess.without_option(option[0]))
                trial = plainer if plainer.kind >= trial.kind else trial
        return trial

    def _lacks_a_bottom(self, starts: Sequence[Guess]) -> bool:
        """Whether these all ran past the end of a list at one line, whatever their tops."""
        bottoms = [start.bottoms for start in starts]
        trials = [trial for guess, trial in self.trials.done.items() if guess.bottoms in bottoms]
        return all(map(runs_past_a_list, trials)) and len({each.place for each in trials}) == 1

    def _is_allowed(self, guess: Guess, start: Guess) -> bool:
        """Whether a guess is small, can be drawn, and keeps to what was given and declared."""
        drawn = [each for each in guess.bottoms if not isinstance(each, Fixed)]
        pairs = zip(start.bottoms, guess.bottoms, strict=True)
        has_boxes = any(each.kind == "rois" for each in drawn)
        return (
            all(new == old for old, new in pairs if isinstance(old, Fixed))
            and (self.trials.options.tops is None or guess.tops is None)
            and (guess.tops or 0) <= count_range(self._target.num_tops)[1]
            and sum(math.prod(each.shape({})) for each in drawn) <= _MOST_ELEMENTS
            and (len(guess.bottoms[0].dims) == 4 if has_boxes else True)
        )

    def _trial(self, guess: Guess) -> Trial:
        is_new = guess not in self.trials.done
        trial = self.trials(guess)
        if is_new:
            self._spent += _COSTS.get(trial.kind, 1)
        return trial


def usable_guesses(target: Target, options: Options) -> list[Guess] | NoInputs:
    """Find inputs that give a layer work, without checking it on them."""
    search = Search(Trials(target, options))
    return [trial.guess for trial in search.guesses()] or search.no_inputs()


def _progress(trial: Trial) -> tuple[int, int]:
    """Rank a trial by how far it got: by its kind of objection, and then by its line of code."""
    line = trial.place.rpartition(":")[2]
    return max(trial.kind, Kind.CRASHED), int(line or 0)
