"""Limits that the user may set in the environment."""

import os
import re


def number(variable: str, unit: str) -> float | None:
    """Read a variable that holds a number of `unit`. None if it is not set."""
    given = os.environ.get(variable, "")
    if not re.fullmatch(r"(\d*\.?\d+)?", given):
        raise ValueError(f"{variable} must be a number of {unit}, not {given!r}")
    return float(given) if given else None


def gibibytes(variable: str, default: float) -> int:
    """Read a variable that holds a size in GiB, and give it in bytes."""
    given = number(variable, "GiB")
    return int((default if given is None else given) * 2**30)
