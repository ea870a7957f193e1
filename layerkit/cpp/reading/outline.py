"""A C++ file's outline: its classes, functions and variables, and where each is in the text.

This is no parser. Once comments, literals and dead #if branches are blank, a declaration reaches
from its first word to the next `;`, or to the `}` of a function's body, with brackets skipped in
pairs. The text before its body, its *head*, then gives its name and its kind. Namespaces and
classes are entered, and functions are not. Macros are not expanded, and code that is not valid
gives a poor outline but no error, which is left to the compiler.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from ...native.lexer import (
    active_branches,
    bare_code,
    closing,
    without_comments,
    without_template_arguments,
)

_PREDEFINED = ("__cplusplus", "__CUDACC__", "__GNUC__")
_NO_BODY = slice(0, 0)
_SCOPE = re.compile(r"(?:\w+\s+)*namespace\b\s*([\w:]*)\s*|extern\s*")  # perhaps after macros
_LABEL = re.compile(r"(public|protected|private)\s*:")
_MACRO_CALL = re.compile(r"[A-Z][A-Z0-9_]+\s*")
_CLASS = re.compile(
    r"\s*(?:typedef\s+)?(?:class|struct|union|enum)\s+([\w\s:]*?)(?<!:):(?!:)(.*)", re.S
)


@dataclass(frozen=True)
class Declaration:
    """One entry of an outline. Its slices hold for a file's `text`, `active` and `code` alike."""

    kind: Literal["class", "function", "macro", "other"]  # the first two only with a body
    name: str
    owner: str  # the class that it is a member of, or empty
    namespaces: tuple[str, ...]
    span: slice
    body: slice  # within the braces; empty if there are none
    bases: tuple[str, ...] = ()  # of a class


@dataclass(frozen=True)
class CppFile:
    """A source or a header. `text` has no comments, and each line at its number in the file."""

    path: Path
    text: str

    @staticmethod
    @lru_cache(maxsize=2048)
    def of(path: Path, text: str) -> CppFile:
        """Make one from a file's whole text. Equal texts share one outline, also across trees."""
        return CppFile(path, without_comments(text))

    @property
    def is_cuda(self) -> bool:
        return self.path.suffix.lower() == ".cu"

    @cached_property
    def active(self) -> str:
        """The text of the branches that a plain build takes, as far as this file alone tells."""
        given = re.findall(r"-D\s*(\w+)", os.environ.get("LAYERKIT_CXXFLAGS", ""))
        return active_branches(self.text, [*_PREDEFINED, *given])

    @cached_property
    def in_any_branch(self) -> CppFile:
        """The file with every branch but those of `#if 0`, for when the estimate may be wrong."""
        if not re.search(r"#\s*if", self.text):
            return self
        return CppFile(self.path, bare_code(active_branches(self.text)))

    @cached_property
    def code(self) -> str:
        """The active text, without directives and literals."""
        return bare_code(self.active)

    @cached_property
    def declarations(self) -> list[Declaration]:
        """All that is declared at the top level, in namespaces, and in the classes among them."""
        return list(_declarations(self.code, slice(0, len(self.code)), (), ""))


def _declarations(
    code: str, scope: slice, namespaces: tuple[str, ...], owner: str
) -> Iterator[Declaration]:
    """Outline the part `scope` of the code, which lies in `namespaces` and the class `owner`."""
    position = scope.start
    while first := re.compile(r"[^\s;}]").search(code, position, scope.stop):
        start = first.start()
        position, body = _extent(code, start, scope.stop)
        has_body = body != _NO_BODY
        head = code[start : body.start - 1] if has_body else code[start:position]
        inner = _SCOPE.fullmatch(head)
        if has_body and inner:  # a namespace, or `extern "C"`
            names = filter(None, (inner[1] or "").split("::"))
            yield from _declarations(code, body, (*namespaces, *names), owner)
            continue
        declaration = _declaration(head, namespaces, owner, slice(start, position), body)
        yield declaration
        if declaration.kind == "class":
            yield from _declarations(code, body, namespaces, declaration.name)


def _extent(code: str, start: int, stop: int) -> tuple[int, slice]:
    """Give where the declaration at `start` ends, and its body."""
    if label := _LABEL.match(code, start):
        return label.end(), _NO_BODY
    position, body, has_parameters = start, _NO_BODY, False
    while mark := re.compile("[;({]").search(code, position, stop):
        if mark[0] == ";":
            return mark.end(), body
        position = closing(code, mark.start()) + 1
        if mark[0] == "{":
            body = slice(mark.end(), position - 1)
            if has_parameters or _SCOPE.fullmatch(code, start, mark.start()):
                return position, body  # unlike a class, these end with no semicolon
        elif _MACRO_CALL.fullmatch(code, start, mark.start()):
            if not re.compile(r"\s*[{;:]").match(code, position):
                return position, body  # a macro that needs no semicolon
        if mark[0] == "(":
            has_parameters = True
    return stop, body


def _declaration(
    head: str, namespaces: tuple[str, ...], owner: str, span: slice, body: slice
) -> Declaration:
    """Name and classify a declaration by what comes before its first parenthesis."""
    head = re.sub(r"\b__(attribute|launch_bounds|align)__\s*\((?:[^()]|\([^()]*\))*\)", "", head)
    before, parenthesis, _ = re.sub(r"\boperator\b[^(]*", "operator", head).partition("(")
    before = re.sub(r"^\s*(template\b\s*)+|\bfinal\b", "", without_template_arguments(before))
    has_body = body != _NO_BODY
    class_head = _CLASS.match(f"{before}:")  # the colon serves for a class with no bases
    if has_body and not parenthesis and class_head:
        owner, name = _owner_and_name(class_head[1], owner)
        bases = tuple(re.findall(r"(\w+)\s*(?:,|:$)", class_head[2]))
        return Declaration("class", name, owner, namespaces, span, body, bases)
    owner, name = _owner_and_name(re.split(r"[=\[]", before)[0], owner)
    if parenthesis and has_body:
        return Declaration("function", name, owner, namespaces, span, body)
    if parenthesis and _MACRO_CALL.fullmatch(before):
        return Declaration("macro", name, owner, namespaces, span, body)
    return Declaration("other", name, owner, namespaces, span, body)


def _owner_and_name(text: str, enclosing: str) -> tuple[str, str]:
    """Split the last name in `text`, as in `void A::f`. A plain one belongs to `enclosing`."""
    names = re.findall(r"\w+(?:\s*::\s*~?\s*\w+)*", text)
    if not names:
        return enclosing, ""
    parts = [enclosing, *re.findall(r"\w+", names[-1])]
    return parts[-2], parts[-1]
