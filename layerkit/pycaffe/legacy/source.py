"""From a file's bytes to its syntax tree, whichever Python and editor it was written with."""

import ast
import codecs
import warnings
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from ..errors import LoadError


@dataclass(frozen=True)
class Source:
    path: Path
    content: bytes
    text: str
    tree: ast.Module
    notes: list[str]
    python3_error: SyntaxError | None  # set if only Python 2 can read it


def read(path: Path) -> Source:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise LoadError(f"cannot read {path}: {error.strerror}") from None
    text, notes = _decode(content)
    if "\0" in text:
        raise LoadError(f"{path} is a binary file, not Python source")
    with warnings.catch_warnings(action="ignore"):  # old strings have escapes such as "\sum"
        try:
            return Source(path, content, text, ast.parse(text, path), notes, None)
        except SyntaxError as error:
            first = error
    return Source(path, content, text, python2_tree(path, text, first), notes, first)


def python2_tree(path: Path, text: str, python3_error: SyntaxError | None = None) -> ast.Module:
    from .python2_syntax import parse_python2  # here, because fissix is slow to import

    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_python2(text)
    except SyntaxError as error:
        # The Python that read further is the one that the file was written for.
        further = max(python3_error or error, error, key=lambda each: each.lineno or 0)
        raise syntax_error(path, further) from None


def syntax_error(path: Path, error: SyntaxError) -> LoadError:
    return LoadError(f"{path}, line {error.lineno}: {error.msg}")


def _decode(content: bytes) -> tuple[str, list[str]]:
    notes = []
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", errors="replace")
    else:
        try:
            text = decode_source(content)
        except (SyntaxError, UnicodeDecodeError, LookupError):
            text = content.removeprefix(codecs.BOM_UTF8).decode("latin-1")
            notes.append("its bytes do not fit its encoding, so they were read as Latin-1")
    return text.replace("\r\n", "\n").replace("\r", "\n"), notes
