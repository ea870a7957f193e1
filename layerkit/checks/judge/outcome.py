"""What judging a gradient's values comes to, in either mode."""

from collections import defaultdict
from dataclasses import dataclass, field

from ..flat import FlatBlob
from ..observation import Observation
from .entries import Entries
from .faults import Fault, LocatedEntry

LEAST_RESOLUTION = 0.25  # a pass promises to see one entry this far off, over its blob's largest


@dataclass
class Coverage:
    """How well one input blob was seen. Errors are over the blob's largest entry."""

    resolution: float | None = None  # no entry is off by more; None if no slope showed
    sharpness: float = 0  # what noise alone leaves open, in the entries that matter
    spread: float = 0  # the same, for a factor on the whole blob
    largest: float = 0  # at most the blob's largest entry
    uncovered: int = 0  # entries that `resolution` leaves out
    kinks: int = 0  # inputs on or near one
    is_invisible: bool = False  # no slope stands out of the noise
    is_unlocated: bool = False  # wrong in sum, but at no entry that was found


@dataclass
class Outcome:
    entries: list[Entries] = field(default_factory=list)  # all that were visited
    faults: list[Fault] = field(default_factory=list)
    doubts: list[Observation] = field(default_factory=list)
    remarks: list[Observation] = field(default_factory=list)
    coverage: dict[str, Coverage] = field(default_factory=lambda: defaultdict(Coverage))
    zero: list[str] = field(default_factory=list)  # blobs whose gradient is, on both sides

    def add(self, fault: Fault) -> None:
        self.faults.append(fault)
        if isinstance(fault, LocatedEntry):
            self.entries.append(fault.entries)

    def is_faulty(self, blob: FlatBlob) -> bool:
        return any(fault.blob.name == blob.name for fault in self.faults)

    @property
    def kinks(self) -> dict[str, int]:
        return {name: seen.kinks for name, seen in self.coverage.items() if seen.kinks}
