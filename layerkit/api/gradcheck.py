"""`gradcheck` and `gradgradcheck`: `check` for torch and JAX code, called as torch's are."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..autograd.check import check_call
from ..autograd.keywords import ABSENT, plan_of_gradcheck, plan_of_gradgradcheck, under_either_name
from ..autograd.reports import conclude
from ..checks import Mode, Options, Report


def gradcheck(
    function: Callable[..., Any] = ABSENT,
    args: Any = ABSENT,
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
    allow: Collection[str] = (),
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

    The other keywords are `check`'s, or those of torch's gradcheck and JAX's check_grads:

    check_forward_ad, check_backward_ad, modes: which of the JVP and backward to check.
    check_undefined_grad: None in place of a grad_output or a tangent must act as zeros.
    check_batched_grad, check_batched_forward_grad: backward, or the JVP, must work under vmap.
    nondet_tol: the most by which two runs of backward may differ.
    fast_mode: try mode="projected" first, whose bound may be looser.
    eps, atol: these have no effect, and the report says so.

    The report is true only on a pass, and what is raised in its place is also a RuntimeError. The
    arguments, a Module's parameters, gradients and buffers, and the global random state stay as
    they were.
    """
    __tracebackhide__ = True
    function = under_either_name("function", function, "func", others)
    args = under_either_name("args", args, "inputs", others)
    plan = plan_of_gradcheck(order, others, _OWN_KEYWORDS)
    options = Options(
        params, tops, skip, None, device, mode, loss_weight, rtol, in_place, seed, allow
    )
    report = check_call(function, args, kwargs, dtype, options, plan)
    return conclude(report, raise_exception)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    skip: Collection[str] = (),
    dtype: Any = None,
    device: str | Sequence[str] | None = None,
    mode: Mode = "auto",
    rtol: float | None = None,
    seed: int = 1701,
    allow: Collection[str] = (),
    raise_exception: bool = True,
    **others: Any,
) -> Report:
    """Check backward, and then its own derivatives, with the arguments of torch's gradgradcheck.

    grad_outputs: one for each output that has a gradient. By default they are drawn, and with
        gen_non_contig_grad_outputs they are then not contiguous.
    check_rev_over_rev, check_fwd_over_rev: the modes in which backward is differentiated.

    All else is as for `gradcheck`.
    """
    __tracebackhide__ = True
    plan = plan_of_gradgradcheck(grad_outputs, others, _OWN_OF_GRADGRADCHECK)
    options = Options(skip=skip, device=device, mode=mode, rtol=rtol, seed=seed, allow=allow)
    return conclude(check_call(func, inputs, None, dtype, options, plan), raise_exception)


_OWN_KEYWORDS = list(inspect.signature(gradcheck).parameters)
_OWN_OF_GRADGRADCHECK = list(inspect.signature(gradgradcheck).parameters)
