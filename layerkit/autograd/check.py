"""Checking each derivative that a plan lists.

A second derivative is the first of another function: the backward, or the JVP, whose arguments are
the inputs and some grad_outputs or tangents.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.bound import bind, name_by_signature
from ..adapters.call import FORMATS, Call, Input
from ..adapters.forward_mode import ForwardModeCall
from ..blob import Array
from ..checks import Options, Report, Tested, amended, details_of, precision_of
from ..running.state import my_turn
from ..support.streams import Stream, signed
from ..support.wording import counted
from .derivative import check_derivative
from .keywords import Derivative, Plan
from .reports import joined, titled


def check_call(
    function: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any] | None,
    dtype: Any,
    given: Options,
    plan: Plan,
) -> Report:
    """Check `function(*args, **kwargs)` as the plan says."""
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(
            f"kwargs must be a dict, not {kwargs!r}. Give all inputs in one tuple, an order as "
            "order=, and grad_outputs to gradgradcheck"
        )
    format = None if dtype is None else _format(dtype)
    with my_turn():  # or the arguments might hold what another thread's check has put there
        call = bind(function, _as_tuple(args), kwargs or {})
        renamed = name_by_signature(call, list(kwargs or ()))
        options = given
        if given.skipped:
            options = replace(given, skip=[renamed.get(name, name) for name in given.skipped])
        report = _check_in_turn(call, format, options, plan)
    replay = ["function, args", *plan.replay]
    if kwargs:
        replay.insert(1, "kwargs")
    if format:
        replay.append(f'dtype="{format}"')
    return amended(
        report,
        replay=given.replay(plan.name, ", ".join(replay)),
        remarks=[*details_of(report).remarks, *plan.notes],
    )


def _check_in_turn(call: Call, format: str | None, options: Options, plan: Plan) -> Report:
    """Check the derivatives until one does not pass. The report is on that one, or on the last."""
    first, *later = _possible(call, plan.derivatives)
    call.will_differentiate = any(each.of == "rev" for each in later)
    subject, checked = _in_mode(call, first), [first]
    report = check_derivative(subject, format, options, plan.is_fast)
    call.outputs, tested = subject.outputs, details_of(report).tested
    for derivative in later:
        if report.verdict != "pass" or (derivative.of and not tested.inputs.size):
            break
        subject, own_options = call, options
        if derivative.of:
            subject = _first_derivative(call, derivative, tested, options.seed, plan)
            skip = [x.name for x in call.inputs if x.name in options.skipped]
            own_options = replace(options, skip=skip, tops=None, in_place=False)
        latest = check_derivative(_in_mode(subject, derivative), format, own_options, plan.is_fast)
        report = joined(report, latest)
        checked.append(derivative)
    return titled(report, checked)


def _possible(call: Call, derivatives: list[Derivative]) -> list[Derivative]:
    """Leave out the derivatives of a JVP in torch, whose second order is that of backward."""
    possible = [each for each in derivatives if call.nests_forward_mode or each.of != "fwd"]
    if any(each.of for each in derivatives) and not any(each.of for each in possible):
        raise ValueError(
            "order=2 needs reverse mode, since torch cannot nest forward mode. For the JVP of "
            "backward alone, use gradgradcheck with check_fwd_over_rev=True"
        )
    return possible


def _in_mode(call: Call, derivative: Derivative) -> Call:
    call = call.with_extras(derivative.extras)
    return ForwardModeCall(call) if derivative.mode == "fwd" else call


def _first_derivative(
    call: Call, derivative: Derivative, tested: Tested, seed: int, plan: Plan
) -> Call:
    """Make backward, or the JVP, a call of its own."""
    rng = Stream.BOTTOMS.of(seed)

    def drawn(name: str, shape: tuple[int, ...], format: str) -> Input:
        values = precision_of(format).rounded(signed(rng, int(np.prod(shape)))).reshape(shape)
        values = _with_gaps(values) if plan.scatters_grad_outputs else values
        return Input(name, values, format, call.inputs[0].device)

    if derivative.of == "fwd":
        inputs = {x.number: call.arguments[x.number] for x in tested.inputs}
        return call.jvp_as_call(
            {i: drawn(f"tangent({x.name})", x.values.shape, x.format) for i, x in inputs.items()}
        )
    given, grad_outputs = _given_grad_outputs(call, plan.grad_outputs), {}
    for top in tested.outputs:
        k, name = top.number, f"grad_{top.name}"
        grad_outputs[k] = given.get(k) or drawn(name, top.shape, call.outputs[k].format)
    return call.backward_as_call(grad_outputs)


def _given_grad_outputs(call: Call, given: Any) -> dict[int, Input]:
    """Pair the user's grad_outputs with the differentiable outputs. Each None is left to draw."""
    if given is None:
        return {}
    arrays = _as_tuple(given)
    outputs = {k: y for k, y in enumerate(call.outputs) if y.is_differentiable}
    if len(arrays) != len(outputs):
        wanted = counted(len(outputs), "differentiable output")
        raise ValueError(f"grad_outputs holds {len(arrays)}, but the function has {wanted}")
    inputs = {}
    for (k, y), array in zip(outputs.items(), arrays, strict=True):
        if array is not None:
            x = inputs[k] = call.input_from(f"grad_{y.name}", array)
            if x.values.shape != y.shape:
                raise ValueError(f"{x.name} has shape {x.values.shape}, but {y.name} has {y.shape}")
    return inputs


def _with_gaps(values: Array) -> Array:
    """Give the same values, with a gap in memory after each."""
    return np.stack([values, values], axis=-1)[..., 0]


def _as_tuple(args: Any) -> tuple[Any, ...]:
    """Unpack any iterable, but for those that are one argument, as a tensor or a Module is."""
    if isinstance(args, tuple | list):
        return tuple(args)
    is_one = isinstance(args, Mapping | str | bytes) or hasattr(args, "shape") or callable(args)
    if is_one or dataclasses.is_dataclass(args) or not isinstance(args, Iterable):
        return (args,)
    jax = sys.modules.get("jax")
    is_pytree = jax and not jax.tree_util.all_leaves([args])
    return (args,) if is_pytree else tuple(args)


def _format(dtype: Any) -> str:
    """Name a dtype of numpy, torch or JAX."""
    is_named = isinstance(dtype, str) or type(dtype).__module__ == "torch"
    name = str(dtype).removeprefix("torch.") if is_named else np.dtype(dtype).name
    if name not in FORMATS:
        raise TypeError(f"dtype must be one of {', '.join(FORMATS)}, not {name}")
    return name
