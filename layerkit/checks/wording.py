"""Putting an observation into words. sentences/__init__.py describes the slots that are filled."""

from collections.abc import Callable, Iterable
from typing import Any

from ..support.wording import Vocabulary, counted, few, listed
from .observation import ErrorText, Observation
from .sentences.findings import FINDINGS
from .sentences.phrases import PHRASES

_CAFFES = Vocabulary()
_TIED_SHOWN = 3


def sentence(seen: Observation, vocabulary: Vocabulary = _CAFFES) -> str:
    """Word an observation, with all that goes before and after it.

    `vocabulary` serves if the observation has none of its own.
    """
    vocabulary = seen.vocabulary or vocabulary
    own = _template(seen.kind, vocabulary).format_map(_Slots(seen, vocabulary))
    before = [sentence(part, vocabulary) for part in seen.before]
    after = [sentence(part, vocabulary) for part in seen.after]
    return " ".join([*before, own, *after])


def sentences(observations: Iterable[Observation], vocabulary: Vocabulary = _CAFFES) -> list[str]:
    """Word each distinct observation once."""
    return [sentence(seen, vocabulary) for seen in dict.fromkeys(observations)]


def _template(kind: str, vocabulary: Vocabulary) -> str:
    tables = (vocabulary.phrases, *vocabulary.findings.values(), PHRASES, *FINDINGS.values())
    return next(table[kind] for table in tables if kind in table)


class _Slots:
    """What goes into each slot of one observation's sentence."""

    def __init__(self, seen: Observation, vocabulary: Vocabulary) -> None:
        self._seen, self._vocabulary = seen, vocabulary

    def __getitem__(self, slot: str) -> Any:
        seen = self._seen
        if slot in seen.facts:
            fact = self._with_words_for_observations(seen.facts[slot])
            return _FORMS[slot](fact) if slot in _FORMS else fact
        if slot == "blob":
            return seen.blobs[0]
        if slot == "blobs":
            return listed(seen.blobs)
        if " " in slot:
            return self._vocabulary.phrases.get(slot, slot)
        return _template(slot, self._vocabulary).format_map(self)

    def _with_words_for_observations(self, fact: Any) -> Any:
        if isinstance(fact, Observation):
            return sentence(fact, self._vocabulary)
        if type(fact) is tuple:
            return tuple(map(self._with_words_for_observations, fact))
        return fact


def _failure(error: ErrorText | None) -> str:
    return f"forward raises {error.whole}" if error else "forward is not finite there."


def _counts(counts: Iterable[tuple[str, int]]) -> str:
    return listed(f"{counted(count, 'element')} of {name}" for name, count in counts)


def _tied(elements: tuple[str, ...]) -> str:
    shown = ", ".join(elements[:_TIED_SHOWN])
    return f"{shown}, ..." if len(elements) > _TIED_SHOWN else shown


# The facts that are not printed as they are, by their names.
_FORMS: dict[str, Callable[[Any], str]] = {
    "along": lambda axes: f"{'axis' if len(axes) == 1 else 'axes'} {listed(map(str, axes))}",
    "axes": lambda axes: " and ".join(map(str, axes)),
    "clauses": "; ".join,
    "counts": _counts,
    "devices": listed,
    "elements": lambda count: counted(count, "element"),
    "failure": _failure,
    "flags": few,
    "inputs": lambda count: counted(count, "input"),
    "layers": listed,
    "missing": listed,
    "names": few,
    "refusal": lambda error: error.first_line,
    "tied": _tied,
    "tops": listed,
    "wrong": listed,
}
