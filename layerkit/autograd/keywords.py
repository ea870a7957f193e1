"""The keywords of torch's gradcheck and gradgradcheck, and of JAX's check_grads, as a `Plan`."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import Any, Literal, NamedTuple

from ..adapters.call import Extras
from ..support.options import checked, non_negative
from ..support.wording import listed, suggestion

ABSENT: Any = ...  # the default of an argument that may come under torch's name instead

Mode = Literal["rev", "fwd"]

# Those that have no use here, and why.
_UNUSED = {
    "steps and tolerances are measured": ("eps", "atol"),
    "autograd gives each real input a gradient of its own dtype": ("check_grad_dtypes",),
    "there is no sparse input": ("check_sparse_nnz", "masked"),
}
# The switches, with torch's defaults.
_OF_BOTH = {"check_undefined_grad": True, "check_batched_grad": False, "fast_mode": False}
_OF_GRADCHECK = {
    **_OF_BOTH,
    "check_backward_ad": True,
    "check_forward_ad": False,
    "check_batched_forward_grad": False,
}
_OF_GRADGRADCHECK = {
    **_OF_BOTH,
    "check_rev_over_rev": True,
    "check_fwd_over_rev": False,
    "gen_non_contig_grad_outputs": False,
}


class Derivative(NamedTuple):
    """One derivative to check."""

    mode: Mode
    extras: Extras
    of: Mode | None = None  # for a second derivative, the mode of the first


class Plan(NamedTuple):
    """All that one call asks for, beyond the options of `check`."""

    name: str  # of the function that was called
    derivatives: list[Derivative]  # in order: each is checked only if those before it passed
    is_fast: bool
    notes: list[str]  # for the report, on keywords that had no effect
    replay: list[str]  # the keywords that had one, as source code
    grad_outputs: Any = None  # for the second derivatives. By default they are drawn.
    scatters_grad_outputs: bool = False


def under_either_name(name: str, value: Any, torch_name: str, others: dict[str, Any]) -> Any:
    """Give an argument that came as `name` or as `torch_name`, which then leaves `others`."""
    other = others.pop(torch_name, ABSENT)
    if (value is ABSENT) == (other is ABSENT):
        raise TypeError(f"gradcheck needs either {name} or, as torch calls it, {torch_name}")
    return other if value is ABSENT else value


def plan_of_gradcheck(order: int, keywords: Mapping[str, Any], own: Iterable[str]) -> Plan:
    """Read the `keywords` that are not among gradcheck's `own`."""
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    notes = _notes("gradcheck", keywords, [*_OF_GRADCHECK, "modes"], own)
    on = _OF_GRADCHECK | _switches_of_modes(keywords) | _switches(keywords, _OF_GRADCHECK)
    extras = _extras_by_mode(on, keywords, "check_backward_ad", "check_forward_ad")
    derivatives = [Derivative(mode, extras[mode]) for mode in extras]
    replay = _replay(on, _OF_GRADCHECK, keywords)
    if order == 2:
        derivatives += [Derivative(mode, extras[mode], of) for of, mode in product(extras, extras)]
        replay.insert(0, "order=2")
    return Plan("gradcheck", derivatives, on["fast_mode"], notes, replay)


def plan_of_gradgradcheck(
    grad_outputs: Any, keywords: Mapping[str, Any], own: Iterable[str]
) -> Plan:
    """Likewise. Backward is checked first, since a wrong one has no right derivative."""
    notes = _notes("gradgradcheck", keywords, _OF_GRADGRADCHECK, own)
    on = _OF_GRADGRADCHECK | _switches(keywords, _OF_GRADGRADCHECK)
    extras = _extras_by_mode(on, keywords, "check_rev_over_rev", "check_fwd_over_rev")
    first = Derivative("rev", Extras(nondet_tol=_nondet_tol(keywords)))
    derivatives = [first, *(Derivative(mode, extras[mode], "rev") for mode in extras)]
    replay = _replay(on, _OF_GRADGRADCHECK, keywords)
    if grad_outputs is not None:
        replay.insert(0, "grad_outputs")
    scatters = on["gen_non_contig_grad_outputs"]
    return Plan(
        "gradgradcheck", derivatives, on["fast_mode"], notes, replay, grad_outputs, scatters
    )


def _notes(
    function: str, keywords: Collection[str], used: Iterable[str], own: Iterable[str]
) -> list[str]:
    """Say why some `keywords` had no effect. An unknown one is an error."""
    if not keywords:
        return []
    known = [*used, "nondet_tol", *(name for names in _UNUSED.values() for name in names)]
    for name in keywords:
        if name not in known:
            hint = suggestion(name, [*known, *own])
            raise TypeError(f"{function} has no keyword {name!r}.{hint}")
    given = {why: [name for name in names if name in keywords] for why, names in _UNUSED.items()}
    return [
        f"Note: {listed(names)} had no effect, as {why}." for why, names in given.items() if names
    ]


def _switches(keywords: Mapping[str, Any], names: Iterable[str]) -> dict[str, bool]:
    return {name: bool(keywords[name]) for name in names if name in keywords}


def _switches_of_modes(keywords: Mapping[str, Any]) -> dict[str, bool]:
    """Turn JAX's `modes` into torch's two switches."""
    if "modes" not in keywords:
        return {}
    given = keywords["modes"]
    modes = [checked("modes", Mode, m) for m in ([given] if isinstance(given, str) else given)]
    if not modes:
        raise ValueError('modes is empty: list "rev", "fwd" or both')
    switches = {"check_backward_ad": "rev" in modes, "check_forward_ad": "fwd" in modes}
    for name, is_on in _switches(keywords, switches).items():
        if is_on != switches[name]:
            raise ValueError(f"{name}={is_on} contradicts modes={given!r}")
    return switches


def _extras_by_mode(
    on: Mapping[str, bool], keywords: Mapping[str, Any], reverse: str, forward: str
) -> dict[Mode, Extras]:
    """Give the modes that are switched on, each with its extra tests."""
    if not (on[reverse] or on[forward]):
        raise ValueError(f"nothing to check: {reverse} and {forward} are both false")
    for name, needed in ("check_batched_grad", reverse), ("check_batched_forward_grad", forward):
        if on.get(name) and not on[needed]:
            raise ValueError(f"{name}=True needs {needed}=True")
    undefined, tolerance = on["check_undefined_grad"], _nondet_tol(keywords)
    extras: dict[Mode, Extras] = {}
    if on[reverse]:
        extras["rev"] = Extras(undefined, on["check_batched_grad"], tolerance)
    if on[forward]:
        extras["fwd"] = Extras(undefined, on.get("check_batched_forward_grad", False))
    return extras


def _nondet_tol(keywords: Mapping[str, Any]) -> float | None:
    tolerance = keywords.get("nondet_tol")
    return None if tolerance is None else non_negative("nondet_tol", tolerance)


def _replay(
    on: Mapping[str, bool], defaults: Mapping[str, bool], keywords: Mapping[str, Any]
) -> list[str]:
    parts = [f"{name}={is_on}" for name, is_on in on.items() if is_on != defaults[name]]
    if (tolerance := _nondet_tol(keywords)) is not None:
        parts.append(f"nondet_tol={tolerance!r}")
    return parts
