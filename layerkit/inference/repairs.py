"""From what a layer objected to, to other guesses.

A repair is a function of a trial and the target, which yields guesses, the likeliest first. It need
not be sure: a guess that meets the same objection again is dropped. To add one, write it and list
it in `_POINTED` if it follows from what the layer said, or else in `_BLIND`. Those of options and
of shapes have files of their own.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..inputs.patterns import Pattern
from .guess import LARGEST_SIZE, Fixed, Guess, Guesses
from .objections import Kind, Trial, literals, runs_past_a_list, wanted_numbers
from .option_repairs import change_named_options, fill_param_str, set_any_option, set_named_options
from .shape_repairs import dims_of, enlarge, resize_by_numbers, resize_named_axes, take_stated_shape
from .target import Target

RANGES = (-0.9, 0.9), (0.1, 0.9), (1.1, 3.0)  # the domains of atanh, log and acosh


def repairs(trial: Trial, target: Target, is_blind: bool) -> Guesses:
    """Yield the guesses to try next. Blind ones, which are many, come only if asked for."""
    for kinds, repair in (*_POINTED, *_BLIND) if is_blind else _POINTED:
        if trial.kind in kinds:
            yield from map(_with_binary_targets, repair(trial, target))


def _with_binary_targets(guess: Guess) -> Guess:
    """Labels in the very shape of the scores, one for each, say yes or no."""
    for i, each in enumerate(guess.bottoms):
        if i and each.classes and each.dims == guess.bottoms[0].dims and len(each.dims) > 1:
            if not isinstance(each, Fixed):
                guess = guess.with_bottom(i, replace(each, classes=2))
    return guess


def _add_tops(trial: Trial, target: Target) -> Guesses:
    said = f"{trial.text} {trial.source}"
    if trial.kind is Kind.IDENTITY:
        counts = [2] if target.may_use_more_tops else []
    elif runs_past_a_list(trial) or re.search(r"\btops?\b(?!\s*\[0\])", said):
        counts = [target.highest_index("top") + 1, *literals(trial), len(trial.guess.bottoms)]
        counts += [(trial.guess.tops or 1) + 1]
    else:
        counts = []
    for count in counts:
        if 1 < count <= LARGEST_SIZE:
            yield replace(trial.guess, tops=count)


def _work_in_place(trial: Trial, _: Target) -> Guesses:
    if re.search(r"(?i)in.?place|top\[0\] gets the shape \(0,|has no elements", trial.text):
        yield replace(trial.guess, in_place=True)


def _fewer_classes(trial: Trial, _: Target) -> Guesses:
    limits = [int(old) for old, _ in wanted_numbers(trial)]
    for i, pattern in enumerate(trial.guess.bottoms):
        for classes in (*limits, 3, 2):
            if isinstance(pattern.classes, int) and 1 < classes < pattern.classes:
                yield trial.guess.with_bottom(i, replace(pattern, classes=classes))


def _make_labels(trial: Trial, _: Target) -> Guesses:
    """Fill a bottom with labels: for the first bottom's channels, or else with fewer."""
    bottoms = trial.guess.bottoms
    is_known = trial.kind in (Kind.LABELS, Kind.IDLE)
    for i in [trial.bottom] if is_known else reversed(range(len(bottoms))):
        if bottoms[i].kind == "rois":
            continue  # as labels they would be boxes that are inside out, or of no sample
        for classes in (max(dims_of(bottoms[0], 2)[1], 2), 3, 2):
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
_TRIVIAL = {Kind.NO_WORK, Kind.FLAT, Kind.IDENTITY, Kind.IDLE}  # as a default may make a layer
_POINTED: tuple[_Repair, ...] = (
    ({Kind.BACKWARD}, _skip_refused),
    ({Kind.NOT_FINITE}, _narrow),
    ({Kind.NOT_LABELS}, _make_floats),
    ({Kind.REFUSED}, resize_named_axes),
    ({Kind.REFUSED, Kind.BACKWARD}, set_named_options),
    ({Kind.REFUSED}, fill_param_str),
    ({*_RAISED, Kind.IDENTITY}, _add_tops),
    ({Kind.REFUSED, Kind.MISSHAPEN}, _work_in_place),
    (_RAISED, _fewer_classes),
    ({Kind.REFUSED}, resize_by_numbers),
    ({Kind.REFUSED}, take_stated_shape),
    ({Kind.REFUSED, Kind.BACKWARD}, change_named_options),
)
_BLIND: tuple[_Repair, ...] = (
    ({Kind.LABELS, Kind.IDLE}, _make_labels),
    ({*_UNEXPLAINED, Kind.BACKWARD, *_TRIVIAL}, set_any_option),
    ({*_RAISED, Kind.NO_WORK}, _make_labels),
    ({*_RAISED, Kind.NO_WORK, Kind.FLAT}, _narrow),
    ({*_RAISED, Kind.MISSHAPEN}, enlarge),
)
