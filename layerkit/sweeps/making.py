"""Making the layer for each choice of options, the same way every time."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np

from ..cuda import CompileError, DeviceUnavailableError
from ..layer import Layer
from ..running.state import preserved_randomness
from ..support.attempt import Refusal, attempt
from ..support.wording import add_context, few
from ..traits import traits_of
from .space import choices_of

_COMPANIONS = 256  # choices of the other options that are tried, before a value is called invalid
_WRAP = "lk.adapters makes one of a function or a torch Module"
FATAL_ERRORS = CompileError, DeviceUnavailableError  # no other case would fare better


class Maker:
    """Makes the layer for each choice of options, and keeps it.

    `options` has the user's choices, and then those of the typed options that were left open.
    """

    def __init__(self, make_layer: Any, options: Mapping[str, Any], seed: int) -> None:
        self._make, self._seed = _as_function(make_layer, options), seed
        self._made: dict[tuple[int, ...], Layer | Refusal] = {}
        self._defaults: dict[str, Any] = {}
        self._unswept: list[str] = []  # typed options that `make_layer` does not take
        self.options = {name: choices_of(f"option {name}", each) for name, each in options.items()}
        numbers = [range(len(choices)) for choices in self.options.values()]
        self.example = self._first_made(numbers)
        for i, own in enumerate(numbers):
            for k in own:  # raises if no layer can be made with this value
                self._first_made([*numbers[:i], range(k, k + 1), *numbers[i + 1 :]])
        self._add_open_options()

    def _add_open_options(self) -> None:
        """Sweep the booleans and enums that the user did not fix, where they can be passed."""
        for name, choices in traits_of(self.example).open_choices().items():
            if name not in self.options and takes(self._make, name):
                self.options[name], self._defaults[name] = list(choices), choices[0]
            elif name not in self.options:
                self._unswept.append(name)

    @property
    def remarks(self) -> Iterator[str]:
        if names := few(self._unswept):
            yield f"Left at the default: {names}. A class, or a function of **options, sweeps them."

    def layer(self, numbers: tuple[int, ...], seed: int) -> Layer | Refusal:
        """Give the layer for these numbers of choices. A check leaves it fit for the next."""
        key = *numbers, seed
        if key not in self._made:
            chosen = zip(self.options.items(), numbers, strict=True)
            # A default is left unsaid, since a layer may ask whether an option was given.
            options = {
                name: each[k] for (name, each), k in chosen if k or name not in self._defaults
            }
            with _seeded(seed):
                made = self._made[key] = attempt(partial(self._make, **options))
            if isinstance(made, Refusal) and isinstance(made.error, FATAL_ERRORS):
                raise made.error
            if not isinstance(made, Layer | Refusal):
                kind = type(made).__name__
                raise TypeError(f"make_layer must give a layerkit.Layer, not {kind}. {_WRAP}")
        return self._made[key]

    def _first_made(self, numbers: list[range]) -> Layer:
        """Give the first layer that some combination of these choices makes, or raise.

        Options may rule each other out, but a value that nothing makes valid is the user's mistake.
        """
        errors = []
        for each in islice(product(*numbers), _COMPANIONS):
            made = self.layer(each, self._seed)
            if not isinstance(made, Refusal):
                return made
            errors.append(made.error)
        is_a_function = not (self.options or isinstance(self._make, type))
        if is_a_function and isinstance(errors[0], TypeError) and _needs_arguments(self._make):
            add_context(errors[0], f"make_layer() must give a layer. {_WRAP}.")
        raise errors[0]


def _as_function(make_layer: Any, options: Mapping[str, Any]) -> Callable[..., Any]:
    """Turn a layer, a pycaffe class or a maker into a function of options."""
    if isinstance(make_layer, Layer):
        if options:
            raise TypeError("to sweep options, pass the layer's class, or a function that makes it")
        return lambda: make_layer
    if not callable(make_layer):
        raise TypeError(f"make_layer must be a layer's class or a function, not {make_layer!r}")
    is_a_class = isinstance(make_layer, type)
    if is_a_class and hasattr(make_layer, "reshape") and not issubclass(make_layer, Layer):
        from ..pycaffe import PythonLayer

        return partial(PythonLayer, make_layer)
    return make_layer  # type: ignore[no-any-return]


def takes(function: Callable[..., Any], keyword: str) -> bool:
    """Say whether a function accepts a keyword."""
    return not isinstance(
        attempt(lambda: inspect.signature(function).bind_partial(**{keyword: 0})), Refusal
    )


def _needs_arguments(function: Callable[..., Any]) -> bool:
    """Say whether this looks like a function of arrays, and not like one that makes a layer."""
    signature = attempt(inspect.signature, function)
    if isinstance(signature, Refusal):  # a builtin, such as torch.sin
        return True
    return any(
        each.default is each.empty and each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
        for each in signature.parameters.values()
    )


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for the block, so that a replay draws the same weights."""
    with preserved_randomness([]), ExitStack() as stack:
        np.random.seed(seed)
        random.seed(seed)
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        yield
