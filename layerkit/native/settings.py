"""Limits that the user may set in the environment."""

import os
import re
import sys


def number(variable: str, unit: str) -> float | None:
    """Read a variable that holds a number of `unit`. None if it is not set."""
    given = os.environ.get(variable, "")
    if not re.fullmatch(r"(\d*\.?\d+)?", given):
        raise ValueError(f"{variable} must be a number of {unit}, not {given!r}")
    return float(given) if given else None


def cores() -> int:
    """Count the cores that this process may use, which `taskset` limits."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def gibibytes(variable: str, default: float) -> int:
    """Read a variable that holds a size in GiB, and give it in bytes."""
    given = number(variable, "GiB")
    return int((default if given is None else given) * 2**30)
