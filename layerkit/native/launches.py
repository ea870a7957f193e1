"""Rewriting the two pieces of CUDA's syntax that g++ cannot be taught by a header.

    k<T><<<grid, block>>>(x)      ::layerkit::kernel("k", [=](auto... a) { k<T>(a...); })
                                      .on(grid, block)(x)
    extern __shared__ T name[];   T (*const name) = lk::DynamicShared();

The prelude must define what these call. The lambda leaves it to the compiler to choose among
overloads and to deduce template arguments. Both rewrites keep every line at its number.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .lexer import COMMENT, LITERAL, blank_matches, closing

_LAUNCH = re.compile(r"(?<!operator)(?P<opening><\s*<\s*<)[^;]*?(?P<closing>>\s*>\s*>)\s*\(")
# The preprocessor's line markers may come between any two tokens.
NOT_CODE = re.compile(rf"^#.*|{LITERAL}", re.M)
_NAME_BACKWARDS = re.compile(r"\s*(\w+)(?:\s*::\s*\w+)*")
_NULL = re.compile(r"\b__null\b")  # what the preprocessor makes of NULL
_DYNAMIC_SHARED = re.compile(
    rf"""{COMMENT} | {LITERAL}
    | \b(?P<qualifiers>extern\s+(?:volatile\s+)?__shared__ | __shared__\s+extern)\b
      (?P<type>[^;\[]*?) \b(?P<name>\w+) (?P<brackets>\s*\[\s*\]) (?P<rows>(?:\s*\[[^\]]+\])*)""",
    re.VERBOSE,
)


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


# Gives the string for a launch, from the kernel's name, the launch's arguments and the whole code.
Label = Callable[[str, str, str], str]


def with_emulated_launches(preprocessed: str, label: Label | None = None) -> str:
    """Rewrite each `<<<...>>>` as a call. It takes preprocessed text, as macros hide launches."""
    code = blank_matches(NOT_CODE, preprocessed)
    parts, position = [], 0
    for start, end, replacement in _launch_edits(code, label):
        lost_newlines = "\n" * code.count("\n", start, end)
        parts += [preprocessed[position:start], replacement, lost_newlines]
        position = end
    return "".join(parts) + preprocessed[position:]


def _launch_edits(code: str, label: Label | None) -> Iterator[Edit]:
    """Give the edits for all launches, from the first position to the last."""
    backwards = code[::-1]  # a kernel's name is found from its end, and `re` searches only forwards
    for launch in _LAUNCH.finditer(code):
        end_of_name = _before_template_arguments(code, launch.start())
        name = _NAME_BACKWARDS.match(backwards, len(code) - end_of_name)
        if name is None:
            continue  # and the compiler says what is wrong
        start, kernel = len(code) - name.end(), name[1][::-1]
        end = closing(code, launch.end() - 1)
        if label:
            kernel = label(kernel, code[launch.end() : end], code)
        yield Edit(start, start, f'::layerkit::kernel("{kernel}", [=](auto... layerkit_) {{ ')
        yield Edit(*launch.span("opening"), "(layerkit_...); }).on(")
        yield Edit(*launch.span("closing"), ")")
        # NULL would be an integer by the time that it has passed through the lambda.
        for null in _NULL.finditer(code, launch.end(), end):
            yield Edit(*null.span(), "nullptr")


def _before_template_arguments(code: str, end: int) -> int:
    """Go back from `end` over spaces and any <...>, to the end of the name before them."""
    depth = 0
    for position in reversed(range(end)):
        if code[position] == ">":
            depth += 1
        elif depth == 0 and not code[position].isspace():
            return position + 1
        elif code[position] == "<":
            depth -= 1
    return 0


def with_shared_pointers(source: str) -> str:
    """Rewrite each `extern __shared__` array as a pointer to the launch's shared memory.

    It takes text that is not yet preprocessed, since the prelude makes `__shared__` a macro.
    """
    return _DYNAMIC_SHARED.sub(_as_pointer, source)


def _as_pointer(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]  # a comment or a literal
    volatile = "volatile" if "volatile" in match["qualifiers"] else ""
    lost_newlines = "\n" * (match["qualifiers"] + match["brackets"]).count("\n")
    pointer = f"{match['type']}(*const {match['name']}){match['rows']}"
    return f"{volatile}{pointer} = lk::DynamicShared(){lost_newlines}"
