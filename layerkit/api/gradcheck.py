"""`gradcheck`: `check` for torch and JAX code, called as torch's gradcheck is."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ..autograd.check import check_call
from ..autograd.keywords import ABSENT, notes_on, under_either_name
from ..checks import Mode, Options, Report, conclude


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
    function = under_either_name("function", function, "func", others)
    args = under_either_name("args", args, "inputs", others)
    notes = notes_on(others, _OWN_KEYWORDS)
    options = Options(params, tops, skip, None, device, mode, loss_weight, rtol, in_place, seed)
    report = check_call(function, args, kwargs, order, dtype, options, notes)
    return conclude(report, raise_exception)


_OWN_KEYWORDS = list(inspect.signature(gradcheck).parameters)
