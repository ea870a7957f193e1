"""What measuring and judging a layer's gradient values come to, in either mode."""

from dataclasses import dataclass, field

from .judge import Entries
from .ports import Port
from .ties import BadTie


@dataclass(frozen=True)
class Cause:
    """Why one blob's gradient is wrong. Blobs with the same code and key share a finding."""

    code: str
    port: Port
    key: str
    text: str  # goes on from "The gradient of bottom[0] "


@dataclass
class Outcome:
    entries: list[Entries] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    bad_ties: list[BadTie] = field(default_factory=list)
    kinks: dict[str, int] = field(default_factory=dict)  # by blob, how many elements
    invisible: list[Port] = field(default_factory=list)  # no slope stands out of the noise
    resolution: dict[str, float] = field(default_factory=dict)  # by blob, for one entry
    spread: dict[str, float] = field(default_factory=dict)  # the same, for a factor on a whole blob
    unlocated: list[Port] = field(default_factory=list)  # wrong in sum, but at no entry found
    doubts: list[str] = field(default_factory=list)

    def is_faulty(self, port: Port) -> bool:
        return any(cause.port == port for cause in self.causes)
