"""Refusals in place of the code that needs what the emulator lacks, so that the rest compiles.

A statement that uses such a thing becomes a call that names it. The rest of its block goes too: it
could not be reached, and may use what the statement declares. A declaration outside any function is
dropped, and whatever then uses its name is treated in the same way.
"""

import json
import re
from collections.abc import Iterator

from ..native.launches import Edit
from ..native.lexer import blank, closing, without_template_arguments
from ..native.statements import statement_at

_LIBRARIES = {
    "cuBLAS": r"cublas(?!Handle_t|Status_t)[A-Z]\w*|CUBLAS_(?!STATUS_SUCCESS)\w+|THCudaBlas_\w+"
    r"|cuda\s*::\s*blas",
    "cuRAND": r"curand(?:[A-Z_]\w*|(?=\s*\())|PhiloxCudaState|CUDAGeneratorImpl",
    "cuDNN": r"cudnn[A-Z]\w*|CUDNN_\w+",
    "cuFFT": r"cufft[A-Z]\w*|CUFFT_\w+",
    "cuSPARSE": r"cusparse[A-Z]\w*|CUSPARSE_\w+",
    "cuSOLVER": r"cusolver[A-Z]\w*|CUSOLVER_\w+",
    "TH's BLAS": r"TH(?:Float|Double)Blas_\w+",
    "CUTLASS": r"(?:cutlass|cute)(?=\s*::)|(?<=namespace )(?:cutlass|cute)",
    "CUB": r"cub(?=\s*::)|(?<=namespace )cub",
    "Thrust": r"thrust(?=\s*::)|(?<=namespace )thrust",
    "cooperative groups": r"cooperative_groups|cudaLaunchCooperativeKernel",
    "tensor cores": r"nvcuda|wmma",
    "textures": r"cudaTexture\w+|tex[123]D\w*",
    "ATen's own kernel templates": r"CUDA_tensor_apply\d|gpu_kernel(?:_with_scalars)?(?=\s*\()",
    "half precision's intrinsics": r"(?:__h(?:add|sub|mul|div|fma|neg|abs|max|min|[gl][te]|eq|ne)2?"
    r"|h2?(?:exp|log|sqrt|rsqrt|rcp)|__\w*(?:half|bfloat16)2(?:2\w+|_rn)?|__(?:low|high)2\w+)(?=\s*\()",
}
_OF_KERNELS = {"inline PTX": r"(?:asm|__asm__|__asm)"}
# What comes before the brace of a block of statements, and not of a class or an initialiser.
_BEFORE_BLOCK = re.compile(
    r"(?:[)\];{}:]|\b(?:else|do|try|const|mutable|noexcept|override)|->[\w\s:<>,*&]+)\s*$"
)
_NEXT_LABEL = re.compile(r"[{(]|\b(?:case|default)\b")


def refusals(code: str, has_kernels: bool) -> Iterator[Edit]:
    """Give the edits for preprocessed code whose literals are blank. They do not overlap."""
    lacking = _LIBRARIES | _OF_KERNELS if has_kernels else dict(_LIBRARIES)
    edits: list[Edit] = []
    while use := _first_use(code, lacking):
        what, word = use
        span = _statements_from(code, word.start())
        if span:
            text = f"uses {what} ({' '.join(word[0].split())}), which the emulator lacks"
            edit = Edit(span.start, span.stop, f"::layerkit::refuse({json.dumps(text)});")
        else:
            span = _declaration_at(code, word.start())
            edit = Edit(span.start, span.stop, "")
            lacking[what] += "".join(f"|{name}" for name in _declared(code[span]))
        edits = [each for each in edits if not span.start <= each.start < span.stop] + [edit]
        gone = blank(code[span])
        code = code[: span.start] + ";" + gone[1:] + code[span.stop :]
    return iter(edits)


def _first_use(code: str, lacking: dict[str, str]) -> tuple[str, re.Match[str]] | None:
    found = ((what, re.search(rf"\b(?:{words})\b", code)) for what, words in lacking.items())
    uses = [(what, word) for what, word in found if word]
    return min(uses, key=lambda use: use[1].start(), default=None)


def _statements_from(code: str, position: int) -> slice | None:
    """Find the statement at `position`, if there is one, with those that can only run after it."""
    for opening in reversed(_open_braces(code, position)):
        if not _BEFORE_BLOCK.search(code[:opening].rstrip()[-200:]):
            continue
        block = slice(opening + 1, closing(code, opening))
        statement = statement_at(code, block, position)
        if statement and statement.is_conditional:  # the body of an `if`, with no braces
            return statement.span
        if statement:
            return slice(statement.span.start, _next_label(code, statement.span.stop, block.stop))
    return None


def _open_braces(code: str, position: int) -> list[int]:
    braces: list[int] = []
    for brace in re.finditer("[{}]", code[:position]):
        if brace[0] == "{":
            braces.append(brace.start())
        else:
            del braces[-1:]
    return braces


def _next_label(code: str, position: int, stop: int) -> int:
    """Find the next label of a switch in this block, or else its end."""
    while mark := _NEXT_LABEL.search(code, position, stop):
        if mark[0] not in "{(":
            return mark.start()
        position = closing(code, mark.start())
    return stop


def _declaration_at(code: str, position: int) -> slice:
    start = max(code.rfind(mark, 0, position) for mark in ";{}") + 1
    start += len(code[start:position]) - len(code[start:position].lstrip())
    end = re.compile(r"[;{]|\Z").search(code, position)
    assert end
    return slice(start, closing(code, end.start()) + 1 if end[0] == "{" else end.end())


def _declared(declaration: str) -> list[str]:
    """Give the name that a declaration declares, if it has one."""
    head = re.split(r"[(\[={;]", without_template_arguments(declaration))[0]
    return [name for name in re.findall(r"\w+", head)[-1:] if "operator" not in head]
