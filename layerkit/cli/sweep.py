"""What `layerkit sweep` does."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

from ..checks import Options, Report
from ..inference import remarks_on_given, with_skip_advice
from ..layer import Layer
from ..sweeps.bottoms import Bottoms
from ..sweeps.run import run
from ..sweeps.space import choices_of
from . import targets
from .request import Request


def sweep_target(request: Request, options: Options) -> Report:
    if targets.is_net(request.target):
        raise ValueError("a sweep is of one layer, and this is a net; use `layerkit check`")
    bottoms = Bottoms(list(request.bottom), request.dtype, "--bottom")
    choices, classes = _choices(request.option), dict[str, type]()
    choices |= {"param_str": list(request.param_strs)} if request.param_strs else {}

    def make_layer(**chosen: Any) -> Layer:
        param_str = chosen.pop("param_str") if request.param_strs else None
        one = replace(request, option=_pairs(chosen), param_str=param_str)
        (layer,) = targets.load_layers(one, request.target, classes=classes)
        if not request.bottom and layer.num_bottoms != 0:
            raise ValueError(f"{request.target} needs inputs: give each as in --bottom NxC")
        return layer

    # A prototxt says all of its layer's options.
    is_fixed = targets.is_prototxt(request.target) and not choices
    given = {"options": choices, "sizes": _sizes(request.sizes), "cases": request.cases}
    given["seed"], maker = request.seed, make_layer() if is_fixed else make_layer

    def attempt(skip: list[str]) -> Report:
        return run(maker, bottoms, given, replace(options, skip=skip), partial(_command, request))

    return remarks_on_given(
        with_skip_advice(attempt, list(request.skip), len(bottoms)), [()] * len(bottoms)
    )


def _choices(pairs: Sequence[str]) -> dict[str, list[Any]]:
    choices: dict[str, list[Any]] = {}
    for name, value in map(targets.read_option, pairs):
        choices.setdefault(name, []).append(value)
    return choices


def _pairs(options: Mapping[str, Any]) -> list[str]:
    """Write options so that they are read back as they are: text is quoted only if it must be."""
    plain = {name: f"{name}={value}" for name, value in options.items()}
    return [
        plain[name] if targets.read_option(plain[name])[1] == value else f"{name}={value!r}"
        for name, value in options.items()
    ]


def _sizes(specs: Sequence[str]) -> dict[str, list[int]]:
    sizes: dict[str, list[int]] = {}
    for spec in specs:
        if not re.fullmatch(r"\w+=[0-9]+(,[0-9]+)*", spec):
            raise ValueError(f"--sizes {spec!r} is malformed: give a letter's sizes, as in N=1,4")
        letter, numbers = spec.split("=")
        sizes.setdefault(letter, []).extend(map(int, numbers.split(",")))
    return sizes


def _command(request: Request, given: Mapping[str, Any]) -> str:
    choices = {name: choices_of(name, each) for name, each in given["options"].items()}
    sizes = {name: choices_of(name, each) for name, each in given["sizes"].items()}
    request = replace(
        request,
        param_strs=choices.pop("param_str") if request.param_strs else (),
        option=[pair for name, each in choices.items() for x in each for pair in _pairs({name: x})],
        sizes=[f"{letter}={','.join(map(str, each))}" for letter, each in sizes.items()],
        cases=given.get("cases"),
        seed=given["seed"],
    )
    words = ["layerkit", "sweep", request.target]
    for field in fields(request):
        value, flag = getattr(request, field.name), _FLAGS.get(field.name, f"--{field.name}")
        if flag and value != field.default:
            for each in choices_of(flag, value) if value != [] else ():
                words.append(flag.replace("_", "-"))
                if each is not True:  # or else it is a switch
                    words.append(str(each))
    return shlex.join(words)


_FLAGS = {"bottom": "-b", "option": "-o", "param_strs": "--param-str", "target": "", "plot": ""}
