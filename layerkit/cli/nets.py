"""The commands on a net: reading it with its weights and inputs, and checking it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..blob import Array
from ..checks.case import Case, Options
from ..checks.gradient_checker import GradientChecker
from ..checks.nets.check_net import check_net
from ..checks.nets.filling import filled
from ..checks.nets.lending import lent
from ..checks.report.report import Report
from ..net import Net
from .bottoms import read_bottoms
from .request import Request


def check(request: Request, options: Options, checker: GradientChecker | None) -> Report:
    if len(request.weights) > 1:
        raise ValueError("check takes one --weights")
    inputs = _Inputs(request)
    net = inputs.net(request.target, next(iter(request.weights), None), "TRAIN")
    if not checker:
        return check_net(net, inputs.arrays, replace(options, dtype=inputs.dtype))
    if request.skip or request.tops is not None:
        raise ValueError("on a net, Caffe's rule takes no --skip or --tops")
    with lent(net):
        rig = filled(net, inputs.arrays, options, draws_parameters=True).rig
        for name, values in rig.inputs.items():
            rig.net.blobs[name].data = values
        return checker.check_gradient_net(rig.net, raise_exception=False)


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
