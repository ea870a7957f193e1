"""Running the user's code where an exception is an outcome, and not the end of the work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from .recorder import Crash

T = TypeVar("T")


@dataclass(frozen=True)
class Refusal:
    """The code raised, as it may for inputs outside its domain."""

    error: Exception


def attempt(
    run: Callable[..., T], *arguments: object, caught: type[Crash] | tuple[()] = ()
) -> T | Refusal:
    """Return `run(*arguments)`, or a `Refusal` if it raises.

    A `Crash` or a `MemoryError` is no refusal, and goes on up. `caught=Crash` makes a crash one.
    """
    try:
        return run(*arguments)
    except Exception as error:
        if isinstance(error, Crash | MemoryError) and not isinstance(error, caught):
            raise
        return Refusal(error)
