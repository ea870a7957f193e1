"""C++ and CUDA text without a compiler: its comments, literals, brackets and #if branches.

The idea is to overwrite with spaces whatever is not code, and never to cut it out. A regular
expression can then search the result without being misled by a brace in a string, and a position
in the result is the same position in the text that it came from. The usual order is

    without_comments  ->  active_branches  ->  bare_code

The last two keep every position. The first keeps every line number.
"""

import codecs
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

# These two patterns mean the same under any flags, so they can be parts of larger ones.
LITERAL = (
    r'R"(?P<tag>\w*)\((?s:.*?)\)(?P=tag)"'  # a raw string
    r'|"(?:\\(?s:.)|[^"\\\n])*"'
    r"|'(?:\\(?s:.)|[^'\\\n]){1,4}'"  # short, so that a stray apostrophe swallows no code
)
# In GBK and Shift JIS a character's second byte may be a backslash, which continues no line.
COMMENT = r"//(?:(?<=[\0-\x7f])\\\n|[^\n])*|/\*(?s:.*?)\*/"
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?P<word>\w*)(?P<rest>(?:\\\n|.)*)", re.M)
# A pair of parentheses, with up to two more levels within it.
PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"


def decode(content: bytes) -> str:
    """Give a source file's text. Bytes that are not UTF-8 are kept, for the compiler."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", "surrogateescape")
    return re.sub(r"\r\n?", "\n", text)


def blank(text: str) -> str:
    """Give spaces in place of `text`, which keep every line and column where it was."""
    return "\n".join(" " * len(line) for line in text.split("\n"))


def blank_matches(pattern: str | re.Pattern[str], text: str) -> str:
    """Overwrite each match of `pattern` with spaces."""
    return re.sub(pattern, lambda match: blank(match[0]), text)


def without_comments(text: str) -> str:
    """Blank the comments. The result still compiles to the same code."""

    def replacement(match: re.Match[str]) -> str:
        if not match[0].startswith("/"):
            return match[0]  # a literal, which is matched only so that no comment starts in it
        # A comment's lines are joined by backslashes, or one within a macro would end the macro.
        return blank(match[0]).replace("\n", "\\\n")

    return re.sub(f"{COMMENT}|{LITERAL}", replacement, text)


def bare_code(text: str) -> str:
    """Blank the directives, literals and line continuations of a text that has no comments."""
    return blank_matches(rf"{LITERAL}|\\", blank_matches(DIRECTIVE, text))


class _Conditional(NamedTuple):
    """An #if whose #endif is still to come."""

    is_active: bool  # the present branch may be compiled
    is_decided: bool  # a branch has been chosen, so no later one is


def active_branches(text: str, defined: Iterable[str] | None = None) -> str:
    """Blank the branches of each #if that the compiler would skip. `text` has no comments.

    This is an estimate, since no header is read and no expression evaluated. Given the macros
    that are `defined` at the start, it chooses one branch of each #if, so that braces stay paired.
    Without them it keeps every branch but those of `#if 0`, so that nothing is missed.
    """
    macros = None if defined is None else set(defined)
    parts: list[str] = []
    enclosing: list[_Conditional] = []
    start = 0
    for directive in DIRECTIVE.finditer(text):
        is_active = all(each.is_active for each in enclosing)
        part, start = text[start : directive.end()], directive.end()
        parts.append(part if is_active else blank(part))

        word, rest = directive["word"], directive["rest"]
        if word.startswith("if"):
            enclosing.append(_branch(word, rest, macros))
        elif word in ("elif", "else") and enclosing:
            if enclosing[-1].is_decided:
                enclosing[-1] = _Conditional(is_active=False, is_decided=True)
            else:
                enclosing[-1] = _branch("if", rest, macros)  # an empty condition holds
        elif word == "endif" and enclosing:
            enclosing.pop()
        elif word == "define" and is_active and macros is not None:
            macros.update(re.findall(r"\w+", rest)[:1])
    return "".join(parts) + text[start:]


def _branch(word: str, condition: str, macros: set[str] | None) -> _Conditional:
    """Decide a branch by the first `defined` in its condition. Any other holds, unless it is 0."""
    if word == "if" and condition.strip() in ("0", "false"):
        return _Conditional(is_active=False, is_decided=False)
    if macros is None:
        return _Conditional(is_active=True, is_decided=False)
    if word != "if":
        holds = (condition.strip() in macros) == (word == "ifdef")
    elif test := re.match(r"[\s(]*(?P<negated>!?)\s*defined[\s(]*(?P<macro>\w+)", condition):
        holds = (test["macro"] in macros) != bool(test["negated"])
    else:
        holds = True
    return _Conditional(is_active=holds, is_decided=holds)


def closing(code: str, opening: int) -> int:
    """Find where the ( or { at `opening` is closed, or else give the last position."""
    brackets = re.compile("[()]" if code[opening] == "(" else "[{}]")
    depth = 0
    for match in brackets.finditer(code, opening):
        depth += 1 if match[0] == code[opening] else -1
        if depth == 0:
            return match.start()
    return len(code) - 1


def without_template_arguments(text: str) -> str:
    """Drop every <...>, as in `Blob<pair<int, int>>::count` to `Blob::count`."""
    return replace_nested(r"<[^<>]*>", "", text)


def replace_nested(innermost: str, replacement: str, text: str) -> str:
    """Replace the matches of the pattern `innermost`, again and again until there are none."""
    count = 1
    while count:
        text, count = re.subn(innermost, replacement, text)
    return text


def line_directive(line: int, file: str) -> str:
    """Write the #line after which the compiler takes the next line for that one of `file`."""
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in os.fsencode(file)
    )
    return f'#line {line} "{escaped}"'
