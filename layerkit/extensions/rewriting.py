"""From a preprocessed source to what g++ compiles. Every line keeps its number.

Only the user's own code is searched: that of the system's headers, torch's and ours is blanked.
"""

import re
from collections.abc import Iterator

from ..native.launches import NOT_CODE, Edit, with_emulated_launches, with_shared_pointers
from ..native.lexer import blank, blank_matches, closing, replace_nested
from .unsupported import refusals

_LINE_MARKER = re.compile(r'^# \d+ "(?P<file>.*)"(?P<flags>[ \d]*)$', re.M)
# As device/language.h defines these two.
_GLOBAL = "__attribute__((__flatten__))"
_SHARED = "thread_local __attribute__((__aligned__(65536)))"

_REPLACEMENTS = {
    r"(?<![\w.>:])(?:std\s*)?(?:::\s*)?exit(?=\s*\()": "::layerkit::host_exit",
    r"\b__assert_fail\b": "::layerkit::failed_assert",
    # Methods that torch 1.x had, which no header can add to a class.
    r"=\s*at::globalContext\(\)\s*\.\s*(?:lazyInitCUDA|getTHCState)\(\)": "= nullptr",
    r"at::globalContext\(\)\s*\.\s*(?=getCurrentCUDAStream)": "at::cuda::",
}
_RETURNS_STATUS = re.compile(r"\b(?:int|bool|cudaError_t)\s+\w+\s*\([^(){};]*\)\s*\{")
_KERNEL = re.compile(r"\b__global__\b[^(;{]*?(\w+)\s*\(")
_VOID_POINTER = re.compile(
    r"\(\s*(?:const\s+)?void\s*\*\s*\)\s*&?\s*(?P<kernel>(?P<name>\w+)(?:\s*<[^;(){}]*>)?)"
)
# As in `x.contiguous().data_ptr<float>() + offset`, perhaps within a cast.
_TENSOR = re.compile(r"(\w+)\s*(?:\.\s*\w+\s*\(\s*\)\s*)*?(?:\.|->)\s*\w*(?:data|accessor)\w*\s*\(")
_TEMPLATE_ARGUMENTS = r"<[\w\s:,*]*>(?=\s*[({>:,\w*&])"


def rewritten(preprocessed: str, has_kernels: bool) -> str:
    """Rewrite a .cpp file, or with `has_kernels` a .cu file."""
    text = _edited(preprocessed, refusals(_users_code(preprocessed), has_kernels))
    text = _edited(text, _repairs(_users_code(text)))
    if not has_kernels:
        return text
    text = _edited(text, _kernels_as_pointers(_users_code(text)))
    text = re.sub(r"\b__global__\b", _GLOBAL, text)
    text = re.sub(r"\b__shared__\b", _SHARED, with_shared_pointers(text))
    return with_emulated_launches(text, _label)


def _users_code(text: str) -> str:
    """Blank the system's headers, and the directives and literals of the rest."""
    parts, start, file, system = [], 0, "", set()
    for marker in _LINE_MARKER.finditer(text):
        part = text[start : marker.start()]
        parts.append(blank(part) if file in system else part)
        start, file = marker.start(), marker["file"]
        if {"1", "3"} <= set(marker["flags"].split()):  # it is entered, and is the system's
            system.add(file)
    return blank_matches(NOT_CODE, "".join(parts) + text[start:])


def _edited(text: str, edits: Iterator[Edit]) -> str:
    """Make edits that do not overlap. The line ends and markers of what they replace stay."""
    parts, position = [], 0
    for start, end, replacement in sorted(edits):
        _, *rest = text[start:end].split("\n")
        kept = (f"\n{line}" if line.startswith("#") else "\n" for line in rest)
        parts += [text[position:start], replacement, *kept]
        position = end
    return "".join(parts) + text[position:]


def _repairs(code: str) -> Iterator[Edit]:
    for pattern, replacement in _REPLACEMENTS.items():
        for match in re.finditer(pattern, code):
            yield Edit(*match.span(), replacement)
    # Many a launcher is declared `int`, and returns nothing. On the host that does no harm.
    for head in _RETURNS_STATUS.finditer(code):
        end = closing(code, head.end() - 1)
        yield Edit(end, end, "if (!lk_is_in_kernel()) return {};")


def _kernels_as_pointers(code: str) -> Iterator[Edit]:
    """Make each `(void*)kernel` something that cudaLaunchKernel can launch."""
    kernels = set(_KERNEL.findall(code))
    for cast in _VOID_POINTER.finditer(code):
        if cast["name"] in kernels:
            yield Edit(cast.start(), cast.start("kernel"), "::layerkit::launchable<")
            yield Edit(cast.end(), cast.end(), f'>("{cast["name"]}")')


def _label(kernel: str, arguments: str, code: str) -> str:
    """Name a kernel and then each argument of one launch, with commas between, for launching.py.

    An argument has the name of its tensor, if the launch shows one, and else that of the parameter.
    """
    given = _split(arguments)
    declared = re.finditer(rf"\bvoid\s+{kernel}\s*(?=\()", code)
    lists = (_split(code[each.end() + 1 : closing(code, each.end())]) for each in declared)
    parameters = [each for each in lists if len(each) == len(given)]
    names = [kernel]
    for position, argument in enumerate(given):
        declaration = parameters[-1][position].partition("=")[0] if parameters else ""
        words = re.findall(r"[A-Za-z_]\w*", declaration)
        if tensor := _TENSOR.search(argument):
            names.append(f"tensor {tensor[1]}")
        else:
            names.append(f"argument {words[-1] if words else position + 1}")
    return ",".join(names)


def _split(items: str) -> list[str]:
    """Split arguments or parameters at their commas. Template arguments are dropped."""
    parts, depth = [""], 0
    for letter in replace_nested(_TEMPLATE_ARGUMENTS, " ", items):
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += letter
    return parts
