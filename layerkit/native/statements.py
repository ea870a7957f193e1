"""The statements of a function's body, in code whose comments and literals are blank."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .lexer import closing

_LABELS = re.compile(r"(?:\s*(?:case\b(?:[^:;]|::)*|\w+\s*):(?!:))*\s*")
_CONTROL = re.compile(r"(?:if|for|while|switch|catch)\s*(?=\()|(?:do|else|try)\b")
_SEQUEL = {"if": r"\s*(?=else\b)", "do": r"\s*(?=while\b)", "try": r"\s*(?=catch\b)"}


class Statement(NamedTuple):
    span: slice  # without its labels
    is_conditional: bool  # it lies within an if, a loop or the like


def statement_at(code: str, body: slice, position: int) -> Statement | None:
    """Find the innermost statement of `body` that holds `position`."""
    holding = (each for each in _all(code, body, False) if _holds(each.span, position))
    return min(holding, key=lambda each: each.span.stop - each.span.start, default=None)


def _holds(span: slice, position: int) -> bool:
    return bool(span.start <= position < span.stop)


def _all(code: str, block: slice, is_conditional: bool) -> Iterator[Statement]:
    position = block.start
    while code[position : block.stop].strip():
        found: list[Statement] = []
        position = _read(code, position, block.stop, is_conditional, found)
        yield from found


def _read(code: str, start: int, stop: int, is_conditional: bool, found: list[Statement]) -> int:
    """Add the statement at `start` to `found`, with those within it, and give its end."""
    labels = _LABELS.match(code, start, stop)
    start = labels.end() if labels else start
    control = _CONTROL.match(code, start, stop)
    if code.startswith("{", start):
        end = closing(code, start) + 1
        found += _all(code, slice(start + 1, end - 1), is_conditional)
    elif control:
        word, end = control[0].strip(), control.end()
        if word not in ("do", "else", "try"):
            end = closing(code, end) + 1
        end = _read(code, end, stop, True, found)
        sequel = _SEQUEL.get("try" if word == "catch" else word)
        if sequel and re.compile(sequel).match(code, end, stop):
            parts: list[Statement] = []
            end = _read(code, end, stop, True, parts)
            found += parts[:-1]  # an `else ...` is no statement by itself
    else:
        end = _after_semicolon(code, start, stop)
    found.append(Statement(slice(start, end), is_conditional))
    return end


def _after_semicolon(code: str, position: int, stop: int) -> int:
    while mark := re.compile("[;({]").search(code, position, stop):
        if mark[0] == ";":
            return mark.end()
        position = closing(code, mark.start()) + 1
    return stop
