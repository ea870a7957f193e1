"""From the cases that failed to the distinct bugs behind them, each at its smallest."""

from dataclasses import dataclass, field

from ..checks.report.report import Finding
from .conditions import Condition, Evidence, conditions_of
from .shrink import Experiments
from .space import Axis, Point
from .trials import Symptom, Trials

_ATTEMPTS = 2  # a failure may shrink into another bug once; the next time, that one is avoided


@dataclass
class Bug:
    trials: Trials
    symptom: Symptom
    evidence: Evidence
    conditions: list[Condition] = field(default_factory=list)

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
        space = self.trials.space
        if not (other.evidence.is_reliable or other.point.at(space.values)):
            # Its plain inputs may have had by chance what this one needs.
            on_options = (c for c in self.conditions if c.axes <= {*space.options})
            return all(condition.holds(other.point) for condition in on_options)
        is_alike = self.finding.code == other.finding.code
        return self.axes == other.axes or (is_alike and bool(self.axes & other.axes))


def bugs_behind(trials: Trials, failed: list[Point]) -> list[Bug]:
    """The smallest comes first."""
    found: dict[Symptom, list[Bug]] = {}
    for point in sorted(failed, key=trials.space.rank):
        for symptom in trials.run(point).symptoms:
            _account_for(point, symptom, found.setdefault(symptom, []), trials)
    bugs = sorted(
        (bug for each in found.values() for bug in each), key=lambda b: trials.space.rank(b.point)
    )
    distinct: dict[tuple[Point, Finding], Bug] = {}
    for bug in bugs:
        distinct.setdefault((bug.point, bug.finding), bug)
    return list(distinct.values())


def _account_for(point: Point, symptom: Symptom, known: list[Bug], trials: Trials) -> None:
    """Add to the `known` bugs, or widen one of them, until they explain a failure."""
    experiments = Experiments(trials, symptom, lambda at: any(bug.explains(at) for bug in known))
    for _ in range(_ATTEMPTS):
        if experiments.is_known(point):
            return
        new = Bug(trials, symptom, experiments.evidence(point))
        if bug := next((old for old in known if old.is_behind(new)), None):
            bug.learn(*new.evidence[:2])
        else:
            known.append(bug := new)
    if bug and not experiments.is_known(point):
        bug.learn([point], [])
