"""The inputs file: a line for each check, with a type and then `layerkit check`'s arguments."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..inputs.patterns import is_file
from ..native.lexer import decode
from .rows import Found, Line, Row

_HEADING = (
    "# One check on each line: a layer's type, and then the arguments of `layerkit check`.\n"
    "# Run them with `layerkit audit FORK --inputs FILE`. A layer with no line is inferred.\n"
)
_TAKE_A_BOTTOM = "-b", "--bottom"
_TAKE_A_FILE = "--load", "--proto", "--caffe-root"
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_COMMENT = re.compile(rf"({_QUOTED})|(?:^|(?<=\s))#.*")  # as in a shell, where a#b is one word
_UNUSUAL_SPACE = re.compile(rf"({_QUOTED})|\s")  # such as a web page's no-break space


def read_text(path: Path) -> str:
    return decode(path.read_bytes())


def lines_of(text: str, path: Path) -> Iterator[Line]:
    """Split each line as a shell would. One that ends in a backslash goes on in the next."""
    start, words = 0, list[str]()
    for number, line in enumerate([*text.split("\n"), ""], 1):
        start = start if words else number
        line = _COMMENT.sub(lambda match: match[1] or "", line).rstrip()
        line = _UNUSUAL_SPACE.sub(lambda match: match[1] or " ", line)
        try:
            words += shlex.split(line.removesuffix("\\"))
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {str(error).lower()}") from None
        if words and not line.endswith("\\"):
            yield Line(f"{path}, line {start}", words[0], _with_full_paths(words[1:], path.parent))
            words = []


def _with_full_paths(words: Sequence[str], folder: Path) -> list[str]:
    """Take the files that a line names as lying beside the inputs file."""
    found: list[str] = []
    for word in words:
        flag, equals, value = word.partition("=")
        for each in (flag, value) if equals and flag in _TAKE_A_FILE + _TAKE_A_BOTTOM else (word,):
            before = found[-1] if found else ""
            if before in _TAKE_A_FILE or (before in _TAKE_A_BOTTOM and is_file(each)):
                each = str(folder.absolute() / Path(each).expanduser())
            found.append(each)
    return found


def saved_text(given: str, rows: Sequence[Row], name_of: Callable[[Found], str]) -> str:
    """Add a line for each layer that the `given` text lacks. That text stays as it is.

    Inputs that gave no verdict become a comment, since as a line they would count as the user's.
    """
    text = given.rstrip("\n") + "\n" if given.strip() else _HEADING
    known = set(text.split("\n"))
    for row in rows:
        if row.task.line is None and row.status != "no-backward":
            line = shlex.join([name_of(row.layer), *row.inferred])
            if row.lacks_verdict or "\n" in line:
                line = f"# {' '.join(line.split())}  # {row.status}"
            if line not in known:
                text += f"{line}\n"
    return text
