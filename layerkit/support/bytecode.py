"""What a Python function's code shows without being run."""

import dis
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from types import CodeType


def ignores_arguments(method: object, positions: tuple[int, ...]) -> bool:
    """Decide whether a function uses these positional arguments for nothing but their length.

    In doubt, as for a wrapper that takes *args, it uses them.
    """
    code = getattr(method, "__code__", None)
    return code is not None and _ignores(code, positions)


def returns_a_value(method: object) -> bool:
    """Decide whether a function has a `return` of something that it computed."""
    return any(
        each.opname == "RETURN_VALUE" and before.opname != "LOAD_CONST"
        for before, each in pairwise(_instructions(method))
    )


def assigns_to(method: object, attribute: str) -> bool:
    return any(
        each.opname == "STORE_ATTR" and each.argval == attribute for each in _instructions(method)
    )


def _instructions(method: object) -> Iterable[dis.Instruction]:
    code = getattr(method, "__code__", None)
    return dis.get_instructions(code) if code else ()


@lru_cache(maxsize=256)
def _ignores(code: CodeType, positions: tuple[int, ...]) -> bool:
    names = {
        code.co_varnames[min(i, code.co_argcount, len(code.co_varnames) - 1)] for i in positions
    }
    if names.intersection(code.co_cellvars):  # an inner function has them
        return False
    for before, each in pairwise(dis.get_instructions(code)):
        loaded = each.argval if isinstance(each.argval, tuple) else (each.argval,)
        if "LOAD_FAST" in each.opname and names.intersection(loaded) and before.argval != "len":
            return False
    return True
