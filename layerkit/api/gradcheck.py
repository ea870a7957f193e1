"""`gradcheck`: `check` for torch and JAX code, called as torch's gradcheck is."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.bound import BoundLayer, bind, name_by_signature
from ..adapters.call import FORMATS, Call, Input
from ..checks import Case, Mode, Options, Report, check_layer, precision_of
from ..running.state import my_turn
from ..support.streams import Stream, signed
from ..support.wording import listed, suggestion

# The keywords of torch's gradcheck and JAX's check_grads that have no use here, and why.
_UNUSED = {
    "steps and tolerances are measured": ("eps", "atol", "nondet_tol"),
    "`mode` chooses the method": ("fast_mode",),
    "the gradient of dense inputs is always checked in full": (
        *("check_undefined_grad", "check_grad_dtypes", "check_backward_ad"),
        *("check_sparse_nnz", "masked"),
    ),
    "forward mode and vmap are not checked": (
        *("check_forward_ad", "check_batched_grad", "check_batched_forward_grad"),
        "modes",
    ),
}
_ABSENT: Any = ...  # torch's keywords `func` and `inputs` may give these instead


class _Verdict(Report):
    """A report for `assert`, which is true only on a pass."""

    def __bool__(self) -> bool:
        return self.verdict == "pass"


def gradcheck(
    function: Callable[..., Any] = _ABSENT,
    args: Any = _ABSENT,
    kwargs: Mapping[str, Any] | None = None,
    *,
    order: int = 1,
    params: Any = None,
    tops: int | None = None,
    skip: Collection[str] = (),
    dtype: Any = None,
    device: str | Sequence[str] | None = None,
    mode: Mode = "auto",
    loss_weight: float = 2.0,
    rtol: float | None = None,
    in_place: bool = False,
    seed: int = 1701,
    raise_exception: bool = True,
    **others: Any,
) -> Report:
    """Check the gradient of `function(*args, **kwargs)`, in torch or JAX, and name what is wrong.

    args: a tensor, or a tuple of anything. The inputs are the torch tensors that require grad, or
        the floating JAX arrays, at any depth, and a Module's parameters that require grad. The
        rest reaches the function as it is. Outputs may nest.
    order: 2 checks the backward's own backward too.
    skip: inputs and outputs to leave out, by their names in the report, such as "weight",
        'args[0]["w"]' or "output[1]".
    dtype, device: for every float. By default each keeps its own, float16 and bfloat16 too.

    The other keywords are `check`'s. Those of torch's gradcheck are accepted, and the report
    names the ones that had no effect. It is true only on a pass. The arguments, a Module's
    parameters, gradients and buffers, and the global random state stay as they were.
    """
    __tracebackhide__ = True
    function, args = (
        _either("function", function, "func", others),
        _either("args", args, "inputs", others),
    )
    notes = _notes(others)
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs must be a dict, not {kwargs!r}; an order is given as order=")
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    given = Options(params, tops, skip, None, device, mode, loss_weight, rtol, in_place, seed)
    format = None if dtype is None else _format(dtype)

    with my_turn():  # or the arguments might hold what another thread's check has lent them
        call = bind(function, args, kwargs or {})
        call.will_differentiate = order == 2
        renamed = name_by_signature(call, list(kwargs or ()))
        options = replace(given, skip=[renamed.get(name, name) for name in given.skipped])
        report = _check(call, format, options)
        if order == 2 and report.verdict == "pass":
            report = _second_order(call, format, options, report)
    replay = ["function, args", *["kwargs"] * bool(kwargs), *["order=2"] * (order == 2)]
    replay += [f'dtype="{format}"'] * bool(format)
    report._amend(
        replay=given.replay("gradcheck", ", ".join(replay)),
        remarks=[*report._details.remarks, *notes],
    )
    return _Verdict(**vars(report))._conclude(raise_exception)


def _check(call: Call, format: str | None, options: Options) -> Report:
    layer = BoundLayer(call, format, moves=options.device is not None)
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
    for top in first._details.outputs:
        output, device = call.outputs[top.number], call.inputs[0].device
        values = precision_of(output.format).rounded(signed(rng, top.count)).reshape(top.shape)
        grad_outputs[top.number] = Input(f"grad_{top.name}", values, output.format, device)
    skip = [x.name for x in call.inputs if x.name in options.skipped]
    call.differentiate(grad_outputs)
    second = _check(call, format, replace(options, skip=skip, tops=None, in_place=False))
    # Many functions are linear in an input, so a second derivative of zero is no news.
    news = [f for f in second.findings if f.code != "zero-gradient" and f not in first.findings]
    remark = (
        f"The first derivatives are right. This is the check of backward itself, whose outputs "
        f"are the gradients, such as {next(iter(second._details.outputs)).name}."
    )
    second._amend(
        layer=f"the backward of {call.name}",
        remarks=list(dict.fromkeys([remark, *first._details.remarks, *second._details.remarks])),
        skipped={**first._details.skipped, **second._details.skipped},
    )
    return replace(
        second,
        findings=[*news, *first.findings],
        forward_calls=first.forward_calls + second.forward_calls,
        backward_calls=first.backward_calls + second.backward_calls,
    )


def _either(name: str, value: Any, torch_name: str, others: dict[str, Any]) -> Any:
    """Take an argument that torch knows by another name."""
    other = others.pop(torch_name, _ABSENT)
    if (value is _ABSENT) == (other is _ABSENT):
        raise TypeError(f"gradcheck needs either {name} or, as torch calls it, {torch_name}")
    return other if value is _ABSENT else value


def _notes(keywords: Collection[str]) -> list[str]:
    known = [name for names in _UNUSED.values() for name in names]
    for name in keywords:
        if name not in known:
            hint = suggestion(name, [*known, *inspect.signature(gradcheck).parameters])
            raise TypeError(f"gradcheck has no keyword {name!r}.{hint}")
    given = {why: [name for name in names if name in keywords] for why, names in _UNUSED.items()}
    return [
        f"Note: {listed(names)} had no effect, as {why}." for why, names in given.items() if names
    ]


def _format(dtype: Any) -> str:
    """Name a dtype of numpy, torch or JAX."""
    is_named = isinstance(dtype, str) or type(dtype).__module__ == "torch"
    name = str(dtype).removeprefix("torch.") if is_named else np.dtype(dtype).name
    if name not in FORMATS:
        raise TypeError(f"dtype must be one of {', '.join(FORMATS)}, not {name}")
    return name
