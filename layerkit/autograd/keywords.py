"""The keywords of torch's gradcheck and JAX's check_grads, which `gradcheck` accepts too."""

from collections.abc import Collection, Iterable
from typing import Any

from ..support.wording import listed, suggestion

ABSENT: Any = ...  # the default of an argument that may come under torch's name instead
# Those that have no use here, and why.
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


def under_either_name(name: str, value: Any, torch_name: str, others: dict[str, Any]) -> Any:
    """Give an argument that came as `name` or as `torch_name`, which then leaves `others`."""
    other = others.pop(torch_name, ABSENT)
    if (value is ABSENT) == (other is ABSENT):
        raise TypeError(f"gradcheck needs either {name} or, as torch calls it, {torch_name}")
    return other if value is ABSENT else value


def notes_on(keywords: Collection[str], own: Iterable[str]) -> list[str]:
    """Say why `keywords` had no effect. An unknown one is an error, and may be one of our `own`."""
    known = [name for names in _UNUSED.values() for name in names]
    for name in keywords:
        if name not in known:
            raise TypeError(f"gradcheck has no keyword {name!r}.{suggestion(name, [*known, *own])}")
    given = {why: [name for name in names if name in keywords] for why, names in _UNUSED.items()}
    return [
        f"Note: {listed(names)} had no effect, as {why}." for why, names in given.items() if names
    ]
