"""Small pieces of messages: counts, lists, suggestions, and what an exception said."""

import difflib
import traceback
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Vocabulary(NamedTuple):
    """The words of one kind of layer. They come before those of checks/sentences/."""

    phrases: Mapping[str, str] = {}  # for nouns and phrases, by the name of their slot
    findings: Mapping[tuple[Any, str], Mapping[str, str]] = {}  # by severity and code, then kind
    noun: str = "blob"  # for what has a gradient


def counted(number: int, noun: str, plural: str = "") -> str:
    """'1 top', '2 tops'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    """'a, b and c'."""
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def few(names: Sequence[str]) -> str:
    """'a, b, c, d and 9 others', or nothing if there are no names."""
    shown = names if len(names) < 6 else [*names[:4], counted(len(names) - 4, "other")]
    return listed(shown) if shown else ""


def suggestion(name: str, known: Iterable[str], likeness: float = 0.5) -> str:
    """A sentence that offers the known name nearest to `name`, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=likeness)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def type_suggestion(name: str, known: Iterable[str]) -> str:
    """Offer a layer type only for a slip of a letter or two: ROIPooling is no misspelt Pooling."""
    return suggestion(name, (other for other in known if abs(len(other) - len(name)) <= 1), 0.8)


def first_line(error: BaseException) -> str:
    """An exception's type and the start of its message, to go inside a sentence."""
    text = str(error).partition("\n")[0]
    if not text and error.__traceback__:  # as from a bare assert, whose source says more
        source = traceback.extract_tb(error.__traceback__)[-1].line
        text = f"`{source}`" if source else ""
    return f"{type(error).__name__}: {text}".rstrip(":. ")


def add_context(error: BaseException, context: str) -> None:
    """Add a line to an exception's message. Its type and traceback stay the user's own."""
    plain = type(error).__str__ is BaseException.__str__
    if plain and len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = ("\n".join((*error.args, context)),)
    else:
        error.add_note(context)


def told_apart(one: float, other: float) -> tuple[str, str]:
    """Write two numbers with six digits, or with as many more as show that they differ."""
    pairs = [(f"{one:.{digits}g}", f"{other:.{digits}g}") for digits in range(6, 18)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])
