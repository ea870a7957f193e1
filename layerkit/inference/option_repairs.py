"""The repairs that set a layer's options, or fill its `param_str`."""

import json
import re
from typing import Any

from ..support.options import Option
from .guess import LARGEST_SIZE, Guess, Guesses
from .objections import Trial, wanted_numbers
from .target import Target

NO_EFFECT = "engine", "debug_info"  # options that change no value


def named_options(trial: Trial, target: Target) -> list[Option]:
    """List the options that an objection or its line of code names. C++ members end in _."""
    said = f"{trial.text.replace(trial.place, '')} {trial.source}".lower()
    words = {word.removeprefix("has_").strip("_") for word in re.findall(r"(?<!::)\b\w+", said)}
    return [each for each in _settable(target) if each.name.rpartition(".")[2].lower() in words]


def switches(guess: Guess, target: Target) -> Guesses:
    """Give each boolean and enum that the layer's own code reads each of its other values."""
    words = set(re.findall(r"\w+", target.origin.code.lower()))
    for option in _settable(target):
        if option.name.rpartition(".")[2].lower() in words and not option.is_repeated:
            present = dict(guess.options).get(option.name, option.default)
            for value in option.choices:
                if value != present:
                    yield guess.with_options({option.name: value})


def set_named_options(trial: Trial, target: Target) -> Guesses:
    named, chosen = named_options(trial, target), dict(trial.guess.options)
    for option in sorted(named, key=lambda each: each.default is not None):
        if option.name not in chosen:
            yield from _with_values(trial.guess, option, _compared(trial))
    for group in _pairs(named):
        yield _with_first_values(trial.guess, group)


def change_named_options(trial: Trial, target: Target) -> Guesses:
    """Change an option that is set already. Sizes are tried first, since this tends to a 1."""
    for option in named_options(trial, target):
        if option.name in dict(trial.guess.options):
            yield from _with_values(trial.guess, option, _compared(trial))


def _compared(trial: Trial) -> list[float]:
    return [new for _, new in wanted_numbers(trial)]


def set_any_option(trial: Trial, target: Target) -> Guesses:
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
        values += [option.kind(each) for each in compared if abs(each) <= LARGEST_SIZE]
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


def fill_param_str(trial: Trial, target: Target) -> Guesses:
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
