"""Rewrites `kernel<<<grid, block>>>(arguments)` for launch.hpp, and keeps every line in place."""

import re

from .reading.outline import blank, closing

_LAUNCH = re.compile(r"(?<!operator)(<\s*<\s*<)[^;]*?(>\s*>\s*>)\s*\(")
# The preprocessor's line markers may come between any two tokens.
_NOT_CODE = re.compile(r"""^#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.M)
_NAME_BACKWARDS = re.compile(r"\s*(\w+)(?:\s*::\s*\w+)*")


def with_emulated_launches(preprocessed: str) -> str:
    code = _NOT_CODE.sub(lambda match: blank(match[0]), preprocessed)
    backwards, edits = code[::-1], []
    for launch in _LAUNCH.finditer(code):
        end_of_name = _before_template_arguments(code, launch.start())
        name = _NAME_BACKWARDS.match(backwards, len(code) - end_of_name)
        if name is None:
            continue  # and the compiler says what is wrong
        start = len(code) - name.end()
        edits += [
            (start, start, f'::layerkit::kernel("{name[1][::-1]}", [=](auto... layerkit_) {{ '),
            (*launch.span(1), "(layerkit_...); }).on("),
            (*launch.span(2), ")"),
        ]
        # NULL would be an integer by the time that it reaches the kernel.
        arguments = launch.end(), closing(code, launch.end() - 1)
        edits += [
            (*null.span(), "nullptr")
            for null in re.compile(r"\b__null\b").finditer(code, *arguments)
        ]
    parts, position = [], 0
    for start, end, text in edits:
        parts += [preprocessed[position:start], text, "\n" * code.count("\n", start, end)]
        position = end
    return "".join(parts) + preprocessed[position:]


def _before_template_arguments(code: str, end: int) -> int:
    depth = 0
    for position in range(end - 1, -1, -1):
        if not (depth or code[position].isspace() or code[position] == ">"):
            return position + 1
        depth += (code[position] == ">") - (code[position] == "<")
    return 0
