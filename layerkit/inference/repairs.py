"""From what a layer objected to, to other guesses.

A repair is a function of a trial and the target, which yields guesses, the likeliest first. It need
not be sure: a guess that meets the same objection again is dropped. To add one, write it and list
it in `_POINTED` if it follows from what the layer said, or else in `_BLIND`.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..inputs.patterns import Pattern
from ..support.options import Option
from .guess import Guess
from .target import Target
from .trials import Kind, Trial

Guesses = Iterator[Guess]

RANGES = (-0.9, 0.9), (0.1, 0.9), (1.1, 3.0)  # the domains of atanh, log and acosh
_LARGEST_SIZE = 256  # of an axis; a larger number in a message is no size to try
_FREE_SIZES = 2, 4, 5, 7  # for the axes of a stated shape that have only a name
NO_EFFECT = "engine", "debug_info"  # options that change no value
_AXES = {"num": 0, "channels": 1, "height": 2, "width": 3}
_AXIS = re.compile(
    r"bottom\s*\[(\d+)\]\s*(?:->|\.)\s*(?:data\.)?(?:(num|channels|height|width)\b|shape\W(\d))"
)
_COMPARISON = re.compile(r"Check failed: .* ([=<>]=?) .*\((-?[\d.]+) vs\. (-?[\d.]+)\)")
_UNEQUAL = re.compile(r"(\d+)(?: \(dim \d+\))? (?:is different from|!=) (\d+)")  # numpy's
_PAST_A_LIST = re.compile(r"of an array or vector|null pointer|list index out of range|unpack")


def repairs(trial: Trial, target: Target, is_blind: bool) -> Guesses:
    """Yield the guesses to try next. Blind ones, which are many, come only if asked for."""
    for kinds, repair in (*_POINTED, *_BLIND) if is_blind else _POINTED:
        if trial.kind in kinds:
            yield from repair(trial, target)


def named_options(trial: Trial, target: Target) -> list[Option]:
    """List the options that an objection or its line of code names. C++ members end in _."""
    said = f"{trial.text.replace(trial.place, '')} {trial.source}".lower()
    words = {word.removeprefix("has_").strip("_") for word in re.findall(r"(?<!::)\b\w+", said)}
    return [each for each in _settable(target) if each.name.rpartition(".")[2].lower() in words]


def runs_past_a_list(trial: Trial) -> bool:
    """Whether the objection is how a missing bottom or top shows."""
    return bool(_PAST_A_LIST.search(trial.text))


def _set_named_options(trial: Trial, target: Target) -> Guesses:
    named = named_options(trial, target)
    compared = [new for _, new in _wanted_numbers(trial)]
    for option in sorted(named, key=lambda each: each.default is not None):
        yield from _with_values(trial.guess, option, compared)
    for group in _pairs(named):
        yield _with_first_values(trial.guess, group)


def _set_any_option(trial: Trial, target: Target) -> Guesses:
    """Set the options that have no default: all, in pairs, and one by one. Then try the others."""
    options = _settable(target)
    bare = [each for each in options if not each.default and each.kind in (int, float)]
    lists = [each for each in bare if each.is_repeated]
    for group in ([each for each in bare if each not in lists], *_pairs(bare), lists):
        yield _with_first_values(trial.guess, group)
    for option in sorted(options, key=lambda each: each not in bare):
        yield from _with_values(trial.guess, option, [])


def _settable(target: Target) -> list[Option]:
    return [each for each in target.options if each.name not in NO_EFFECT and _values(each)]


def _pairs(options: list[Option]) -> list[list[Option]]:
    """Group the options that go together, such as pooled_h and pooled_w."""
    groups: dict[str, list[Option]] = {}
    for option in options:
        stem = re.sub(r"(?i)(_[hwxy]$|height|width|min|max)", "*", option.name)
        groups.setdefault(stem, []).append(option)
    return [group for group in groups.values() if len(group) > 1]


def _with_values(guess: Guess, option: Option, compared: list[float]) -> Guesses:
    values = _values(option)
    if option.kind in (int, float) and not option.is_repeated:
        values += [option.kind(each) for each in compared if abs(each) <= _LARGEST_SIZE]
    for value in values:
        if value != option.default:
            yield guess.with_options({option.name: value})


def _with_first_values(guess: Guess, options: list[Option]) -> Guess:
    return guess.with_options({each.name: _values(each)[0] for each in options})


def _values(option: Option) -> list[Any]:
    """Give small values for an option. A width differs from a height, as a maximum from a least."""
    is_second = bool(re.search(r"(?i)_[wx]$|width|max$", option.name))
    if option.choices:
        values = list(option.choices)
    elif option.kind is int:
        values = [4, 3, 2, 1] if is_second else [3, 2, 1]
    elif option.kind is float:
        values = [2.0, 0.5] if is_second else [0.5, 2.0]
    else:
        return []
    if not option.is_repeated:
        return values
    orders = [(0, 2, 3, 1)] if option.kind is int else []  # of axes; it is not its own inverse
    return [*((value,) for value in values[:2]), *orders, (0,) if orders else tuple(values[:2])]


def _fill_param_str(trial: Trial, target: Target) -> Guesses:
    """Give a pycaffe layer a number, or a dict that JSON, YAML and eval all read, key by key."""
    if not (
        "param_str" in target.origin.code and any(o.name == "param_str" for o in target.options)
    ):
        return
    text = dict(trial.guess.options).get("param_str", "")
    key = re.fullmatch(r"KeyError: '(\w+)'", trial.text)
    if not text:
        texts = ["{}", "3", "0.5"]
    elif key and re.fullmatch(r'\{("\w+": [\d.]+(, )?)*\}', text):
        is_count = re.search(r"int\(|num|size|stride|group|axis|dim", trial.source)
        values = (3, 2, 0.5) if is_count else (0.5, 3)
        texts = [json.dumps(json.loads(text) | {key[1]: value}) for value in values]
    else:
        texts = []
    for each in texts:
        yield trial.guess.with_options({"param_str": each})


def _add_tops(trial: Trial, target: Target) -> Guesses:
    said = f"{trial.text} {trial.source}"
    if trial.kind is Kind.IDENTITY:
        counts = [2] if target.may_use_more_tops else []
    elif runs_past_a_list(trial) or re.search(r"\btops?\b(?!\s*\[0\])", said):
        counts = [target.highest_index("top") + 1, *_literals(trial), len(trial.guess.bottoms)]
        counts += [(trial.guess.tops or 1) + 1]
    else:
        counts = []
    for count in counts:
        if 1 < count <= _LARGEST_SIZE:
            yield replace(trial.guess, tops=count)


def _work_in_place(trial: Trial, _: Target) -> Guesses:
    if re.search(r"(?i)in.?place|top\[0\] gets the shape \(0,", trial.text):
        yield replace(trial.guess, in_place=True)


def _wanted_numbers(trial: Trial) -> list[tuple[float, float]]:
    """From a failed comparison, give each side with the nearest value that would satisfy it."""
    if unequal := _UNEQUAL.search(trial.text):
        return [(int(unequal[1]), int(unequal[2])), (int(unequal[2]), int(unequal[1]))]
    match = _COMPARISON.search(trial.text)
    if not match:
        return []
    left, right = float(match[2]), float(match[3])
    margin = {"<": -1, ">": 1}.get(match[1], 0)
    return [(left, right + margin), (right, left - margin)]


def _literals(trial: Trial) -> list[int]:
    """List the whole numbers in the objection's code that are no index."""
    return [
        int(each)
        for each in re.findall(
            r"(?<![\w.\[(])\d+\b(?![.\]])|(?<=\()\d+,", _code(trial).replace(",", " ")
        )
    ]


