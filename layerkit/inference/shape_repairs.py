"""The repairs that give bottoms other shapes."""

import re
from dataclasses import replace

from ..inputs.patterns import Pattern
from .guess import LARGEST_SIZE, Guess, Guesses
from .objections import Trial, code_of, literals, wanted_numbers
from .target import Target

_FREE_SIZES = 2, 4, 5, 7  # for the axes of a stated shape that have only a name
_AXES = {"num": 0, "channels": 1, "height": 2, "width": 3}
_AXIS = re.compile(
    r"bottom\s*\[(\d+)\]\s*(?:->|\.)\s*(?:data\.)?(?:(num|channels|height|width)\b|shape\W(\d))"
)


def resize_named_axes(trial: Trial, _: Target) -> Guesses:
    """Give an axis that the code names a size that the code, or another such axis, has."""
    bottoms = trial.guess.bottoms
    axes = [
        (int(i), _AXES.get(word) or int(k or 0)) for i, word, k in _AXIS.findall(code_of(trial))
    ]
    axes = sorted({(i, k) for i, k in axes if i < len(bottoms)}, reverse=True)
    sizes = [int(new) for _, new in wanted_numbers(trial)] or [
        *(dims_of(bottoms[i], k + 1)[k] for i, k in reversed(axes)),
        *literals(trial),
    ]
    for i, k in axes:
        for size in sizes:
            yield from _resized(trial.guess, i, k, size)


def resize_by_numbers(trial: Trial, _: Target) -> Guesses:
    """Turn one side of a failed comparison into the other, by any axis that is a factor of it."""
    guess = trial.guess
    wanted = [(int(old), int(new)) for old, new in wanted_numbers(trial) if old > 0]
    named = [int(i) for i in re.findall(r"bottom\s*\[(\d+)\]", trial.text)]
    numbers = [i for i in reversed(range(len(guess.bottoms))) if i in named or not named]
    axes = [(i, k, size) for i in numbers for k, size in enumerate(dims_of(guess.bottoms[i]))]
    for old, new in wanted:
        for i in numbers:
            if len(guess.bottoms[i].dims) == old and re.search(r"axes|\(\)\.size", trial.text):
                yield _reshaped(guess, i, (*dims_of(guess.bottoms[i]), 4, 5, 3, 2)[: min(new, 6)])
        for i, k, size in sorted(axes, key=lambda axis: axis[2] != old):
            if old % size == 0 and size * new % old == 0:
                yield from _resized(guess, i, k, size * new // old)


def take_stated_shape(trial: Trial, _: Target) -> Guesses:
    """Give a bottom a shape that the message spells, as in "(2, 12)" or "(batch, points, 3)"."""
    guess = trial.guess
    named = [int(i) for i in re.findall(r"bottom\s*\[(\d+)\]", trial.text)[:1]]
    for text in reversed(re.findall(r"(?<!\w)\((\w+,[\w, ]*)\)", trial.text)):
        words = re.findall(r"\w+", text)
        dims = tuple(int(w) if w.isdigit() else _FREE_SIZES[k % 4] for k, w in enumerate(words))
        for i in named or reversed(range(1, len(guess.bottoms))):
            if i < len(guess.bottoms) and all(0 < size <= LARGEST_SIZE for size in dims):
                yield _reshaped(guess, i, dims)


def enlarge(trial: Trial, _: Target) -> Guesses:
    """Make the maps larger, for a window that does not fit."""
    sizes = {5: 13, 7: 17}
    larger = [
        replace(each, dims=(*each.dims[:2], *(sizes.get(size, size) for size in dims_of(each)[2:])))
        for each in trial.guess.bottoms
    ]
    yield replace(trial.guess, bottoms=tuple(larger))


def dims_of(pattern: Pattern, least: int = 0) -> tuple[int, ...]:
    """Give a shape, filled up with ones to `least` axes, as Caffe's old accessors see it."""
    return pattern.shape({}) + (1,) * (least - len(pattern.dims))


def _resized(guess: Guess, i: int, axis: int, size: int) -> Guesses:
    """Resize an axis of one bottom; and then of all that agreed with it, so that they still do."""
    if not 0 < size <= LARGEST_SIZE:
        return
    old = dims_of(guess.bottoms[i], axis + 1)[axis]
    alike = [k for k, each in enumerate(guess.bottoms) if each.dims[axis : axis + 1] == (old,)]
    for k in dict.fromkeys([i, *alike]):
        dims = dims_of(guess.bottoms[k], axis + 1)
        guess = _reshaped(guess, k, (*dims[:axis], size, *dims[axis + 1 :]))
        if k == i:
            yield guess
    yield guess


def _reshaped(guess: Guess, i: int, dims: tuple[int, ...]) -> Guess:
    """Give a bottom another shape. Boxes cannot follow, and stay as they are."""
    pattern = guess.bottoms[i]
    return guess if pattern.kind else guess.with_bottom(i, replace(pattern, dims=dims))
