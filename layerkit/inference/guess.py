"""A guess at a layer's inputs, and the two ways in which a search ends."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..blob import Array
from ..checks import Case, Options, Report
from ..inputs.patterns import Pattern

LARGEST_SIZE = 256  # of an axis; a larger number in a message is no size to try


@dataclass(frozen=True)
class Fixed(Pattern):
    """A bottom whose values are settled, as are the user's own. No repair changes it."""

    values: Array | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Guess:
    """Inputs for one check. The options and skips come on top of the user's own."""

    bottoms: tuple[Pattern, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()  # a repeated option's value is a tuple
    tops: int | None = None
    skip: tuple[str, ...] = ()
    in_place: bool = False
    dtype: str | None = None

    def with_bottom(self, i: int, pattern: Pattern) -> Guess:
        return replace(self, bottoms=(*self.bottoms[:i], pattern, *self.bottoms[i + 1 :]))

    def with_options(self, options: dict[str, Any]) -> Guess:
        return replace(self, options=tuple(sorted((dict(self.options) | options).items())))

    def without_option(self, name: str) -> Guess:
        return replace(self, options=tuple(each for each in self.options if each[0] != name))

    def skipping(self, *names: str) -> Guess:
        return replace(self, skip=tuple(sorted({*self.skip, *names})))

    def added_to(self, given: Options) -> Options:
        """Give a check's keywords with what this guess adds to them."""
        tops = given.tops if self.tops is None else self.tops
        skip = [*given.skipped, *self.skip] if self.skip else given.skip
        in_place, dtype = given.in_place or self.in_place, self.dtype or given.dtype
        return replace(given, tops=tops, skip=skip, in_place=in_place, dtype=dtype)

    def case(self, given: Options) -> Case:
        """Draw the bottoms, to the same values as a check that is given `arguments`."""
        bottoms = [each.values if isinstance(each, Fixed) else each for each in self.bottoms]
        return Case.of(bottoms, self.added_to(given))

    @property
    def arguments(self) -> list[str]:
        """Write it for `layerkit check`, leaving out the bottoms that are the user's own."""
        pairs = [("-b", str(each)) for each in self.bottoms if not isinstance(each, Fixed)]
        for name, value in self.options:
            if name == "param_str":
                pairs.append(("--param-str", value))
            else:
                pairs.append(("-o", f"{name}={_written(value)}"))
        if self.tops is not None:
            pairs.append(("--tops", str(self.tops)))
        if self.dtype:
            pairs.append(("--dtype", self.dtype))
        pairs += [("--skip", name) for name in self.skip]
        words = [word for pair in pairs for word in pair]
        return [*words, "--in-place"] if self.in_place else words

    @property
    def bottom_list(self) -> str:
        """Write the bottoms for `lk.check`."""
        return "[" + ", ".join(f'"{each}"' for each in self.bottoms) + "]"

    def spelt(self, in_python: bool) -> str:
        """Write it for a message, as the user would type it."""
        if not in_python:
            return shlex.join(self.arguments) or "no bottoms"
        is_drawn = self.bottoms and not any(isinstance(each, Fixed) for each in self.bottoms)
        parts = [self.bottom_list] if is_drawn else []
        parts += [f"{name}={value!r}" for name, value in self.options]
        if self.tops is not None:
            parts.append(f"tops={self.tops}")
        if self.dtype:
            parts.append(f"dtype={self.dtype!r}")
        if self.skip:
            parts.append(f"skip={list(self.skip)!r}")
        if self.in_place:
            parts.append("in_place=True")
        return ", ".join(parts) or "no bottoms"


Guesses = Iterator[Guess]


def _written(value: Any) -> str:
    """Write an option's value so that `--option` reads it back."""
    if isinstance(value, tuple):
        return ",".join(map(repr, value))
    if isinstance(value, str) and value.isidentifier():
        return f'"{value}"' if value.lower() in _KEYWORDS else value
    return repr(value)


_KEYWORDS = "true", "false", "none"  # which `--option` does not read as text


class Checked(NamedTuple):
    """A report, and the inputs that it is about."""

    report: Report
    guess: Guess

    @property
    def arguments(self) -> list[str]:
        """What to add to the user's own arguments, for `layerkit check` to repeat the check."""
        return self.guess.arguments


class NoInputs(NamedTuple):
    """The search gave up. `str` says so in one line."""

    layer: str
    tried: str  # such as "212 guesses, with 1 or 2 bottoms"
    nearest: str  # the guess that got furthest, as the user would type it
    objection: str  # what the layer said to that one
    is_usual: bool = False  # it said the same to most, so the fault may lie in its code
    advice: str = ""  # on its code

    def __str__(self) -> str:
        objection = f"{self.objection.rstrip('.')}. {self.advice}".rstrip()
        lead = f"The furthest was {self.nearest}, where it last objected"
        if self.is_usual:
            lead = "To most of them it said"
        return f"found no inputs for {self.layer} in {self.tried}. {lead}: {objection}"
