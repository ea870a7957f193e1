"""What an audit passes around: a layer that was found, a check of it to run, and its result."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ..checks import Report
from ..cpp.stock import Changes

Status = Literal["fail", "inconclusive", "no-inputs", "not-built", "pass", "no-backward"]


@dataclass(frozen=True)
class Found:
    """A layer as its source shows it."""

    name: str  # of its class
    type: str  # as a prototxt gives it; of a Python layer, the class again
    source: Path
    has_backward: bool = True  # in doubt, it has
    has_kernels: bool = False
    changes: Changes | None = None  # None unless it is one of Caffe's own
    is_alone: bool = False  # its source names it without the class
    is_declared: bool = True  # false if its header is not there, as in a patch for Caffe

    @property
    def is_changed(self) -> bool:
        return self.changes is not None and self.changes.is_changed

    @property
    def is_passed_over(self) -> bool:
        return self.changes is not None and not self.changes.is_changed

    def target(self, source: str) -> str:
        """Name it for `layerkit check`, with its source spelt as given."""
        return source if self.is_alone else f"{source}:{self.name}"


class Line(NamedTuple):
    """One line of an inputs file."""

    place: str  # its file and number
    type: str
    arguments: Sequence[str]


@dataclass(frozen=True)
class Task:
    """One check to run."""

    layer: Found
    shown_source: str  # the layer's file, as the user would type it
    arguments: Sequence[str] = ()  # of `layerkit check`: the audit's own, and then the line's
    line: Line | None = None

    def command(self, more: Sequence[str] = ()) -> str:
        target = self.layer.target(self.shown_source)
        return shlex.join(["layerkit", "check", target, *self.arguments, *more])


@dataclass(frozen=True)
class Row:
    """The result of a task."""

    task: Task
    status: Status
    report: Report | None = None
    reason: str = ""  # why it has no report, or no verdict though its report has one
    replay: str = ""
    inferred: Sequence[str] = ()  # the arguments that were found
    differences: Sequence[str] = ()  # from the built-in layer of its name
    comparison: str = ""  # what was compared with that layer, or why nothing was

    @property
    def layer(self) -> Found:
        return self.task.layer

    @property
    def lacks_verdict(self) -> bool:
        return self.status in ("inconclusive", "no-inputs", "not-built")


@dataclass(frozen=True)
class Audit:
    """All that an audit came to."""

    folder: str  # as it was given
    replay: str
    rows: Sequence[Row]
    passed_over: Sequence[str] = ()  # the types that are Caffe's own, and unchanged
    unfinished: Sequence[str] = ()  # the types that Ctrl-C left without a row


def shown(path: Path) -> str:
    """Spell a path from the current folder, if it lies within."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
