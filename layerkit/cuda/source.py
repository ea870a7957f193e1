"""A user's CUDA source as one text, with `#line` directives that point back at their own lines."""

import linecache
import re
from dataclasses import dataclass
from pathlib import Path

from ..native.lexer import line_directive, without_comments
from .errors import CompileError


@dataclass(frozen=True)
class Origin:
    """The line of Python that handed over a source text."""

    file: str
    line: int


def read_source(source: str | Path, origin: Origin) -> str:
    """Give the source with its local headers inlined, so that the text alone is the cache's key."""
    if isinstance(source, Path):
        return _read_file(source, set())
    start = _line_of_literal(source, origin)
    name = origin.file if start else "<source>"
    return _inline_headers(source, name, start or 1, Path(origin.file).parent, set())


def _line_of_literal(source: str, origin: Origin) -> int | None:
    """Find the line of Python at which `source` is written letter for letter, if there is one."""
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
    """Replace each #include of a file in `folder` by its text, or by nothing if it is `seen`."""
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
            # A comment may have left a backslash, which would join the two lines.
            lines += (line.rstrip(" \\"), line_directive(number + 1, name))
        else:
            lines.append("" if re.match(r"\s*#\s*pragma\s+once\b", line) else line.rstrip())
    return "\n".join(lines)
