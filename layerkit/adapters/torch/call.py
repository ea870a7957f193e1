"""A torch function, `autograd.Function` or `nn.Module` as a `Call`.

The tensors that it uses are of three sorts. Inputs get the check's values, and are differentiated.
Buffers get a fresh copy in each forward, so that all start from the same running statistics.
Constants are the rest: tensors that need no gradient, or that the function merely refers to.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from ...running.state import undo_all
from ...support import emulation
from .. import vocabulary
from ..call import Call, Caller, Input, Request, VariantKind
from ..function import name_of
from ..trees import leaves, mapped
from .borrowing import Borrowing, default_generators, with_gradients
from .feed import Feed
from .referents import referents
from .tape import TorchTape
from .tensors import format_of, is_swappable, to_array


class TorchCall(Call):
    """A function of the layer's bottoms. A Module's parameters are the layer's."""

    vocabulary = vocabulary.TORCH
    _casts_constants = False

    def __init__(self, function: Any, *others: Any) -> None:
        owner = getattr(function, "__self__", function)
        self._callable = self.function = function
        self.name = name_of(function)
        if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
            self._callable = owner.apply if function is owner else function
            if getattr(self._callable, "__name__", "") == "apply":
                self.name, self.function = owner.__name__, _forward_of(owner)
        elif isinstance(function, torch.nn.Module):
            self.function = function.forward

        self._find_state([function, *others])
        is_module = isinstance(function, torch.nn.Module)
        self._modules_to_cast = set(map(id, function.modules())) if is_module else set()
        self._take_parameters(dict(function.named_parameters()) if is_module else {})

    def _find_state(self, roots: list[Any]) -> None:
        """Collect the modules, generators and constants that a call may change."""
        found = referents(roots, (torch.nn.Module, torch.Tensor, torch.Generator))
        outer = (each for each in found if isinstance(each, torch.nn.Module))
        self._modules = list({id(m): m for each in outer for m in each.modules()}.values())
        self.state = [vars(module) for module in self._modules]
        self._generators = [each for each in found if isinstance(each, torch.Generator)]
        for module in self._modules:
            found += [*module._parameters.values(), *vars(module).values()]
        self._constants = list({id(x): x for x in found if is_swappable(x)}.values())

    def _take_parameters(self, named: Mapping[str, torch.Tensor]) -> None:
        floats = {name: x for name, x in named.items() if x.is_floating_point()}
        # The tensor behind each input, counted from the last. Bottoms come first, and have none.
        self._users_tensors: list[torch.Tensor | None] = list(floats.values())
        self.parameters = [_input(name, x) for name, x in floats.items()]

    @property
    def is_emulated(self) -> bool:
        return emulation.is_on()

    def caller(self, request: Request) -> Caller:
        owners = [None for _ in request.wanted[len(self._users_tensors) :]] + self._users_tensors
        feeds = [self._feed(i, owner, request) for i, owner in enumerate(owners)]
        return partial(with_gradients, TorchTape, self, request, feeds)

    def _feed(self, i: int, owner: torch.Tensor | None, request: Request) -> Feed:
        """Decide how input i reaches the function. `owner` is the user's tensor for it, if any."""
        format, device = self.placement(i, request)
        kind = request.way.kind if i in request.way.inputs else VariantKind.USUAL
        is_strided = owner is not None and not owner.is_contiguous()
        strides = owner.stride() if owner is not None and is_strided else request.strides.get(i)
        return Feed(
            owner if owner is not None and owner.is_leaf else None,
            getattr(torch, format),
            device,
            None if kind is VariantKind.CONTIGUOUS else strides,
            kind in (VariantKind.SCATTERED, VariantKind.SCATTERED_IN_TORCH),
            request.wanted[i],
        )

    def generators(self) -> list[torch.Generator]:
        """List the generators that each pass must leave as it found them."""
        return [*self._generators, *default_generators()]

    def changed_constants(self) -> list[str]:
        """Name the arguments that are no inputs, and that calls have written to."""
        return []

    def apply(self, tensors: list[torch.Tensor]) -> Any:
        """Call the function on these inputs. Parameters are borrowed, and not passed."""
        return self._callable(*tensors)

    def borrow_the_rest(self, borrowing: Borrowing, request: Request) -> None:
        """Add the modules' modes, the buffers and the constants to what a pass borrows."""
        for module in self._modules:
            if request.is_test:
                borrowing.set(module, "training", False)
            if module._buffers:
                is_cast = id(module) in self._modules_to_cast
                copy = partial(_cast, request=request) if is_cast else _clone
                borrowing.substitute_buffers(module, copy)
        for x in self._constants:
            if self._casts_constants and (request.format or request.device):
                borrowing.substitute(x, _cast(x, request), x.requires_grad)
            else:  # in place, it may get a history even if it had no gradient
                borrowing.substitute(x, x.data, x.requires_grad)