def _code(trial: Trial) -> str:
    return trial.source or trial.text.partition("Check failed:")[2]


def _resize_named_axes(trial: Trial, _: Target) -> Guesses:
    """Give an axis that the code names a size that the code, or another such axis, has."""
    bottoms = trial.guess.bottoms
    axes = [(int(i), _AXES.get(word) or int(k or 0)) for i, word, k in _AXIS.findall(_code(trial))]
    axes = sorted({(i, k) for i, k in axes if i < len(bottoms)}, reverse=True)
    sizes = [int(new) for _, new in _wanted_numbers(trial)] or [
        *(_dims(bottoms[i], k + 1)[k] for i, k in reversed(axes)),
        *_literals(trial),
    ]
    for i, k in axes:
        for size in sizes:
            yield from _resized(trial.guess, i, k, size)


def _resize_by_numbers(trial: Trial, _: Target) -> Guesses:
    """Turn one side of a failed comparison into the other, by any axis that is a factor of it."""
    guess = trial.guess
    wanted = [(int(old), int(new)) for old, new in _wanted_numbers(trial) if old > 0]
    named = [int(i) for i in re.findall(r"bottom\s*\[(\d+)\]", trial.text)]
    numbers = [i for i in reversed(range(len(guess.bottoms))) if i in named or not named]
    axes = [(i, k, size) for i in numbers for k, size in enumerate(_dims(guess.bottoms[i]))]
    for old, new in wanted:
        for i in numbers:
            if len(guess.bottoms[i].dims) == old and re.search(r"axes|\(\)\.size", trial.text):
                yield _reshaped(guess, i, (*_dims(guess.bottoms[i]), 4, 5, 3, 2)[: min(new, 6)])
        for i, k, size in sorted(axes, key=lambda axis: axis[2] != old):
            if old % size == 0 and size * new % old == 0:
                yield from _resized(guess, i, k, size * new // old)


def _take_stated_shape(trial: Trial, _: Target) -> Guesses:
    """Give a bottom a shape that the message spells, as in "(2, 12)" or "(batch, points, 3)"."""
    guess = trial.guess
    named = [int(i) for i in re.findall(r"bottom\s*\[(\d+)\]", trial.text)[:1]]
    for text in reversed(re.findall(r"(?<!\w)\((\w+,[\w, ]*)\)", trial.text)):
        words = re.findall(r"\w+", text)
        dims = tuple(int(w) if w.isdigit() else _FREE_SIZES[k % 4] for k, w in enumerate(words))
        for i in named or reversed(range(1, len(guess.bottoms))):
            if i < len(guess.bottoms) and all(0 < size <= _LARGEST_SIZE for size in dims):
                yield _reshaped(guess, i, dims)


def _enlarge(trial: Trial, _: Target) -> Guesses:
    """Make the maps larger, for a window that does not fit."""
    sizes = {5: 13, 7: 17}
    larger = [
        replace(each, dims=(*each.dims[:2], *(sizes.get(size, size) for size in _dims(each)[2:])))
        for each in trial.guess.bottoms
    ]
    yield replace(trial.guess, bottoms=tuple(larger))


def _dims(pattern: Pattern, least: int = 0) -> tuple[int, ...]:
    """Give a shape, filled up with ones to `least` axes, as Caffe's old accessors see it."""
    return pattern.shape({}) + (1,) * (least - len(pattern.dims))


def _resized(guess: Guess, i: int, axis: int, size: int) -> Guesses:
    """Resize an axis of one bottom; and then of all that agreed with it, so that they still do."""
    if not 0 < size <= _LARGEST_SIZE:
        return
    old = _dims(guess.bottoms[i], axis + 1)[axis]
    alike = [k for k, each in enumerate(guess.bottoms) if each.dims[axis : axis + 1] == (old,)]
    for k in dict.fromkeys([i, *alike]):
        dims = _dims(guess.bottoms[k], axis + 1)
        guess = _reshaped(guess, k, (*dims[:axis], size, *dims[axis + 1 :]))
        if k == i:
            yield guess
    yield guess


def _reshaped(guess: Guess, i: int, dims: tuple[int, ...]) -> Guess:
    """Give a bottom another shape. Boxes cannot follow, and stay as they are."""
    pattern = guess.bottoms[i]
    return guess if pattern.kind else guess.with_bottom(i, replace(pattern, dims=dims))


def _fewer_classes(trial: Trial, _: Target) -> Guesses:
    limits = [int(old) for old, _ in _wanted_numbers(trial)]
    for i, pattern in enumerate(trial.guess.bottoms):
        for classes in (*limits, 3, 2):
            if isinstance(pattern.classes, int) and 1 < classes < pattern.classes:
                yield trial.guess.with_bottom(i, replace(pattern, classes=classes))


def _make_labels(trial: Trial, _: Target) -> Guesses:
    """Fill a bottom with labels: for the first bottom's channels, or else with fewer."""
    bottoms = trial.guess.bottoms
    is_known = trial.kind in (Kind.LABELS, Kind.IDLE)
    for i in [trial.bottom] if is_known else reversed(range(len(bottoms))):
        for classes in (max(_dims(bottoms[0], 2)[1], 2), 3, 2):
            yield trial.guess.with_bottom(i, Pattern(bottoms[i].dims, classes=classes))


def _make_floats(trial: Trial, _: Target) -> Guesses:
    yield trial.guess.with_bottom(trial.bottom, Pattern(trial.guess.bottoms[trial.bottom].dims))


def _narrow(trial: Trial, _: Target) -> Guesses:
    """Narrow the range of one float bottom, or else of all."""
    floats = [i for i, each in enumerate(trial.guess.bottoms) if not each.is_integer]
    for bounds in RANGES:
        for numbers in (*([i] for i in floats), floats):
            yield narrowed(trial.guess, numbers, bounds=bounds)


def narrowed(guess: Guess, numbers: list[int], **values: Any) -> Guess:
    """Give these bottoms other values, as `Pattern` takes them."""
    for i in numbers:
        guess = guess.with_bottom(i, Pattern(guess.bottoms[i].dims, **values))
    return guess


def _skip_refused(trial: Trial, _: Target) -> Guesses:
    """Leave out a gradient that backward refuses on purpose. Labels come last as a rule."""
    is_meant = not trial.source or re.search(r"raise|assert|CHECK|FATAL|NOT_IMPL", trial.source)
    if is_meant and re.search(r"(?i)propagat|gradient|implemented", trial.text + trial.source):
        names = [f"bottom[{i}]" for i, x in enumerate(trial.guess.bottoms) if not x.is_integer]
        for name in reversed(names):
            yield trial.guess.skipping(name)
        for count in range(2, len(names)):
            yield trial.guess.skipping(*names[-count:])


_Repair = tuple[set[Kind], Callable[[Trial, Target], Guesses]]
_RAISED = {Kind.REFUSED, Kind.CRASHED}
_UNEXPLAINED = {*_RAISED, Kind.ENDLESS, Kind.MISSHAPEN, Kind.NOT_FINITE}

_POINTED: tuple[_Repair, ...] = (
    ({Kind.BACKWARD}, _skip_refused),
    ({Kind.NOT_FINITE}, _narrow),
    ({Kind.NOT_LABELS}, _make_floats),
    ({Kind.REFUSED}, _resize_named_axes),
    ({Kind.REFUSED, Kind.BACKWARD}, _set_named_options),
    ({Kind.REFUSED}, _fill_param_str),
    ({*_RAISED, Kind.IDENTITY}, _add_tops),
    ({Kind.REFUSED, Kind.MISSHAPEN}, _work_in_place),
    (_RAISED, _fewer_classes),
    ({Kind.REFUSED}, _resize_by_numbers),
    ({Kind.REFUSED}, _take_stated_shape),
)
_BLIND: tuple[_Repair, ...] = (
    ({Kind.LABELS, Kind.IDLE}, _make_labels),
    ({*_UNEXPLAINED, Kind.BACKWARD, Kind.NO_WORK, Kind.FLAT, Kind.IDENTITY}, _set_any_option),
    (_RAISED, _make_labels),
    ({*_RAISED, Kind.NO_WORK, Kind.FLAT}, _narrow),
    ({*_RAISED, Kind.MISSHAPEN}, _enlarge),
)
