"""A C++ file's text, and enough of its structure to find definitions and to carry them over."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

_LITERAL = r"""R"(?P<tag>\w*)\(.*?\)(?P=tag)"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n]){1,4}'"""
# In GBK and Shift JIS a character's second byte may be a backslash, which continues no line.
_COMMENT = r"//(?:(?<=[\0-\x7f])\\\n|[^\n])*|/\*.*?\*/"
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?P<word>\w*)(?P<rest>(?:\\\n|.)*)", re.M)
_SCOPE = re.compile(r"(?:inline\s+)?namespace\s*([\w:]*)\s*|extern\s*")
_LABEL = re.compile(r"(public|protected|private)\s*:")
_MACRO_CALL = re.compile(r"[A-Z][A-Z0-9_]+\s*")
_CLASS = re.compile(
    r"\s*(?:typedef\s+)?(?:class|struct|union|enum)\s+([\w\s:]*?)(?<!:):(?!:)(.*)", re.S
)


def decode(content: bytes) -> str:
    """Bytes that are not UTF-8 are kept as they are, for the compiler."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", "surrogateescape")
    return re.sub(r"\r\n?", "\n", text)


def blank(text: str) -> str:
    """Spaces in place of `text`, which keep every line and column where it was."""
    return "\n".join(" " * len(line) for line in text.split("\n"))


@dataclass(frozen=True)
class Declaration:
    kind: Literal["class", "function", "macro", "other"]  # the first two only with a body
    name: str
    owner: str  # the class that it is a member of, or empty
    namespaces: tuple[str, ...]
    span: slice
    body: slice  # within the braces; empty if there are none
    bases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """`text` has no comments, and each line where it is in the file."""

    path: Path
    text: str

    @staticmethod
    @lru_cache(maxsize=2048)
    def of(path: Path, text: str) -> Source:
        def without_comment(match: re.Match[str]) -> str:
            is_comment = match[0][0] == "/"  # one within a macro must not end the macro
            return blank(match[0]).replace("\n", "\\\n") if is_comment else match[0]

        return Source(path, re.sub(f"{_COMMENT}|{_LITERAL}", without_comment, text, flags=re.S))

    @property
    def is_cuda(self) -> bool:
        return self.path.suffix.lower() == ".cu"

    @cached_property
    def active(self) -> str:
        """The text of the branches that a plain build takes, as far as this file alone tells."""
        given = re.findall(r"-D\s*(\w+)", os.environ.get("LAYERKIT_CXXFLAGS", ""))
        parts, defined, start = [], {"__cplusplus", "__CUDACC__", "__GNUC__", *given}, 0
        taken: list[tuple[bool, bool]] = []  # for each open #if: this branch, and any so far
        for match in DIRECTIVE.finditer(self.text):
            word, rest, part = match["word"], match["rest"], self.text[start : match.end()]
            parts.append(part if all(now for now, _ in taken) else blank(part))
            start = match.end()
            if word.startswith("if"):
                taken.append((_holds(word, rest, defined),) * 2)
            elif word in ("elif", "else") and taken:
                now = not taken[-1][1] and _holds("if", rest, defined)
                taken[-1] = now, now or taken[-1][1]
            elif word == "endif" and taken:
                taken.pop()
            elif word == "define" and all(now for now, _ in taken):
                defined.update(re.findall(r"\w+", rest)[:1])
        return "".join(parts) + self.text[start:]

    @cached_property
    def code(self) -> str:
        """The active text, without directives and literals."""
        text = DIRECTIVE.sub(lambda match: blank(match[0]), self.active)
        return re.sub(rf"{_LITERAL}|\\", lambda match: blank(match[0]), text, flags=re.S)

    @cached_property
    def declarations(self) -> list[Declaration]:
        """Those in namespaces, and those in the classes among them."""
        return list(_declarations(self.code, slice(0, len(self.code)), (), ""))


def _holds(word: str, condition: str, defined: set[str]) -> bool:
    if word != "if":
        return (condition.strip() in defined) == (word == "ifdef")
    if match := re.match(r"[\s(]*(!?)\s*defined[\s(]*(\w+)", condition):
        return (match[2] in defined) != bool(match[1])
    return condition.strip() not in ("0", "false")


def closing(code: str, opening: int) -> int:
    """Where the bracket at `opening` is closed."""
    depth, brackets = 0, re.compile("[()]" if code[opening] == "(" else "[{}]")
    for match in brackets.finditer(code, opening):
        depth += 1 if match[0] == code[opening] else -1
        if not depth:
            return match.start()
    return len(code) - 1


def without_template_arguments(text: str) -> str:
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    return text


def _declarations(
    code: str, scope: slice, namespaces: tuple[str, ...], owner: str
) -> Iterator[Declaration]:
    position = scope.start
    while first := re.compile(r"[^\s;}]").search(code, position, scope.stop):
        start = first.start()
        position, body = _extent(code, start, scope.stop)
        head = code[start : body.start - 1 if body.start else position]
        if body.start and (inner := _SCOPE.fullmatch(head)):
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
        return label.end(), slice(0, 0)
    position, body, has_parameters = start, slice(0, 0), False
    while mark := re.compile("[;({]").search(code, position, stop):
        if mark[0] == ";":
            return mark.end(), body
        position = closing(code, mark.start()) + 1
        if mark[0] == "{":
            body = slice(mark.end(), position - 1)
            if has_parameters or _SCOPE.fullmatch(code, start, mark.start()):
                return position, body
        elif _MACRO_CALL.fullmatch(code, start, mark.start()):
            if not re.compile(r"\s*[{;:]").match(code, position):
                return position, body  # a macro that needs no semicolon
        has_parameters |= mark[0] == "("
    return stop, body


def _declaration(
    head: str, namespaces: tuple[str, ...], owner: str, span: slice, body: slice
) -> Declaration:
    head = re.sub(r"\b__(attribute|launch_bounds|align)__\s*\((?:[^()]|\([^()]*\))*\)", "", head)
    before, parenthesis, _ = re.sub(r"\boperator\b[^(]*", "operator", head).partition("(")
    before = re.sub(r"^\s*(template\b\s*)+|\bfinal\b", "", without_template_arguments(before))
    if body.start and not parenthesis and (match := _CLASS.match(f"{before}:")):
        bases = tuple(re.findall(r"(\w+)\s*(?:,|:$)", match[2]))
        *outer, name = _qualified_name(match[1])
        return Declaration(
            "class", name, "".join(outer[-1:]) or owner, namespaces, span, body, bases
        )
    *outer, name = _qualified_name(re.split(r"[=\[]", before)[0])
    kind: Literal["function", "macro", "other"] = "other"
    if parenthesis:
        kind = "function" if body.start else "macro" if _MACRO_CALL.fullmatch(before) else "other"
    return Declaration(kind, name, "".join(outer[-1:]) or owner, namespaces, span, body)


def _qualified_name(text: str) -> list[str]:
    names = re.findall(r"\w+(?:\s*::\s*~?\s*\w+)*", text)
    return re.findall(r"\w+", names[-1]) if names else [""]
