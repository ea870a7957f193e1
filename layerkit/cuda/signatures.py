"""Finds the kernels in CUDA source, and reads their parameters."""

import re
from dataclasses import dataclass

from ..native.lexer import PARENTHESES, active_branches, bare_code

DTYPE = "Dtype"  # stands for a kernel's type parameter, whatever its author called it

# The `struct` code of each type that a kernel may take.
TYPE_CODES = {
    "float": "f",
    "double": "d",
    "bool": "?",
    "int": "i",
    "unsigned int": "I",
    "long": "l",
    "unsigned long": "L",
    "long long": "q",
    "unsigned long long": "Q",
    "size_t": "N",
}
_SYNONYMS = {
    "unsigned": "unsigned int",
    "long int": "long",
    "long long int": "long long",
    "unsigned long int": "unsigned long",
    "unsigned long long int": "unsigned long long",
    "int32_t": "int",
    "uint32_t": "unsigned int",
    "int64_t": "long long",
    "uint64_t": "unsigned long long",
}
_QUALIFIERS = ("const", "volatile", "__restrict__", "__restrict")

LAUNCH_BOUNDS = rf"__launch_bounds__\s*{PARENTHESES}"


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # DTYPE, or a key of TYPE_CODES
    is_pointer: bool
    is_restricted: bool

    def __str__(self) -> str:
        return f"{self.type}{'*' if self.is_pointer else ''} {self.name}"


@dataclass(frozen=True)
class Signature:
    name: str
    namespaces: tuple[str, ...]
    type_parameter: str  # empty unless the kernel is a template
    parameters: tuple[Parameter, ...]
    launch_bounds: str

    @property
    def entry(self) -> str:
        return f"layerkit_entry_{self.name}"


class _UnsupportedError(Exception):
    pass


def find_kernels(code: str) -> tuple[dict[str, Signature], dict[str, str]]:
    """The kernels that can be launched, and why each other cannot. `code` has no comments."""
    signatures: dict[str, Signature] = {}
    refusals: dict[str, str] = {}
    for head, namespaces in _kernel_heads(code):
        bounds = re.search(LAUNCH_BOUNDS, head)
        head = re.sub(LAUNCH_BOUNDS, " ", head)
        # A specialisation, `name<float>(...)`, does not match: it is reached through its template.
        declarator = re.search(r"(?s)(\w+)\s*\(([^()]*(?:\([^()]*\)[^()]*)*)\)\s*$", head)
        if not declarator or re.search(r"template\s*<\s*>", head):
            continue
        name = declarator[1]
        try:
            if name in signatures or name in refusals:
                raise _UnsupportedError("it is defined twice; give each kernel its own name")
            type_parameter = _type_parameter(head)
            parameters = _parameters(declarator[2], type_parameter)
        except _UnsupportedError as reason:
            signatures.pop(name, None)
            refusals[name] = str(reason)
        else:
            signatures[name] = Signature(
                name, namespaces, type_parameter, parameters, bounds[0] if bounds else ""
            )
    return signatures, refusals


def _kernel_heads(code: str) -> list[tuple[str, tuple[str, ...]]]:
    """The text before each kernel's opening brace, and the named namespaces around it."""
    code = bare_code(active_branches(code))
    heads = []
    scopes: list[str] = []
    for text, delimiter in re.findall(r"([^{};]*)([{};]|\Z)", code):
        if delimiter == "{":
            if re.search(r"\b__global__\b", text):
                heads.append((text, tuple(filter(None, scopes))))
            namespace = re.search(r"\bnamespace\s+([\w:]+)\s*$", text)
            scopes.append(namespace[1] if namespace else "")
        elif delimiter == "}":
            del scopes[-1:]  # a stray brace is for the compiler to report
    return heads


def _type_parameter(head: str) -> str:
    if not re.search(r"\btemplate\b", head):
        return ""
    template = re.search(r"\btemplate\s*<\s*(?:typename|class)\s+(\w+)\s*>", head)
    if not template:
        raise _UnsupportedError(
            "a kernel's only template parameter is its float type, as in "
            "`template <typename Dtype>`; pass the others as arguments, or make them constants"
        )
    return template[1]


def _parameters(text: str, type_parameter: str) -> tuple[Parameter, ...]:
    if text.strip() in ("", "void"):
        return ()
    return tuple(
        _parameter(declaration, position, type_parameter)
        for position, declaration in enumerate(text.split(","), 1)
    )


def _parameter(declaration: str, position: int, type_parameter: str) -> Parameter:
    tokens = re.findall(r"\w+|\[\s*\]|\S", declaration.partition("=")[0].replace("std::", ""))
    stars = [token for token in tokens if token == "*" or re.fullmatch(r"\[\s*\]", token)]
    words = [token for token in tokens if token not in (*stars, *_QUALIFIERS)]
    types = {name: name for name in TYPE_CODES} | _SYNONYMS
    if type_parameter:
        types[type_parameter] = DTYPE
    name = words.pop() if words and " ".join(words) not in types else f"#{position}"
    if " ".join(words) not in types or len(stars) > 1:
        raise _UnsupportedError(
            f"its parameter `{' '.join(declaration.split())}` is not one of "
            f"{', '.join(filter(None, (type_parameter, *TYPE_CODES)))}, or a pointer to one"
        )
    is_restricted = any(token.startswith("__restrict") for token in tokens)
    return Parameter(name, types[" ".join(words)], bool(stars), is_restricted)
