"""Copying a net's weights into a torch Module: all of them, or none.

The Module runs once, borrowed. Hooks note each submodule that has weights, and autograd's graph
tells which others lead to it. pairing.py then finds each one's layer.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from ..adapters.layer_module import LayerModule
from ..blob import Array
from ..checks import Options, Trace, borrowed_net, largest
from ..net import Net
from ..support.wording import add_context, listed
from .pairing import Pairing, Unit, pair, units_of
from .side import Side
from .torch_port import on_borrowed
from .values import agree, called_with

_SEED = 0
_SAME_OUTPUT = 2**-10  # of the largest value: above rounding, and far below what other weights do


class _Place(NamedTuple):
    """One tensor of a submodule."""

    owner: torch.nn.Module
    name: str
    tensor: torch.Tensor


def copy_into(net: Net, module: torch.nn.Module) -> dict[str, str]:
    """This is `copy_weights`."""
    for name, x in module.named_parameters():
        if torch.nn.parameter.is_lazy(x) or x.is_meta:
            raise ValueError(f"{name} has no memory yet: give it some, or call a lazy Module once")
    with borrowed_net(net):
        side = Side(net, {}, Options(seed=_SEED))
        inputs, trace = side.inputs(), Trace()
        side.rig.run(trace.note_tops)
    survey = _Survey(module, inputs)
    pairing = pair(units_of(net), survey.calls)
    _require_none_left(pairing, survey.never_ran)
    copies = _copies(pairing, survey)
    outputs = [trace.tops[top] for top in side.outputs]
    if pairing.ties and not _gives(outputs, module, inputs, copies):
        ties = (
            f"{it.name} could be {listed((x.name for x in row), 'or')}" for it, row in pairing.ties
        )
        raise ValueError(
            f"the pairing is ambiguous: {'; '.join(ties)}. In the order of running, the Module's "
            "outputs are not the net's. Name those submodules as their layers. Nothing was copied."
        )
    _write(copies)
    return {layer.name: unit.name for unit, layers in pairing.layers.items() for layer in layers}


class _Survey:
    """The calls of a Module's submodules that have weights. Making one runs the Module."""

    def __init__(self, module: torch.nn.Module, inputs: dict[str, Array]) -> None:
        self.calls: list[Unit] = []
        self.places: dict[Unit, list[_Place]] = {}
        self._made_by: dict[Any, Unit] = {}  # by a node of autograd's graph
        self._entered: list[frozenset[Unit]] = []
        with ExitStack() as hooks:
            for name, part in module.named_modules():
                if isinstance(part, torch.jit.ScriptModule):
                    raise TypeError("TorchScript takes no hooks: copy the weights before scripting")
                hooks.enter_context(part.register_forward_pre_hook(self._enter, with_kwargs=True))
                hooks.enter_context(part.register_forward_hook(partial(self._leave, name)))
            on_borrowed(module, None, _SEED, partial(_run, module, inputs))
        ran = {place.owner for places in self.places.values() for place in places}
        parts = ((name, part) for name, part in module.named_modules() if part not in ran)
        self.never_ran = [name for name, part in parts if _places_of(part)]

    def _enter(self, part: torch.nn.Module, args: Any, kwargs: Any) -> None:
        is_wanted = isinstance(part, LayerModule) or _places_of(part)
        self._entered.append(frozenset(self._sources((args, kwargs)) if is_wanted else ()))

    def _leave(self, name: str, part: torch.nn.Module, _: Any, result: Any) -> None:
        sources, places = self._entered.pop(), _places_of(part)
        if not places:
            return
        shapes = [tuple(place.tensor.shape) for place in places]
        if _normalises(part):
            unit = Unit(name, shapes[:2], True, sources, is_affine=len(places) > 2)
        else:
            unit = Unit(name, shapes, False, sources)
        self.calls.append(unit)
        self.places[unit] = places
        self._made_by |= dict.fromkeys(_nodes(result), unit)

    def _sources(self, arguments: Any) -> Iterator[Unit]:
        """Go back through autograd's graph, as far as the results of earlier calls."""
        waiting, seen = _nodes(arguments), set()
        while waiting:
            node = waiting.pop()
            if node in self._made_by:
                yield self._made_by[node]
            elif node is not None and node not in seen:
                seen.add(node)
                waiting += [earlier for earlier, _ in node.next_functions]


