"""The translation unit that a backend compiles: the user's source, and an entry per kernel."""

import re
from collections.abc import Iterable

from ..native.lexer import blank, line_directive
from .signatures import DTYPE, LAUNCH_BOUNDS, Signature

# Caffe's loop overflows when its last stride passes 2^31. This one stops at INT_MAX instead.
_PRELUDE = """\
#include <cfloat>
#include <climits>
#include <stddef.h>
#include <stdint.h>
#ifdef __NVCC__
#define LAYERKIT_KERNEL __device__
#else  // on the emulator it keeps its own frame, so that an overrun of that has the user's line
#define LAYERKIT_KERNEL __global__ __attribute__((__noipa__))
#endif
__device__ inline int layerkit_index(long long i) { return i < INT_MAX ? (int)i : INT_MAX; }
#define CUDA_KERNEL_LOOP(i, n) \\
  for (int i = layerkit_index((long long)blockIdx.x * blockDim.x + threadIdx.x); i < (n); \\
       i = layerkit_index(i + (long long)blockDim.x * gridDim.x))
"""


def translation_unit(code: str, signatures: Iterable[Signature], float_type: str) -> str:
    """Join the prelude, the user's code, and an `extern "C"` entry for each of `signatures`.

    A template has no C name, so the kernels become device functions, which the entries call.
    """
    code = re.sub(LAUNCH_BOUNDS, _line_ends_of, code)
    code = re.sub(r"\b__global__\b", "LAYERKIT_KERNEL", code)
    entries = [_entry(signature, float_type) for signature in signatures]
    generated = line_directive(1, "<layerkit>")
    return "\n".join((generated, _PRELUDE, code, "", generated, *entries, ""))


def _line_ends_of(match: re.Match[str]) -> str:
    """Blank a match but for its line continuations, since it may be part of a macro."""
    return "\\\n".join(map(blank, match[0].split("\\\n")))


def _entry(signature: Signature, float_type: str) -> str:
    declarations, arguments = [], []
    for position, parameter in enumerate(signature.parameters):
        c_type = float_type if parameter.type == DTYPE else parameter.type
        if parameter.is_pointer:
            c_type += "*"
        if parameter.is_restricted:
            c_type += " __restrict__"
        declarations.append(f"{c_type} layerkit_{position}")
        arguments.append(f"layerkit_{position}")
    kernel, bounds = signature.name, signature.launch_bounds
    if signature.type_parameter:
        kernel += f"<{float_type}>"
        bounds = re.sub(rf"\b{signature.type_parameter}\b", float_type, bounds)
    entry = (
        f'extern "C" __global__ void {bounds} {signature.entry}({", ".join(declarations)}) '
        f"{{ {kernel}({', '.join(arguments)}); }}"
    )
    if not signature.namespaces:
        return entry
    # The launch bounds may name constants of the kernel's namespace.
    namespace = "::".join(signature.namespaces)
    return f"namespace {namespace} {{ {entry} }} using {namespace}::{signature.entry};"
