"""What a report holds, as plain data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..flat import FlatLayout
from ..observation import Observation
from ..sentences.findings import Severity
from ..wording import sentence
from .evidence import Evidence

if TYPE_CHECKING:
    from .report import Report


class Mismatch(NamedTuple):
    """One wrong entry of the Jacobian, in Caffe's terms.

    top_id, top_data_id: the output: a top, and a flat index in it. -1 is the sum of squares.
    blob_id, feat_id: the input, and a flat index in it. The parameters are counted first, and
        then the bottoms that are checked.
    computed, estimated: what backward gave, and what finite differences gave.
    objective_plus, objective_minus: by Caffe's rule, the objective at the two ends of the step.

    From `compare`, it is a top's value, with a blob_id of -1, or a gradient, with a top_id of -1.
    """

    top_id: int
    top_data_id: int
    blob_id: int
    feat_id: int
    computed: float
    estimated: float
    objective_plus: float
    objective_minus: float


def badness(mismatch: Mismatch) -> float:
    """Give the size of the error, by which mismatches are ranked. NaN is the worst."""
    error = abs(mismatch.computed - mismatch.estimated)
    return math.inf if math.isnan(error) else error


@dataclass(frozen=True)
class Finding:
    """One cause, or one thing worth knowing, in plain words.

    code: its kind, such as "wrong-scale". Codes stay the same from release to release.
    severity: "error", which fails the check, "warning" or "note".
    blob: the first blob that it is about, such as "bottom[0]", or None.
    message: what is wrong, where, and how to mend it.
    """

    code: str
    severity: Severity
    blob: str | None
    message: str


def finding_of(seen: Observation) -> Finding:
    return Finding(seen.code, seen.severity, seen.blob, sentence(seen))


@dataclass(frozen=True)
class Tested:
    """The blobs and entries that a report counts, lists and draws.

    A net has those of its first faulty layer, and a sweep those of its smallest failure.
    """

    inputs: FlatLayout = field(default_factory=FlatLayout)
    outputs: FlatLayout = field(default_factory=FlatLayout)
    entries: int = 0  # 0 when they were not visited one by one
    evidence: Evidence | None = None
    unwritten: Sequence[str] = ()  # blobs that backward gave no gradient at all
    is_comparison: bool = False  # the entries are two layers' values, and no Jacobian's
    loss_weight: float | None = None  # the top diff of the entries, unless the method names it
    weight_name: str = "loss_weight"  # what the layer's author calls that

    @property
    def columns(self) -> tuple[str, str]:
        """What the two values of an entry are called."""
        return ("layer", "reference") if self.is_comparison else ("computed", "estimated")

    def names(self, mismatch: Mismatch) -> tuple[str, str]:
        """Name the output and the input of an entry, with n-d indices."""
        tops = [blob for blob in self.outputs if blob.id == mismatch.top_id]
        blobs = [blob for blob in self.inputs if blob.id == mismatch.blob_id]
        whole = "all tops" if self.is_comparison else "sum of squares / 2"
        return (
            tops[0].element(mismatch.top_data_id) if tops else whole,
            blobs[0].element(mismatch.feat_id) if blobs else "(its value)",
        )


class Bound(NamedTuple):
    """What a pass promises: no entry is off by more than `resolution` of its blob's largest."""

    resolution: float | None = None
    uncovered: int = 0  # entries that it leaves out
    noun: str = "blob"


@dataclass(frozen=True)
class Part:
    """One line of a net's report."""

    name: str
    kind: str
    report: Report | None
    why_not: str = ""  # why it has no report
    is_layer: bool = True
    cells: Mapping[str, str] = field(default_factory=dict)  # in a comparison, by column


class Failure(NamedTuple):
    """One bug that a sweep found, at its smallest."""

    finding: Observation
    case: dict[str, Any]
    conditions: Sequence[str]
    replay: str


class Swept(NamedTuple):
    """What only a sweep's report has."""

    counts: Mapping[str, int]  # of the cases, by how they ended
    failures: Sequence[Failure]
    unreached: Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Details:
    """All that a report knows. Its public fields and its printed forms follow from this."""

    layer: str
    method: str
    replay: str

    observations: Sequence[Observation] = ()  # each becomes a finding
    doubts: Sequence[Observation] = ()  # what could not be decided
    remarks: Sequence[str] = ()
    skipped: Mapping[str, str] = field(default_factory=dict)  # each name, and why

    tested: Tested = field(default_factory=Tested)
    bound: Bound = field(default_factory=Bound)
    parts: Sequence[Part] = ()  # of a net
    swept: Swept | None = None

    @property
    def replays(self) -> list[str]:
        failures = self.swept.failures if self.swept else ()
        return list(dict.fromkeys([self.replay, *(failure.replay for failure in failures)]))

    @property
    def by_caffes_rule(self) -> Evidence | None:
        """The evidence, if it is all of one layer's entries at a fixed step."""
        evidence = self.tested.evidence
        return evidence if evidence and evidence.threshold is not None and not self.parts else None
