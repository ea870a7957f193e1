"""A user's CUDA source as one text, with `#line` directives that point back at their own lines."""

import linecache
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .errors import CompileError

_COMMENT_OR_LITERAL = (
    r"""(?s)//(?:\\\n|[^\n])*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')"""
)


@dataclass(frozen=True)
class Origin:
    """The line of Python that handed over a source text."""

    file: str
    line: int


def read_source(source: str | Path, origin: Origin) -> str:
    """Local headers are inlined, so that the text alone decides what is compiled and cached."""
    if isinstance(source, Path):
        return _read_file(source, set())
    start = _line_of_literal(source, origin)
    name = origin.file if start else "<source>"
    return _inline_headers(source, name, start or 1, Path(origin.file).parent, set())


def blank(text: str) -> str:
    """Spaces in place of `text`, which keep every line and column where it was."""
    return re.sub(r"(?!\\\n).", " ", text)  # a macro's continuations stay


def without_comments(text: str) -> str:
    return re.sub(_COMMENT_OR_LITERAL, lambda match: match[1] or blank(match[0]), text)


def line_directive(line: int, file: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in os.fsencode(file)
    )
    return f'#line {line} "{escaped}"'


def _line_of_literal(source: str, origin: Origin) -> int | None:
    """None for a text that is built at run time, or spelt with escapes."""
    linecache.checkcache(origin.file)
    python = "".join(linecache.getlines(origin.file))
    starts = [
        python.count("\n", 0, match.start()) + 1 for match in re.finditer(re.escape(source), python)
    ]
    return min(starts, key=lambda start: abs(start - origin.line), default=None)


def _read_file(path: Path, seen: set[Path]) -> str:
    seen.add(path.resolve())
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return _inline_headers(text, str(path), 1, path.parent, seen)


def _inline_headers(text: str, name: str, start: int, folder: Path, seen: set[Path]) -> str:
    lines = [line_directive(start, name)]
    # Dropping comments here means that none can open on an #include line and swallow a header.
    for number, line in enumerate(without_comments(text).split("\n"), start):
        include = re.match(r'\s*#\s*include\s*(?:"([^"]+)"|<(caffe/[^>]+)>)', line)
        header = (include[1] or include[2]) if include else ""
        if header.startswith("caffe/"):
            raise CompileError(
                f"{name}:{number}: Caffe's header {header} is not available. Keep only the "
                "__global__ and __device__ functions, and launch them from forward_gpu and "
                "backward_gpu. CUDA_KERNEL_LOOP and FLT_MAX are already defined."
            )
        if header and (folder / header).is_file():
            if (folder / header).resolve() not in seen:
                lines.append(_read_file(folder / header, seen))
            lines.append(line_directive(number + 1, name))
        elif re.match(r"\s*#\s*(else|endif)\b", line):
            # A header inside a branch that is not taken counts as lines, and its #line is ignored.
            lines += (line, line_directive(number + 1, name))
        else:
            lines.append("" if re.match(r"\s*#\s*pragma\s+once\b", line) else line.rstrip())
    return "\n".join(lines)