def _nodes(nested: Any) -> list[Any]:
    return [x.grad_fn for x in tree_leaves(nested) if isinstance(x, torch.Tensor) and x.grad_fn]


def _normalises(part: torch.nn.Module) -> bool:
    return getattr(part, "running_var", None) is not None


def _places_of(part: torch.nn.Module) -> list[_Place]:
    """List a submodule's own weights, in the order of a layer's parameters."""
    if _normalises(part):
        names = ["running_mean", "running_var", "weight", "bias"]
    elif isinstance(part, LayerModule):
        names = part._names()
    else:
        names = [name for name, _ in part.named_parameters(recurse=False)]
    tensors = ((name, getattr(part, name, None)) for name in names)
    return [_Place(part, name, x) for name, x in tensors if x is not None]


def _run(module: torch.nn.Module, inputs: dict[str, Array]) -> list[Array]:
    """Run a borrowed Module in eval mode, on inputs placed as its weights are."""
    parts = (part for part in module.modules() if not isinstance(part, LayerModule))
    weights = (x for part in parts for x in part.parameters(recurse=False))
    like = next(filter(torch.is_floating_point, weights), torch.zeros(()))
    tensors = {}
    for name, x in inputs.items():
        is_float = x.dtype.kind == "f"
        dtype = like.dtype if is_float else None
        tensors[name] = torch.tensor(
            x, dtype=dtype, device=like.device, requires_grad=is_float
        ).clone()
    module.eval()
    try:
        result = called_with(module, tensors, module.forward)
    except Exception as error:
        shapes = listed(str(x.shape) for x in inputs.values()) if inputs else "none"
        add_context(error, f"copy_weights ran the Module on inputs of the net's shapes: {shapes}.")
        raise
    return [
        y.detach().double().numpy(force=True) for y in tree_leaves(result) if torch.is_tensor(y)
    ]


def _require_none_left(pairing: Pairing, never_ran: list[str]) -> None:
    lists = {
        "No submodule fits these layers": list(map(str, pairing.left_layers)),
        "No layer fits these submodules": list(map(str, pairing.left_modules)),
        "These submodules have weights, but were never called": never_ran,
    }
    if problems := [f"{title}: {'; '.join(names)}." for title, names in lists.items() if names]:
        raise ValueError(
            " ".join(["some weights are left over, so nothing was copied.", *problems])
        )


def _copies(pairing: Pairing, survey: _Survey) -> list[tuple[_Place, Array]]:
    """Give each tensor its values. One that is used twice must get the same both times."""
    copies, given = [], dict[int, tuple[str, Array]]()
    for unit, layers in pairing.layers.items():
        values = [x for layer in layers for x in layer.values]
        if unit.is_affine:  # what the net lacks of a Scale changes nothing
            values += [np.ones(unit.shapes[0]), np.zeros(unit.shapes[0])][len(values) - 2 :]
        for place, x in zip(survey.places[unit], values, strict=True):
            other, earlier = given.setdefault(id(place.tensor), (layers[0].name, x))
            if not np.array_equal(x.ravel(), earlier.ravel()):
                raise ValueError(
                    f"{unit.name}.{place.name} serves both {other} and {layers[0].name}, whose "
                    "weights differ. Nothing was copied."
                )
            copies.append((place, x))
    return copies


def _gives(
    outputs: list[Array],
    module: torch.nn.Module,
    inputs: dict[str, Array],
    copies: list[tuple[_Place, Array]],
) -> bool:
    """Say whether the Module, with these copies, would return the net's outputs in their order."""

    def run() -> list[Array]:
        _write(copies)
        return _run(module, inputs)

    theirs = on_borrowed(module, None, _SEED, run)
    return len(theirs) == len(outputs) and all(
        x.size == y.size and agree(x, y, _SAME_OUTPUT * largest(x))
        for x, y in zip(outputs, theirs, strict=True)
    )


def _write(copies: list[tuple[_Place, Array]]) -> None:
    with torch.no_grad():
        for (owner, name, tensor), values in copies:
            tensor.copy_(torch.tensor(values).reshape(tensor.shape))
            if isinstance(owner, LayerModule):  # which may have made it while it was borrowed
                owner._hold(name, tensor)
