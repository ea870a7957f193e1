"""The commands on a net: reading it with its weights and inputs, checking and comparing it."""

import inspect
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from ..api import compare as comparing
from ..blob import Array
from ..checks import Case, GradientChecker, Options, Report, borrowed_net, check_net, filled
from ..net import Net
from ..pycaffe.loading import load_module
from ..support.attempt import Refusal, attempt
from ..support.wording import suggestion
from .bottoms import read_bottoms
from .request import Request
from .targets import is_net


def check(request: Request, options: Options, checker: GradientChecker | None) -> Report:
    if len(request.weights) > 1:
        raise ValueError("check takes one --weights")
    inputs = _Inputs(request)
    net = inputs.net(request.target, next(iter(request.weights), None), "TRAIN")
    if not checker:
        return check_net(net, inputs.arrays, replace(options, dtype=inputs.dtype))
    if request.skip or request.tops is not None:
        raise ValueError("on a net, Caffe's rule takes no --skip or --tops")
    with borrowed_net(net):
        rig = filled(net, inputs.arrays, options, draws_parameters=True).rig
        for name, values in rig.inputs.items():
            rig.net.blobs[name].data = values
        return checker.check_gradient_net(rig.net, raise_exception=False)


def compare(request: Request) -> Report:
    inputs, pair = _Inputs(request), (request.target, request.reference)
    nets = [target for target in pair if is_net(target)]
    if len(request.weights) > len(nets):
        raise ValueError("give one --weights, or for two nets one for each")
    weights = cycle(request.weights or [None])
    first, second = (
        inputs.net(target, next(weights), "TEST") if target in nets else _port(target, request)
        for target in pair
    )
    return comparing.compare(first, second, inputs.arrays, **request.shared_options())


def _port(target: str, request: Request) -> object:
    """An ONNX file, or `file.py:name`: a torch Module, a function of arrays, or what makes one."""
    if target.lower().endswith(".onnx"):
        return target
    path, _, name = target.rpartition(":")
    if not (path.lower().endswith(".py") and name):
        raise ValueError(
            "a net is compared with another, with an .onnx file, or with a torch Module or a "
            f"function as in port.py:model, and {target!r} is none of these"
        )
    names = vars(load_module(path, request.python).module)
    if name not in names:
        raise ValueError(f"{path} defines no {name!r}.{suggestion(name, names)}")
    model = names[name]
    return model() if _makes_a_port(model) else model


def _makes_a_port(model: Any) -> bool:
    """Tell a class, or a function that needs no arguments, from a port, which takes the inputs."""
    if isinstance(model, type):
        return True
    if hasattr(model, "forward"):
        return False
    return not isinstance(attempt(lambda: inspect.signature(model).bind()), Refusal)


class _Inputs:
    """What --bottom says of a net's inputs."""

    def __init__(self, request: Request) -> None:
        if request.option or request.param_str is not None:
            raise ValueError(
                "--option and --param-str do not apply to a net, whose text gives them"
            )
        bottoms = read_bottoms(list(request.bottom), request.dtype, request.seed)
        if not all(name for name, _ in bottoms):
            raise ValueError("for a net, name each input, as in --bottom data=2x1x28x28")
        self._request = request
        self.shapes = {name: x if isinstance(x, tuple) else x.shape for name, x in bottoms}
        self.arrays: dict[str, Array] = {n: x for n, x in bottoms if not isinstance(x, tuple)}
        self.dtype = request.dtype or Case.of(list(self.arrays.values()), Options()).dtype

    def net(self, path: str, weights: Path | None, phase: str) -> Net:
        request = self._request
        np.random.seed(request.seed)  # for the fillers, so that the command can be replayed
        return Net.from_file(
            path, request.phase or phase, self.dtype, request.device[0], self.shapes, weights
        )
