"""What `layerkit check`, `layerkit compare` and `layerkit sweep` do."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import fields, replace

from ..api import compare as comparing
from ..checks import Case, GradientChecker, Options, Report, amended, check_layer, details_of
from ..layer import Layer
from ..support.progress import progress
from ..traits import traits_of
from . import advice, console, nets, targets
from .bottoms import Bottom, read_bottoms
from .plot_file import checked_plot_file
from .request import Request

_EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
_BAD_INPUT = 2
_CAFFE_DEFAULT = 1e-2  # the step and the threshold of most of Caffe's own tests


def run(command: Callable[[Request], Report], request: Request) -> int:
    console.locate_crashes()
    try:
        plot = request.plot and checked_plot_file(request.plot)
        with console.reserved_stdout(request.json), console.short_warnings(), progress():
            for path in request.load:
                targets.load_types(path, request)
            report = command(request)
    except (Exception, SystemExit) as error:  # a layer's exit(0) must not look like a pass
        console.explain_failure(error)
        return _BAD_INPUT
    if not details_of(report).swept:
        report = amended(report, replay=shlex.join(["layerkit", *sys.argv[1:]]))
    print(report.to_json() if request.json else report)
    if plot:
        try:
            report.plot(plot)
        except Exception as error:  # uncaught, its status of 1 would look like a fail
            console.explain_failure(error)
            return _BAD_INPUT
    return _EXIT_STATUS[report.verdict]


def check(request: Request) -> Report:
    if targets.is_net(request.target):
        return nets.check(request, _options(request), _caffe_checker(request))
    bottoms = read_bottoms(list(request.bottom), request.dtype, request.seed)
    request = _with_tops(request)
    (layer,) = targets.load_layers(request, request.target)
    arrays = _for_layer(layer, bottoms)

    def attempt(skip: list[str]) -> Report:
        checker = _caffe_checker(request)
        case = Case.of(arrays, replace(_options(request), skip=skip))
        return checker._check_case(layer, case) if checker else check_layer(layer, case)

    with advice.on_tops(layer, arrays, _options(request)):
        return advice.with_advice(attempt, list(request.skip), arrays)


def compare(request: Request) -> Report:
    if targets.is_net(request.target) or targets.is_net(request.reference):
        return nets.compare(request)
    request = _with_tops(request)
    layer, reference = targets.load_layers(request, request.target, request.reference)
    arrays = _for_layer(layer, read_bottoms(list(request.bottom), request.dtype, request.seed))

    def attempt(skip: list[str]) -> Report:
        options = replace(request, skip=skip).shared_options()
        return comparing.compare(layer, reference, arrays, **options)

    with advice.on_tops(layer, arrays, _options(request)):
        return advice.with_advice(attempt, list(request.skip), arrays)


def sweep(request: Request) -> Report:
    from .sweep import sweep_target  # and coverage.py with it, which no other command needs

    return sweep_target(request, _options(_with_tops(request)))


def _with_tops(request: Request) -> Request:
    tops = targets.declared_tops(request.target) if request.tops is None else request.tops
    return replace(request, tops=tops)


def _for_layer(layer: Layer, bottoms: list[tuple[str, Bottom]]) -> list[Bottom]:
    if not bottoms and layer.num_bottoms != 0:
        raise ValueError(f"{traits_of(layer).name} needs inputs: give each as in --bottom 2x3")
    return [values for _, values in bottoms]


def _options(request: Request) -> Options:
    given = {option.name: getattr(request, option.name, None) for option in fields(Options)}
    return Options(**{name: value for name, value in given.items() if value is not None})


def _caffe_checker(request: Request) -> GradientChecker | None:
    if request.stepsize is None and request.threshold is None:
        return None
    if request.mode or request.rtol is not None or request.in_place or len(request.device) > 1:
        raise ValueError("Caffe's rule takes no --mode, --rtol or --in-place, and one --device")
    if request.allow:
        raise ValueError("Caffe's rule takes no --allow")
    stepsize, threshold = (
        _CAFFE_DEFAULT if x is None else x for x in (request.stepsize, request.threshold)
    )
    return GradientChecker(stepsize, threshold, request.seed, loss_weight=request.loss_weight)
