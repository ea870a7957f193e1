"""What a check saw, as facts. It is put into words last, when the report is built."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..support.attempt import Refusal
from ..support.recorder import Recorder
from ..support.wording import Vocabulary, first_line
from .sentences.findings import FINDINGS, Severity

_DIGITS = 4  # measured numbers that agree to this many count as the same fact


class ErrorText(NamedTuple):
    """What an exception said. The exception itself would keep its frames and the layer alive."""

    first_line: str
    whole: str


class Observation:
    """One thing that a check saw: its `kind`, the names of some `blobs`, and `facts`.

    The kind is a key of a table in sentences/, and the facts fill in that sentence. A fact may be
    another observation. Facts are kept as plain data, so observations can be pickled, and two are
    equal if their facts are. The methods return changed copies.
    """

    before: tuple[Observation, ...] = ()  # said before its own sentence
    after: tuple[Observation, ...] = ()
    layer = ""  # in a net, the layer that it is about
    vocabulary: Vocabulary | None = None  # of the kind of layer that it is about
    _grade: tuple[Severity, str] | None = None

    def __init__(self, kind: str, *blobs: str, **facts: Any) -> None:
        self.kind, self.blobs = kind, blobs
        self.facts = {name: _plain(fact) for name, fact in facts.items()}

    @classmethod
    def saying(cls, text: str, *blobs: str) -> Observation:
        """Make one from a sentence that another package has worded from its own facts."""
        return cls("own-words", *blobs, text=text)

    @property
    def grade(self) -> tuple[Severity, str]:
        """The severity and the code of its finding."""
        if self._grade:
            return self._grade
        own = self.vocabulary.findings if self.vocabulary else {}
        rows = (*own.items(), *FINDINGS.items())
        return next(grade for grade, kinds in rows if self.kind in kinds)

    @property
    def severity(self) -> Severity:
        return self.grade[0]

    @property
    def code(self) -> str:
        return self.grade[1]

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    @property
    def blob(self) -> str | None:
        """The first blob concerned, as a finding names it."""
        if not self.blobs:
            return None
        return f"{self.layer}/{self.blobs[0]}" if self.layer else self.blobs[0]

    def graded(self, severity: Severity, code: str) -> Observation:
        """Give it this severity and code, in place of those of its kind."""
        return self._with(_grade=(severity, code))

    def preceded_by(self, context: Observation) -> Observation:
        return self._with(before=(context, *self.before))

    def followed_by(self, *additions: Observation) -> Observation:
        return self._with(after=(*self.after, *additions))

    def in_layer(self, name: str) -> Observation:
        """Make it part of a net's report."""
        return self._with(layer=name, before=(Observation("in-layer", layer=name), *self.before))

    def worded_in(self, vocabulary: Vocabulary) -> Observation:
        return self._with(vocabulary=vocabulary)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Observation) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"Observation({self.kind!r}, {self.blobs}, {self.facts})"

    def _identity(self) -> tuple[object, ...]:
        facts = _rounded(tuple(self.facts.items()))
        return self.kind, self.blobs, facts, self.before, self.after, self._grade

    def _with(self, **attributes: Any) -> Observation:
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed


@dataclass(frozen=True)
class Notes:
    """What one stage of a check found. Those of several stages add up."""

    seen: Sequence[Observation] = ()  # each becomes a finding
    doubts: Sequence[Observation] = ()  # what could not be decided
    remarks: Sequence[Observation] = ()

    def __add__(self, other: Notes) -> Notes:
        if not (other.seen or other.doubts or other.remarks):  # as most stages leave them
            return self
        return Notes(
            [*self.seen, *other.seen],
            [*self.doubts, *other.doubts],
            [*self.remarks, *other.remarks],
        )


def has_error(observations: Iterable[Observation]) -> bool:
    return any(seen.is_error for seen in observations)


def recorded(recorder: Recorder, expects_kernels: bool = True) -> Iterator[Observation]:
    """Report each place that crashed or that pycaffe refuses, and CPU code that stood in."""
    first_at_each_place = {(crash.code, crash.place): crash for crash in recorder.crashes[::-1]}
    fatal = {(crash.code, crash.place): crash for crash in recorder.crashes[::-1] if crash.fatal}
    for key, crash in first_at_each_place.items():
        seen = Observation("native-fault", place=crash.place, detail=crash.detail.rstrip("."))
        crash = fatal.get(key, crash)  # as when a line reads past an array, and then writes there
        if crash.resized:
            old, new = crash.resized
            seen = seen.followed_by(Observation("just-resized", old=old, new=new))
        elif crash.inputs:
            seen = seen.followed_by(Observation.saying(crash.inputs))
        elif crash.is_error and not recorder.is_spoilt:
            seen = seen.followed_by(Observation("went-on"))
        yield seen.graded("error" if crash.is_error else "warning", crash.code)
    for place, problem in recorder.not_pycaffe.items():
        yield Observation("not-pycaffe", place=place, problem=problem)
    if recorder.fallbacks:
        missing = [Observation("lacks-hook", layer=n, hook=hook) for n, hook in recorder.fallbacks]
        yield Observation("cpu-fallback", missing=missing)
    if expects_kernels and not (recorder.kernels or recorder.has_crashed):
        for layer, is_on_gpu in recorder.emulated.items():
            yield Observation("no-kernel-ran" if is_on_gpu else "inputs-on-cpu", layer=layer)
    for place, detail in recorder.edges.items():
        yield Observation(
            "end-of-domain", place=place, detail=detail.partition(". ")[0].rstrip(".")
        )


def _plain(fact: Any) -> Any:
    """Turn a fact into data that is hashable, and that holds nothing of the layer."""
    if isinstance(fact, Refusal):
        lines = [str(fact.error), *getattr(fact.error, "__notes__", ())]
        return ErrorText(first_line(fact.error), f"{type(fact.error).__name__}: {' '.join(lines)}")
    if isinstance(fact, Mapping):
        return tuple(fact.items())
    if isinstance(fact, list):
        return tuple(map(_plain, fact))
    return fact.item() if isinstance(fact, np.generic) else fact


def _rounded(fact: Any) -> Any:
    if isinstance(fact, tuple):
        return tuple(map(_rounded, fact))
    return f"{fact:.{_DIGITS}g}" if isinstance(fact, float) else fact