class BoundTorchCall(TorchCall):
    """A call as gradcheck takes it. The inputs are the tensors that require grad."""

    _casts_constants = True

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._given = args, kwargs
        named = [*leaves("args", args), *leaves("kwargs", kwargs)]
        super().__init__(function, *(leaf for _, leaf in named))
        modules = [(f"{name}.", leaf) for name, leaf in named if isinstance(leaf, torch.nn.Module)]
        owner = getattr(function, "__self__", function)
        if isinstance(owner, torch.nn.Module):
            modules.insert(0, ("", owner))
        tensors = _each_once(
            [(name, x) for name, x in named if isinstance(x, torch.Tensor) and x.requires_grad]
        )
        parameters = [(at + name, x) for at, m in modules for name, x in m.named_parameters()]
        everything = _each_once([*tensors.items(), *parameters])
        for name, tensor in everything.items():
            _require_plain_floats(name, tensor)
        self._take_parameters({k: x for k, x in everything.items() if k not in tensors})
        self.arguments = [_input(name, x) for name, x in tensors.items()]
        self._users_tensors[:0] = tensors.values()
        self._places = {id(x): i for i, x in enumerate(tensors.values())}
        # By position in args: the input that stands there, and the containers that hold some.
        self._input_at = {
            k: self._places[id(x)] for k, x in enumerate(args) if id(x) in self._places
        }
        self._containers = [
            k
            for k, x in enumerate(args)
            if k not in self._input_at
            and any(id(leaf) in self._places for _, leaf in leaves("", x))
        ]
        self._modules_to_cast = set(map(id, self._modules))
        self._save_constants(named)

    def _save_constants(self, named: list[tuple[str, Any]]) -> None:
        """Note the constants' values and the random state, for `rewind` to put back."""
        inputs = set(map(id, self._users_tensors))
        self._constants = [x for x in self._constants if id(x) not in inputs]
        saved = {id(x): (x, x.data, x.detach().clone()) for x in self._constants}
        self._named_constants = {name: saved[id(x)] for name, x in named if id(x) in saved}
        self._undo = [partial(_restore, *each) for each in saved.values()]
        self._undo += [partial(g.set_state, g.get_state()) for g in default_generators()]

    def constants(self) -> dict[str, Any]:
        named = [*leaves("args", self._given[0]), *leaves("kwargs", self._given[1])]
        found: dict[str, Any] = {name: x for name, x in named if isinstance(x, float | np.ndarray)}
        for name, (_, _, values) in self._named_constants.items():
            with suppress(TypeError, RuntimeError):  # numpy has no such dtype or layout
                found[name] = to_array(values)
        return found

    def changed_constants(self) -> list[str]:
        named = self._named_constants.items()
        return [name for name, (_, memory, values) in named if not _is_equal(memory, values)]

    def generators(self) -> list[torch.Generator]:
        return self._generators  # the global ones can wait for `rewind`

    def apply(self, tensors: list[torch.Tensor]) -> Any:
        def passed(name: str, leaf: Any) -> Any:
            return tensors[self._places[id(leaf)]] if id(leaf) in self._places else leaf

        args, kwargs = list(self._given[0]), self._given[1]
        for k, i in self._input_at.items():
            args[k] = tensors[i]
        for k in self._containers:
            args[k] = mapped(passed, "", args[k])
        if kwargs:
            kwargs = mapped(passed, "", kwargs)
        return self._callable(*args, **kwargs)

    def input_from(self, name: str, array: Any) -> Input:
        if not (isinstance(array, torch.Tensor) and array.is_floating_point()):
            kind = format_of(array) if isinstance(array, torch.Tensor) else type(array).__name__
            raise TypeError(f"{name} must be a floating tensor, not {kind}")
        return Input(name, to_array(array), format_of(array), str(array.device))

    def _second_order(self, arguments: list[Input]) -> Self:
        call, count = super()._second_order(arguments), len(self.arguments)
        own = self._users_tensors
        call._users_tensors = [*own[:count], *(None for _ in arguments), *own[count:]]
        call.vocabulary = vocabulary.TORCH_SECOND_ORDER
        return call

    def rewind(self) -> None:
        undo_all([*self._undo])


def _restore(tensor: torch.Tensor, memory: torch.Tensor, values: torch.Tensor) -> None:
    """Give a tensor its own memory back, with the values that it held."""
    with torch.inference_mode(tensor.is_inference()):
        tensor.data = memory
        if not _is_equal(memory, values):
            memory.copy_(values)


def _is_equal(memory: torch.Tensor, values: torch.Tensor) -> bool:
    return bool(torch.equal(memory, values) or torch.allclose(memory, values, 0, 0, equal_nan=True))


def _clone(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def _cast(tensor: torch.Tensor, request: Request) -> torch.Tensor:
    """Copy a tensor to the request's device, and to its format if it is a float."""
    casts = request.format and tensor.is_floating_point()
    dtype = getattr(torch, str(request.format)) if casts else tensor.dtype
    return tensor.detach().to(request.device or tensor.device, dtype, copy=True)


def _input(name: str, tensor: torch.Tensor) -> Input:
    if torch.nn.parameter.is_lazy(tensor):
        raise ValueError(f"{name} is lazy, and has no shape yet: call its Module once first")
    values = to_array(tensor.detach().clone())  # a view would keep the user from resizing it
    return Input(name, values, format_of(tensor), str(tensor.device), not tensor.requires_grad)


def _each_once(named: list[tuple[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
    """Keep each tensor under its first name: one that is given twice is one input."""
    first = {id(tensor): name for name, tensor in reversed(named)}
    return {name: tensor for name, tensor in named if first[id(tensor)] == name}


def _require_plain_floats(name: str, tensor: torch.Tensor) -> None:
    if tensor.requires_grad and tensor.is_complex():
        raise TypeError(
            f"{name} is complex, and only real inputs can be checked: pass its two parts, "
            "and join them with torch.complex inside the function"
        )
    if tensor.requires_grad and (tensor.layout is not torch.strided or tensor.is_nested):
        raise TypeError(
            f"{name} is sparse or nested, and only dense inputs can be checked: pass its values, "
            "and build it inside the function"
        )


def _forward_of(function: Any) -> Any:
    """Give an autograd.Function's forward, less the context if it takes one."""
    takes_context = function.setup_context is torch.autograd.Function.setup_context
    return partial(function.forward, None) if takes_context else function.forward
