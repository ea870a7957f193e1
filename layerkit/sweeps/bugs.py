"""From the cases that failed to the distinct bugs behind them, each at its smallest."""

from dataclasses import dataclass, field
from itertools import chain

from ..checks import Finding
from ..support.wording import listed
from .conditions import Condition, Evidence, conditions_of
from .shrink import Experiments
from .space import Axis, Point
from .trials import Symptom, Trials

_ATTEMPTS = 2  # a failure may shrink into another bug once; the next time, that one is avoided
_MANY_TRIES = 16  # elements: a bug that needs a shape and some values as a rule needs fewer


@dataclass
class Bug:
    trials: Trials
    symptom: Symptom
    evidence: Evidence
    conditions: list[Condition] = field(default_factory=list)
    other_ways: list["Bug"] = field(default_factory=list)  # to reach the same wrong code
    also_by_luck: bool = False  # a rare draw showed it outside the conditions

    def __post_init__(self) -> None:
        self.learn([], [])

    @property
    def point(self) -> Point:
        return min(self.evidence.failing, key=self.trials.space.rank)

    @property
    def finding(self) -> Finding:
        return self.trials.run(self.point).symptoms[self.symptom]

    @property
    def axes(self) -> set[Axis]:
        return {axis for condition in self.conditions for axis in condition.axes}

    def explains(self, point: Point) -> bool:
        return all(condition.holds(point) for condition in self.conditions)

    def learn(self, failing: list[Point], passing: list[Point]) -> None:
        self.evidence.failing.extend(failing)
        self.evidence.passing.extend(passing)
        self.conditions = conditions_of(self.trials.space, *self.evidence[:2])

    def is_behind(self, other: "Bug") -> bool:
        """Decide whether a failure of this symptom, outside the conditions, is this bug too."""
        if other.takes_luck:
            # Its inputs may have had by chance what this one needs, if this needs any.
            space = self.trials.space
            on_options = (c for c in self.conditions if c.axes <= {*space.options})
            needs_values = space.values in self.axes or not self.evidence.is_sure
            return needs_values and all(condition.holds(other.point) for condition in on_options)
        is_alike = self.finding.code == other.finding.code
        return self.axes == other.axes or (is_alike and bool(self.axes & other.axes))

    @property
    def takes_luck(self) -> bool:
        """Few draws show it, or only some and in many elements, each of which is another try."""
        is_large = self.trials.space.elements(self.point) > _MANY_TRIES
        return not self.evidence.is_reliable or (is_large and not self.evidence.is_sure)

    @property
    def only(self) -> list[str]:
        """All that it depends on, in words."""
        ways = [[each.words for each in bug.conditions] for bug in (self, *self.other_ways)]
        if not self.other_ways:
            return [f"only {words}" for words in ways[0]]
        return [f"only {', or else '.join(map(listed, ways))}"] if all(ways) else []


def bugs_behind(trials: Trials, failed: list[Point]) -> list[Bug]:
    """The smallest comes first."""
    found: dict[Symptom, list[Bug]] = {}
    for point in sorted(failed, key=trials.space.rank):
        for symptom in trials.run(point).symptoms:
            _account_for(point, symptom, found.setdefault(symptom, []), trials)
    distinct: list[Bug] = []
    for bug in sorted(chain(*found.values()), key=lambda bug: trials.space.rank(bug.point)):
        alike = [each for each in distinct if each.finding == bug.finding]
        if any(each.point == bug.point for each in alike):
            continue  # one finding, about several blobs
        # A rare branch is reached by larger inputs, and also by an option that moves its edge.
        rare = [each for each in alike if not (each.evidence.is_sure or bug.evidence.is_sure)]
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
        bug = next((old for old in known if old.is_behind(new)), None)
        if bug and new.takes_luck:  # then the cases that passed beside it prove nothing
            bug.also_by_luck = True
            return
        if bug:
            bug.learn(new.evidence.failing, new.evidence.passing)
        else:
            known.append(bug := new)
    if bug and not experiments.is_known(point):
        bug.learn([point], [])
