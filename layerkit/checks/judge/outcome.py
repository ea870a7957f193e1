"""What judging a gradient's values comes to, in either mode."""

from collections import defaultdict
from dataclasses import dataclass, field

from ..flat import FlatBlob
from ..observation import Observation
from .entries import Entries
from .faults import Fault


@dataclass
class Coverage:
    """How well one input blob was seen."""

    resolution: float | None = None  # the error in one entry that would show; None if no slope did
    spread: float = 0  # the same, for a factor on the whole blob
    kinks: int = 0  # how many elements are on or near one
    is_invisible: bool = False  # no slope stands out of the noise
    is_unlocated: bool = False  # wrong in sum, but at no entry that was found


@dataclass
class Outcome:
    entries: list[Entries] = field(default_factory=list)  # all that were visited
    faults: list[Fault] = field(default_factory=list)
    doubts: list[Observation] = field(default_factory=list)
    coverage: dict[str, Coverage] = field(default_factory=lambda: defaultdict(Coverage))
    kinked_outputs: int = 0
    zero: list[str] = field(default_factory=list)  # blobs whose gradient is, on both sides

    def is_faulty(self, blob: FlatBlob) -> bool:
        return any(fault.blob.name == blob.name for fault in self.faults)

    @property
    def kinks(self) -> dict[str, int]:
        return {name: seen.kinks for name, seen in self.coverage.items() if seen.kinks}
