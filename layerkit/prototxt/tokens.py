"""The tokens of protobuf's text format, and the values of its strings and numbers."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from .source import Source

_TOKEN = re.compile(
    r"""(?:[ \t\n\v\f]++|\#[^\n]*+)*+
    (?: (?P<word>[A-Za-z_]\w*+)
      | (?P<number>\.?\d(?:[eE][+-]|[\w.])*+)
      | (?P<string>"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')
      | (?P<symbol>[-{}<>\[\]:,;./])
      | (?P<end>\Z)
      | (?P<stray>.)
    )""",
    re.VERBOSE | re.ASCII,
)
_INTEGER = re.compile(
    r"(?P<hex>0[xX][0-9a-fA-F]{1,16})|(?P<octal>0[0-7]{1,22})|(?P<decimal>0|[1-9]\d{0,19})"
)
_BASES = {"hex": 16, "octal": 8, "decimal": 10}
_FLOAT = re.compile(r"((?:(?:0|[1-9]\d*+)(?:\.\d*+)?|\.\d++)(?:[eE][+-]?\d++)?)[fF]?")
_ESCAPE = re.compile(
    r"""\\(?: (?P<octal>[0-7]{1,3})
            | [xX](?P<hex>[0-9a-fA-F]{1,2})
            | (?P<utf16>u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4})
            | U(?P<utf32>[0-9a-fA-F]{8})
            | (?P<letter>.)
    )""",
    re.VERBOSE,
)
_LETTERS = dict(zip("abfnrtv?\\'\"", "\a\b\f\n\r\t\v?\\'\"", strict=True))
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Token(NamedTuple):
    kind: str  # "word", "number", "string", "symbol" or "end"
    text: str
    offset: int

    def __str__(self) -> str:
        return "the end of the text" if self.kind == "end" else repr(self.text[:40])


def tokenize(source: Source) -> Iterator[Token]:
    for match in _TOKEN.finditer(source.text):
        kind = str(match.lastgroup)
        if kind == "stray":
            raise source.error(match.start(kind), _describe_stray(match[kind]))
        yield Token(kind, match[kind], match.start(kind))


def number_value(source: Source, token: Token) -> int | float:
    if integer := _INTEGER.fullmatch(token.text):
        return int(token.text, _BASES[str(integer.lastgroup)])
    if real := _FLOAT.fullmatch(token.text):
        return float(real[1])
    octal = token.text[0] == "0" and token.text[1:2].isdigit()
    hint = "; a leading 0 means an octal integer" if octal else ""
    raise source.error(token.offset, f"{token} is not a number{hint}")


def string_bytes(source: Source, token: Token) -> bytes:
    """What a quoted string stands for. Bytes, since one character may take several escapes."""
    body, start = token.text[1:-1], token.offset + 1
    if stray := _NOT_TEXT.search(body):
        raise source.error(start + stray.start(), _describe_stray(stray[0]))
    value, done = bytearray(), 0
    for escape in _ESCAPE.finditer(body):
        value += body[done : escape.start()].encode()
        try:
            value += _escaped_bytes(escape)
        except (KeyError, ValueError):
            problem = f"{escape[0]} is not a valid escape; write \\\\ for a backslash"
            raise source.error(start + escape.start(), problem) from None
        done = escape.end()
    return bytes(value) + body[done:].encode()


def _escaped_bytes(escape: re.Match[str]) -> bytes:
    kind = str(escape.lastgroup)
    text = escape[kind]
    if kind == "letter":
        return _LETTERS[text].encode()
    if kind in _BASES:
        return bytes([int(text, _BASES[kind])])
    digits = text.replace("\\", "").replace("u", "")
    return bytes.fromhex(digits).decode("utf-16-be" if kind == "utf16" else "utf-32-be").encode()


def _describe_stray(character: str) -> str:
    if character in "\"'":
        return f"this string has no closing {character} on its line"
    if _NOT_TEXT.match(character):
        return "this is not UTF-8 text; is the file binary, or in another encoding?"
    if character < " ":
        return f"unexpected control character {character!r}; is the file binary?"
    name = "" if character.isascii() else f" ({unicodedata.name(character, 'unnamed')})"
    return f"unexpected character {character!r}{name}"
