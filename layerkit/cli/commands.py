"""What `layerkit check`, `layerkit compare` and `layerkit sweep` do."""

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from ..checks import Case, GradientChecker, Options, Report, amended, check_layer, compare_layers
from ..inference import Run, Target, check_given, infer_or_raise, leader, remarks_on_given
from ..support.progress import progress
from . import console, nets, targets
from .bottoms import Bottom, read_bottoms
from .plot_file import checked_plot_file
from .request import Request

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
        return console.BAD_INPUT
    print(report.to_json() if request.json else report)
    if plot:
        try:
            report.plot(plot)
        except Exception as error:  # uncaught, its status of 1 would look like a fail
            console.explain_failure(error)
            return console.BAD_INPUT
    return console.EXIT_STATUS[report.verdict]


def check(request: Request) -> Report:
    if targets.is_net(request.target):
        return _with_replay(nets.check(request, _options(request), _caffe_checker(request)))
    checker, arrays = _caffe_checker(request), _bottoms(request)
    (target,) = targets.load_targets(request, request.target)

    def run_check(added: Mapping[str, Any], case: Case) -> Report:
        layer = target.make(added)
        return checker._check_case(layer, case) if checker else check_layer(layer, case)

    return _on_bottoms(run_check, [target], arrays, request)


def compare(request: Request) -> Report:
    if targets.is_net(request.target) or targets.is_net(request.reference):
        return _with_replay(nets.compare(request))
    arrays = _bottoms(request)
    layer, reference = pair = targets.load_targets(request, request.target, request.reference)

    def run_compare(added: Mapping[str, Any], case: Case) -> Report:
        return compare_layers(layer.make(added), reference.make(added), case)

    return _on_bottoms(run_compare, pair, arrays, request)


def sweep(request: Request) -> Report:
    from .sweep import sweep_target  # and coverage.py with it, which no other command needs

    return sweep_target(request, _options(_with_tops(request)))


def validate(request: Request) -> None:
    """Refuse what is wrong with a check's arguments whatever the layer, without loading it."""
    _caffe_checker(request)
    Case.of(_bottoms(request), replace(_options(request), device="cpu"))
    for pair in request.option:
        targets.read_option(pair)


def _with_tops(request: Request) -> Request:
    tops = targets.declared_tops(request.target) if request.tops is None else request.tops
    return replace(request, tops=tops)


def _bottoms(request: Request) -> list[Bottom]:
    return [values for _, values in read_bottoms(list(request.bottom), request.dtype, request.seed)]


def _on_bottoms(run: Run, layers: list[Target], arrays: list[Bottom], request: Request) -> Report:
    """Run on the bottoms that are given, or else are found. The replay says what was found.

    An option is found only if all the layers take it, or a comparison would be of unlike things.
    """
    options, target = _options(_with_tops(request)), leader(layers)
    shared = set.intersection(*({option.name for option in each.options} for each in layers))
    if arrays:
        result = check_given(lambda: target.with_only(shared), Case.of(arrays, options), run)
        report = remarks_on_given(result.report, arrays)
    else:
        result = infer_or_raise(target, options, run, shared)
        report = result.report
    return _with_replay(report, result.arguments)


def _with_replay(report: Report, found: Sequence[str] = ()) -> Report:
    return amended(report, replay=shlex.join(["layerkit", *sys.argv[1:], *found]))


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
