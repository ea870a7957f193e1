"""Advice on the slips that newcomers from torch make in a Python layer's hooks.

Each shows in the hook's code. None is a fault in itself, so it is named only after a finding that
it would explain: a top, or a gradient, that is never written.
"""

from collections.abc import Iterator

from ..layer import Layer
from ..support.bytecode import assigns_to, returns_a_value
from .observation import Observation


def with_slips(seen: Observation, layer: Layer) -> Observation:
    if seen.code == "unwritten-top" and returns_a_value(_users_hook(layer, "forward_cpu")):
        return seen.followed_by(Observation("forward-returns"))
    if seen.code == "missing-gradient":
        return seen.followed_by(*map(Observation, _of_backward(_users_hook(layer, "backward_cpu"))))
    return seen


def _users_hook(layer: Layer, name: str) -> object:
    """Give a hook, or None if it is layerkit's own, as those that wrap other kinds of layer are."""
    hook = getattr(layer, name)
    return None if str(getattr(hook, "__module__", "")).startswith("layerkit.") else hook


def _of_backward(hook: object) -> Iterator[str]:
    if returns_a_value(hook):
        yield "backward-returns"
    if assigns_to(hook, "grad"):
        yield "assigns-to-grad"
    code = getattr(hook, "__code__", None)
    if code and code.co_varnames[1:2] == ("bottom",):
        yield "takes-bottom-first"
