"""How a fork's version of a stock layer differs from Caffe's, for which the built-in one stands.

Values are compared on inputs that suit the built-in layer, first as they are, and then with one
option changed at a time. `compare` tells random draws from a difference.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..checks import Options, Report, compare_layers
from ..cpp.stock import Changes
from ..inference import NO_EFFECT, Guess, Target, usable_guesses
from ..layer import BlobCount
from ..layer_rules import count_range
from ..support.attempt import Refusal, attempt
from ..support.wording import counted, first_line, listed
from .rows import Found

_RTOL = 1e-5  # C++ holds its options and many constants as floats
_MOST_SHOWN = 3  # options with which the values differ
# For an option of each kind: exact as floats, and small enough for the inferred shapes.
_OTHER_VALUES: dict[type, tuple[float, ...]] = {int: (1, 2, 3), float: (0.5,)}
_TEST_PHASE = ("phase", "TEST")


def declared_differences(layer: Found) -> Iterator[str]:
    """Say what the fork's messages show, for which nothing need be built."""
    changes = layer.changes or Changes((), (), ())
    for field in changes.defaults:
        usual = getattr(_built_in(layer), field.name, None)
        if usual == ():
            yield f"Its {field.name} is one number, and a list in Caffe."
            continue
        theirs = "which it never was in Caffe" if usual is None else f"and {_spelt(usual)} in Caffe"
        yield f"The default of {field.name} is {field.default or 'not set'}, {theirs}."
    if changes.options:
        names = list(dict.fromkeys(field.name for field in changes.options))
        yield f"It has {counted(len(names), 'option')} that Caffe's lacks: {listed(names)}."


def is_comparable(layer: Found) -> bool:
    return layer.is_changed and _built_in(layer) is not None


def measured_differences(layer: Found, ours: Target, seed: int) -> tuple[list[str], str]:
    """Give the differences in blob counts and values, and a sentence on what was compared."""
    theirs = Target.of_class(_built_in(layer), {})
    found = [
        *_counts("bottom", ours.num_bottoms, theirs.num_bottoms),
        *_counts("top", ours.num_tops, theirs.num_tops),
    ]
    read = set(re.findall(r"\w+", ours.origin.code))  # a message may serve other layers too
    names = read.intersection(option.name for option in ours.options) - set(NO_EFFECT)
    theirs, options = theirs.with_only(names), Options(rtol=_RTOL, seed=seed)
    guesses = usable_guesses(theirs, options)
    if not isinstance(guesses, list):
        return found, "Its values were not compared, since it lacks options that Caffe's needs."
    values, agreed, undecided = [], 0, 0
    for guess in _cases(guesses, theirs):
        outcome = attempt(_compared, ours, theirs, guess, options)
        if isinstance(outcome, Refusal):
            if guess is guesses[0]:  # a further case may be one that Caffe's refuses too
                said = first_line(outcome.error)
                values.append(f"On {_said(guess)}, it does not run as Caffe's does: {said}.")
        elif mismatch := _mismatch(outcome):
            values.append(f"On {_said(guess)}, with Caffe's as the reference: {mismatch}")
        elif outcome.verdict == "pass":
            agreed += 1
        else:
            undecided += 1
        if len(values) == _MOST_SHOWN or (values and guess is guesses[0]):
            break
    said = f"Its values are those of Caffe's in {counted(agreed, 'case')}." if agreed else ""
    if undecided:
        said += (
            f" {counted(undecided, 'case')} could not be compared in full, as when a layer is "
            "random or has no backward."
        )
    return [*found, *values], said.strip()


def _built_in(layer: Found) -> Any:
    from .. import layers  # only now, since it loads numba

    return getattr(layers, layer.type) if layer.type in layers.__all__ else None


def _counts(role: str, ours: BlobCount, theirs: BlobCount) -> Iterator[str]:
    def worded(rule: BlobCount) -> str:
        least, most = count_range(rule)
        least = int(min(max(least, 1), most))  # few layers bother to declare that they need one
        if most == math.inf:
            return f"{least} or more"
        return f"{least}" if least == most else f"{least} to {most}"

    if worded(ours) != worded(theirs):
        yield f"Its number of {role}s is {worded(ours)}, and {worded(theirs)} in Caffe."


def _cases(guesses: list[Guess], theirs: Target) -> Iterator[Guess]:
    yield from guesses
    first = guesses[0]
    yield first.with_options(dict([_TEST_PHASE]))
    for option in theirs.options:
        values: Sequence[Any] = option.choices or _OTHER_VALUES.get(option.kind, ())
        for value in values:
            if value != dict(first.options).get(option.name, option.default):
                yield first.with_options({option.name: value})


def _compared(ours: Target, theirs: Target, guess: Guess, options: Options) -> Report:
    own = dict(guess.options)
    phase = own.pop("phase", "TRAIN")
    lists = {option.name for option in ours.options if option.is_repeated}
    single = {  # as kernel_size was until 2015
        name: value[0]
        for name, value in own.items()
        if isinstance(value, tuple) and len(value) == 1 and name not in lists
    }
    layer, reference = ours.make(own | single), theirs.make(own)
    layer.phase = reference.phase = phase
    return compare_layers(layer, reference, replace(guess, in_place=False).case(options))


def _mismatch(report: Report) -> str:
    """Give a difference in the tops, or else in the gradients. A crash is for the check."""
    messages = {each.code: each.message for each in reversed(report.findings)}
    return messages.get("forward-mismatch") or messages.get("backward-mismatch", "")


def _said(guess: Guess) -> str:
    if _TEST_PHASE not in guess.options:
        return guess.spelt(False)
    return f"{guess.without_option('phase').spelt(False)} --phase TEST"


def _spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
