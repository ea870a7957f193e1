"""Python 2's syntax as a Python 3 tree, with the line numbers of the original."""

import ast
import io
import re
from functools import cache
from typing import Any

from fissix.pgen2 import parse, token, tokenize
from fissix.refactor import RefactoringTool

# Syntax only. What names and operators mean is settled as the code runs, where types are known.
_FIXERS = (
    *("except", "exec", "ne", "numliterals", "paren", "print", "raise", "repr", "tuple_params"),
    "unicode",
)


class _Converter(RefactoringTool):  # type: ignore[misc]
    def log_error(self, *args: Any, **kwargs: Any) -> None:
        raise  # fissix calls this while it handles the error


def parse_python2(text: str) -> ast.Module:
    try:
        converted = _converter().refactor_string(_expand_tabs(text + "\n"), "<layer>")
    except parse.ParseError as error:
        raise _invalid(error.context[1][0]) from None
    except tokenize.TokenError as error:
        raise _invalid(0, error.args[0]) from None  # its line is the last; Python 3 knows better
    lines = _original_lines(converted)
    try:
        tree = ast.parse(str(converted))
    except SyntaxError as error:
        raise _invalid(lines[error.lineno or 0], error.msg) from None
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            _move(node, lines)
    return tree


@cache
def _converter() -> _Converter:
    return _Converter([f"fissix.fixes.fix_{name}" for name in _FIXERS])


def _invalid(line: int, message: str = "invalid syntax") -> SyntaxError:
    return SyntaxError(message, ("", line, 0, ""))


def _expand_tabs(text: str) -> str:
    """Indent with spaces. In Python 2, a tab reaches the next multiple of 8."""
    in_strings: set[int] = set()
    for kind, _, start, end, _ in tokenize.generate_tokens(io.StringIO(text).readline):
        if kind == token.STRING:
            in_strings.update(range(start[0] + 1, end[0] + 1))
    return "\n".join(
        line if number in in_strings else re.sub(r"^[ \t]+", lambda m: m[0].expandtabs(8), line)
        for number, line in enumerate(text.split("\n"), 1)
    )


def _original_lines(converted: Any) -> list[int]:
    """For each converted line, the line that it came from. Fixers may add and join lines."""
    known: dict[int, int] = {}
    line = 1
    for leaf in converted.leaves():
        line += leaf.prefix.count("\n")
        if leaf.lineno and leaf.value.strip():  # a leaf that a fixer made has no line
            for extra in range(leaf.value.count("\n") + 1):
                known.setdefault(line + extra, leaf.lineno + extra)
        line += leaf.value.count("\n")
    lines = [1]
    for number in range(1, line + 1):
        lines.append(max(known.get(number, 0), lines[-1]))
    return lines


def _move(node: Any, lines: list[int]) -> None:
    node.lineno, node.end_lineno = lines[node.lineno], lines[node.end_lineno]
    # Columns have moved too. Without them a traceback underlines nothing, not the wrong part.
    node.col_offset = node.end_col_offset = -1
