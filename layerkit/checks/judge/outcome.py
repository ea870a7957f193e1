"""What judging a gradient's values comes to, in either mode."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from ..flat import FlatBlob
from ..observation import Observation
from .entries import Entries
from .faults import Fault, LocatedEntry

LOOSEST_BOUND = 0.25  # of a blob's largest entry: a pass promises to see one entry this far off

# What loosens a bound most: forward's noise, backward's, the user's rtol, or a narrow format.
Limit = Literal["differences", "backward", "rtol", "format"]


@dataclass(frozen=True)
class Coverage:
    """How well one input blob's part of J was tested.

    Attributes:
        resolution: the bound that a pass states. No covered entry is off by more, as a share of the
            blob's largest. Every allowance is counted in. None if no bound was obtained. For an
            input near a kink, in projected mode, it holds just beside x.
        noise_bound: the part of that which is due to noise alone, without any tolerance.
        factor_bound: the least |c - 1| for which a factor c on the whole blob would have shown.
        largest_entry: a lower bound on the blob's largest |entry|. Only projected mode sets it.
        uncovered: how many entries `resolution` leaves out.
        kinks: how many inputs lie on or near a kink.
        is_invisible: no derivative stands out of the noise.
        is_unlocated: a dot-product test failed, but no wrong entry was found behind it.
        limit: what keeps `resolution` from being tighter.
    """

    resolution: float | None = None
    noise_bound: float = 0
    factor_bound: float = 0
    largest_entry: float = 0
    uncovered: int = 0
    kinks: int = 0
    is_invisible: bool = False
    is_unlocated: bool = False
    limit: Limit = "differences"


@dataclass
class Outcome:
    """What a stage found. Each returns its own, and its caller joins them with `extend`.

    Attributes:
        entries: all entries of J that were judged one by one, right or wrong.
        faults: the ways in which backward is wrong. Any one makes the check fail.
        doubts: the reasons why it cannot pass, if it does not fail.
        remarks: what the report should say besides, with no effect on the verdict.
        coverage: by the name of the input blob. A blob that was not tested has the default.
        zero: the blobs whose gradient is zero, by backward and by differences alike.
    """

    entries: list[Entries] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    doubts: list[Observation] = field(default_factory=list)
    remarks: list[Observation] = field(default_factory=list)
    coverage: dict[str, Coverage] = field(default_factory=lambda: defaultdict(Coverage))
    zero: list[str] = field(default_factory=list)

    def add(self, fault: Fault) -> None:
        """Record a fault, and the entry that was judged to confirm it."""
        self.faults.append(fault)
        if isinstance(fault, LocatedEntry):
            self.entries.append(fault.entries)

    def extend(self, later: "Outcome") -> None:
        """Take in what a later stage found. Its coverage of a blob replaces the earlier one."""
        self.entries += later.entries
        self.faults += later.faults
        self.doubts += later.doubts
        self.remarks += later.remarks
        self.coverage.update(later.coverage)
        self.zero += later.zero

    def is_faulty(self, blob: FlatBlob) -> bool:
        return any(fault.blob.name == blob.name for fault in self.faults)

    @property
    def is_unlocated(self) -> bool:
        return any(seen.is_unlocated for seen in self.coverage.values())

    @property
    def kinks(self) -> dict[str, int]:
        """How many inputs lie on or near a kink, for each blob that has any."""
        return {name: seen.kinks for name, seen in self.coverage.items() if seen.kinks}
