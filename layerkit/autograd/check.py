"""Checking a torch or JAX call, and at order 2 its backward as a function of its own."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.bound import BoundLayer, bind, name_by_signature
from ..adapters.call import FORMATS, Call, Input
from ..checks import (
    Case,
    Options,
    Report,
    amended,
    build_report,
    check_layer,
    details_of,
    precision_of,
)
from ..running.state import my_turn
from ..support.streams import Stream, signed


class _Verdict(Report):
    """A report for `assert`, which is true only on a pass."""

    def __bool__(self) -> bool:
        return self.verdict == "pass"


def check_call(
    function: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any] | None,
    order: int,
    dtype: Any,
    given: Options,
    notes: list[str],
) -> Report:
    """Check `function(*args, **kwargs)` up to `order`. The `notes` join the report's remarks."""
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs must be a dict, not {kwargs!r}; an order is given as order=")
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    format = None if dtype is None else _format(dtype)

    with my_turn():  # or the arguments might hold what another thread's check has put there
        call = bind(function, args, kwargs or {})
        call.will_differentiate = order == 2
        renamed = name_by_signature(call, list(kwargs or ()))
        options = replace(given, skip=[renamed.get(name, name) for name in given.skipped])
        report = _check(call, format, options)
        if order == 2 and report.verdict == "pass":
            report = _second_order(call, format, options, report)
    replay = ["function, args"]
    if kwargs:
        replay.append("kwargs")
    if order == 2:
        replay.append("order=2")
    if format:
        replay.append(f'dtype="{format}"')
    report = amended(
        report,
        replay=given.replay("gradcheck", ", ".join(replay)),
        remarks=[*details_of(report).remarks, *notes],
    )
    return _Verdict(**vars(report))


def _check(call: Call, format: str | None, options: Options) -> Report:
    layer = BoundLayer(call, format, sets_device=options.device is not None)
    arrays = [
        precision_of(format).rounded(x.values) if format else x.values for x in call.arguments
    ]
    try:
        return check_layer(layer, Case.of(arrays, replace(options, dtype=layer.dtype)))
    finally:
        call.rewind()


def _second_order(call: Call, format: str | None, options: Options, first: Report) -> Report:
    """Check backward as a function of its own: of the inputs, and of drawn grad_outputs."""
    rng, grad_outputs = Stream.BOTTOMS.of(options.seed), {}
    for top in details_of(first).tested.outputs:
        output, device = call.outputs[top.number], call.inputs[0].device
        values = precision_of(output.format).rounded(signed(rng, top.count)).reshape(top.shape)
        grad_outputs[top.number] = Input(f"grad_{top.name}", values, output.format, device)
    skip = [x.name for x in call.inputs if x.name in options.skipped]
    call.differentiate(grad_outputs)
    second = _check(call, format, replace(options, skip=skip, tops=None, in_place=False))
    return _both_orders(first, second, call.name)


def _both_orders(first: Report, second: Report, name: str) -> Report:
    """Add to the report on the second derivatives what the first had to say."""
    before, now = details_of(first), details_of(second)
    # Many functions are linear in an input, so a second derivative of zero is no news.
    news = [seen for seen in now.observations if seen.code != "zero-gradient"]
    remark = (
        f"The first derivatives are right. This is the check of backward itself, whose outputs "
        f"are the gradients, such as {next(iter(now.tested.outputs)).name}."
    )
    details = replace(
        now,
        layer=f"the backward of {name}",
        observations=list(dict.fromkeys([*news, *before.observations])),
        remarks=list(dict.fromkeys([remark, *before.remarks, *now.remarks])),
        skipped={**before.skipped, **now.skipped},
    )
    calls = [(report.forward_calls, report.backward_calls) for report in (first, second)]
    return build_report(details, calls, second.mismatches, second.mismatch_count)


def _format(dtype: Any) -> str:
    """Name a dtype of numpy, torch or JAX."""
    is_named = isinstance(dtype, str) or type(dtype).__module__ == "torch"
    name = str(dtype).removeprefix("torch.") if is_named else np.dtype(dtype).name
    if name not in FORMATS:
        raise TypeError(f"dtype must be one of {', '.join(FORMATS)}, not {name}")
    return name
