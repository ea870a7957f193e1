"""From the cases that failed to the distinct bugs behind them, each at its smallest.

One bug fails many cases, and one case may hold several bugs. So the failures are taken from the
smallest up, one symptom at a time, as in sequential covering. A failure that meets the conditions
of a known bug is explained. Any other is shrunk, keeping away from the known bugs, and then either
widens the conditions of one of them or becomes a new bug.

Whether two failures have one cause cannot be proved from outside. `Bug.accounts_for` and
`_distinct` are heuristics, which the planted bugs in tests/sweeps/ hold in place.
"""

from dataclasses import dataclass, field
from itertools import chain

from ..checks import Observation
from ..support.wording import listed
from .conditions import Condition, Evidence, conditions_of
from .shrink import Experiments
from .space import Axis, Point
from .trials import Symptom, Trials

_ATTEMPTS = 2  # a failure may shrink into another bug once; the next time, that one is avoided
_MANY_TRIES = 16  # elements: a bug that needs a shape and some values as a rule needs fewer


@dataclass
class Bug:
    """One fault in a layer: its symptom, the cases that show it, and their conditions."""

    trials: Trials
    symptom: Symptom
    evidence: Evidence
    conditions: list[Condition] = field(default_factory=list)
    other_ways: list["Bug"] = field(default_factory=list)  # to reach the same wrong code
    has_rare_exception: bool = False  # a rare draw showed it outside the conditions

    def __post_init__(self) -> None:
        self.learn([], [])

    @property
    def point(self) -> Point:
        """The smallest case that shows it."""
        return min(self.evidence.failing, key=self.trials.space.rank)

    @property
    def finding(self) -> Observation:
        return self.trials.run(self.point).symptoms[self.symptom]

    @property
    def axes(self) -> set[Axis]:
        """The axes that its conditions speak of."""
        return {axis for condition in self.conditions for axis in condition.axes}

    def explains(self, point: Point) -> bool:
        """Say whether a case meets all of its conditions."""
        return all(condition.holds(point) for condition in self.conditions)

    def learn(self, failing: list[Point], passing: list[Point]) -> None:
        """Add cases to the evidence, and work the conditions out again."""
        self.evidence.failing.extend(failing)
        self.evidence.passing.extend(passing)
        self.conditions = conditions_of(self.trials.space, *self.evidence[:2])

    def accounts_for(self, other: "Bug") -> bool:
        """Decide whether a failure of this symptom, outside the conditions, is this bug too.

        It is if it depends on the same axes, or on some of them and has the same finding code.
        """
        if other.depends_on_draw:
            # Its inputs may have had by chance what this one needs, if this needs any.
            space = self.trials.space
            on_options = (c for c in self.conditions if c.axes <= {*space.options})
            needs_values = space.values in self.axes or not self.evidence.always_fails
            return needs_values and all(condition.holds(other.point) for condition in on_options)
        is_alike = self.finding.code == other.finding.code
        return self.axes == other.axes or (is_alike and bool(self.axes & other.axes))

    @property
    def depends_on_draw(self) -> bool:
        """Whether the failure depends on the random inputs.

        It does if fewer than 3 of 12 draws show it, or if it comes and goes in a case of more than
        16 elements, each of which is another chance.
        """
        is_large = self.trials.space.elements(self.point) > _MANY_TRIES
        return not self.evidence.is_reproducible or (is_large and not self.evidence.always_fails)

    @property
    def only(self) -> list[str]:
        """All that it depends on, in words."""
        ways = [[each.words for each in bug.conditions] for bug in (self, *self.other_ways)]
        if not self.other_ways:
            return [f"only {words}" for words in ways[0]]
        return [f"only {', or else '.join(map(listed, ways))}"] if all(ways) else []


def bugs_behind(trials: Trials, failed: list[Point]) -> list[Bug]:
    """Give the distinct bugs behind the failed cases, the smallest first."""
    found: dict[Symptom, list[Bug]] = {}
    for point in sorted(failed, key=trials.space.rank):
        for symptom in trials.run(point).symptoms:
            _account_for(point, symptom, found.setdefault(symptom, []), trials)
    return _distinct(sorted(chain(*found.values()), key=lambda bug: trials.space.rank(bug.point)))


def _distinct(bugs: list[Bug]) -> list[Bug]:
    """Merge the bugs that are one fault in the code, keeping the first of each."""
    distinct: list[Bug] = []
    for bug in bugs:
        alike = [each for each in distinct if each.finding == bug.finding]
        if any(each.point == bug.point for each in alike):
            continue  # one finding, about several blobs
        # A rare branch is reached by larger inputs, and also by an option that moves its edge.
        rare = [
            each for each in alike if not (each.evidence.always_fails or bug.evidence.always_fails)
        ]
        if not rare:
            distinct.append(bug)
        elif rare[0].symptom == bug.symptom:
            rare[0].other_ways.append(bug)
    return distinct


def _account_for(point: Point, symptom: Symptom, known: list[Bug], trials: Trials) -> None:
    """Add to the `known` bugs, or widen one of them, until they explain a failure."""
    experiments = Experiments(trials, symptom, lambda at: any(bug.explains(at) for bug in known))
    for _ in range(_ATTEMPTS):
        if experiments.is_known(point):
            return
        new = Bug(trials, symptom, experiments.evidence(point))
        bug = next((old for old in known if old.accounts_for(new)), None)
        if bug and new.depends_on_draw:  # then the cases that passed beside it prove nothing
            bug.has_rare_exception = True
            return
        if bug:
            bug.learn(new.evidence.failing, new.evidence.passing)
        else:
            bug = new
            known.append(bug)
    if bug and not experiments.is_known(point):
        bug.learn([point], [])
