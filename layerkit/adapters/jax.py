"""A JAX function as a `Call`, and one call of it as a `Tape`.

Forward calls the function itself, and backward goes through `jax.vjp`. So a `custom_vjp`'s
backward rule is held against the function's own value, and its forward rule is a separate variant.
JAX is pure, so there is nothing to borrow and nothing to restore.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..blob import Array
from ..support.wording import few
from . import vocabulary
from .call import Call, Caller, Input, Output, Request, VariantKind, Way
from .function import name_of
from .trees import subscript


class JaxCall(Call):
    """A function of the layer's bottoms and parameters."""

    vocabulary = vocabulary.JAX
    nests_forward_mode = True
    unchecked: Sequence[str] = ()

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, name_of(function)

    def caller(self, request: Request) -> Caller:
        return partial(JaxTape, self, request)

    def apply(self, arrays: list[Any]) -> Any:
        """Call the function on these inputs."""
        return self.function(*arrays)

    def x64_mode(self, request: Request) -> AbstractContextManager[object]:
        """Give a context in which JAX has float64 if the request needs it."""
        return jax.enable_x64(request.format == "float64")  # type: ignore[no-any-return]


class BoundJaxCall(JaxCall):
    """A call as gradcheck takes it. The inputs are the floating JAX arrays."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        super().__init__(function)
        given, self._keywords = (tuple(args), *kwargs.values()), list(kwargs)
        roots = ["args", *(f"kwargs{subscript(key)}" for key in kwargs)]
        named = [
            pair for root, tree in zip(roots, given, strict=True) for pair in _named(root, tree)
        ]
        for name, leaf in named:
            if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jnp.complexfloating):
                raise TypeError(
                    f"{name} is complex, and only real inputs can be checked: pass its two parts, "
                    "and join them with jax.lax.complex inside the function"
                )
        self.arguments = [self.input_from(name, x) for name, x in named if _is_float(x)]
        self.unchecked = [name for name, x in named if _is_foreign_float(x)]
        self._constants = {name: x for name, x in named if not _is_float(x)}
        # What holds no input stays whole, so that it reaches the function as it is.
        self._leaves, self._tree = jax.tree.flatten(
            given, is_leaf=lambda tree: not any(map(_is_float, jax.tree.leaves(tree)))
        )

    def constants(self) -> dict[str, Any]:
        named = self._constants.items()
        return {
            name: x
            for name, x in named
            if isinstance(x, float | np.ndarray)
            or (isinstance(x, jax.Array) and not jnp.issubdtype(x.dtype, jax.dtypes.prng_key))
        }

    def apply(self, arrays: list[Any]) -> Any:
        inputs = iter(arrays)
        leaves = [next(inputs) if _is_float(leaf) else leaf for leaf in self._leaves]
        args, *values = jax.tree.unflatten(self._tree, leaves)
        return self.function(*args, **dict(zip(self._keywords, values, strict=True)))

    def x64_mode(self, request: Request) -> AbstractContextManager[object]:
        formats = [request.format] if request.format else [x.format for x in self.arguments]
        return jax.enable_x64("float64" in formats or jax.enable_x64.value)  # type: ignore[no-any-return]

    def input_from(self, name: str, array: Any) -> Input:
        if not _is_float(array):
            raise TypeError(f"{name} must be a floating JAX array, not {type(array).__name__}")
        device = min(each.platform for each in array.devices())
        return Input(name, _array(array), array.dtype.name, device)

    def _second_order(self, arguments: list[Input]) -> Self:
        call = super()._second_order(arguments)
        call.vocabulary = vocabulary.JAX_SECOND_ORDER
        return call


class JaxTape:
    """One call. It is linearised only once a gradient is asked for."""

    _names: list[str]  # of the outputs

    def __init__(self, call: JaxCall, request: Request, arrays: list[Array], seed: int) -> None:
        self._call, self._request, self._arrays = call, request, arrays
        self._wanted, self.way = [i for i, flag in enumerate(request.wanted) if flag], request.way
        with call.x64_mode(request):
            if request.way.kind is VariantKind.FORWARD_RULE:
                self._results = self._linearised[0]
            else:
                self._results = self._apply(self._inputs())
            self.values = list(map(_array, self._results))

    def _inputs(self) -> list[Any]:
        """Make new arrays for each pass, since a function may donate them."""
        arrays = []
        for i, array in enumerate(self._arrays):
            format, device = self._call.placement(i, self._request)
            array = array.astype(jnp.dtype(format) if array.dtype.kind == "f" else array.dtype)
            arrays.append(jax.device_put(array, jax.devices(device)[0]))
        return arrays

    def _apply(self, inputs: list[Any]) -> list[Any]:
        """Give the function's outputs, or at order 2 what its backward or its JVP gives."""
        call = self._call
        if call.order == 1:
            return self._first_order(inputs)
        if call.tangents:
            tangents = {k: inputs[i] for i, k in call.tangents.items()}
            results = _jvp(self._first_order, inputs, tangents)
            self._names = [f"jvp({name})" for name in self._names]
            return results
        numbers = [i for i in self._wanted if i not in call.grad_outputs]
        pull_back = _vjp(self._first_order, inputs, numbers)[1]
        self._names = [call.gradient_name(i) for i in numbers]
        return pull_back({k: inputs[i] for i, k in call.grad_outputs.items()})

    def _first_order(self, inputs: list[Any]) -> list[Any]:
        """Give the outputs as real arrays. A complex one gets a last axis for its two parts."""
        named = [
            (name, y) for name, y in _named("output", self._call.apply(inputs)) if _is_numeric(y)
        ]
        self._names = [name for name, _ in named]
        results = (jnp.asarray(y) for _, y in named)
        return [jnp.stack([y.real, y.imag], -1) if jnp.iscomplexobj(y) else y for y in results]

    @cached_property
    def _linearised(self) -> tuple[list[Any], Callable[[Mapping[int, Any]], list[Any]]]:
        return _vjp(self._apply, self._inputs(), self._wanted)

    def pull_back(self, grad_outputs: Mapping[int, Array], seed: int) -> list[Array | None]:
        with self._call.x64_mode(self._request):
            found = map(_array, self._gradients(grad_outputs))
            gradients = dict(zip(self._wanted, found, strict=True))
        return list(map(gradients.get, range(len(self._arrays))))

    def _gradients(self, grad_outputs: Mapping[int, Array]) -> list[Any]:
        kind = self.way.kind
        if kind is VariantKind.ONE_OUTPUT:  # the VJP is linear: the sum of one for each output
            parts = [self._gradients_of_one(k, v) for k, v in grad_outputs.items()]
            return [sum(each) for each in zip(*parts, strict=True)]
        pull_back = self._linearised[1]
        if kind is VariantKind.BATCHED:
            return _batched(pull_back, grad_outputs)
        return pull_back(grad_outputs)

    def _gradients_of_one(self, k: int, grad_output: Array) -> list[Any]:
        """Pull back from output k alone, so that the others' cotangents are symbolic zeros."""
        pull_back = _vjp(lambda inputs: [self._apply(inputs)[k]], self._inputs(), self._wanted)[1]
        return pull_back({0: grad_output})

    def push_forward(self, tangents: Mapping[int, Array]) -> list[Array]:
        with self._call.x64_mode(self._request):
            jvp = partial(_jvp, self._apply, self._inputs())
            is_batched = self.way.kind is VariantKind.BATCHED
            return list(map(_array, _batched(jvp, tangents) if is_batched else jvp(tangents)))

    def outputs(self) -> list[Output]:
        pairs = zip(self._names, self._results, strict=True)
        return [Output(name, y.shape, y.dtype.name, _is_float(y)) for name, y in pairs]

    def formats(self) -> set[str]:
        inputs = (self._call.placement(i, self._request)[0] for i in self._wanted)
        return {*inputs, *(y.dtype.name for y in self._results)}

    def overwritten(self) -> Iterator[tuple[int, Array]]:
        yield from ()

    def separable(self) -> list[int]:
        return self._wanted

    def is_random(self) -> bool:
        return False

    def is_reusable(self) -> bool:
        return True

    def ways(self) -> Iterator[Way]:
        yield Way(VariantKind.FORWARD_RULE)
        if self._call.extras.undefined and sum(map(_is_float, self._results)) > 1:
            yield Way(VariantKind.ONE_OUTPUT)
        if self._call.extras.batched:
            yield Way(VariantKind.BATCHED)

    def remarks(self) -> Iterator[str]:
        if names := self._call.unchecked:
            yield f"Not checked: {few(names)}. Only JAX arrays are inputs, not floats or numpy's."


def _vjp(
    function: Callable[[list[Any]], list[Any]], inputs: list[Any], numbers: Sequence[int]
) -> tuple[list[Any], Callable[[Mapping[int, Any]], list[Any]]]:
    """Give a function's results, and its VJP with respect to the inputs that `numbers` lists.

    The VJP takes cotangents by output number, and fills in zeros for the others.
    """
    results, backward = jax.vjp(_of_some(function, inputs, numbers), *(inputs[i] for i in numbers))

    def pull_back(given: Mapping[int, Any]) -> list[Any]:
        cotangents: list[Any] = [
            np.zeros(y.shape, y.dtype if _is_float(y) else jax.float0) for y in results
        ]
        for k, y in enumerate(results):
            if _is_float(y):
                cotangents[k] = jnp.asarray(given.get(k, cotangents[k]).astype(y.dtype))
        return list(backward(cotangents))

    return results, pull_back


def _jvp(
    function: Callable[[list[Any]], list[Any]], inputs: list[Any], tangents: Mapping[int, Any]
) -> list[Any]:
    """Give the results' tangents, for those of some inputs. An integer's are zeros."""
    primals = [inputs[i] for i in tangents]
    given = [jnp.asarray(u).astype(inputs[i].dtype) for i, u in tangents.items()]
    results, found = jax.jvp(_of_some(function, inputs, list(tangents)), primals, given)
    return [d if _is_float(y) else jnp.zeros_like(y) for y, d in zip(results, found, strict=True)]


def _of_some(
    function: Callable[[list[Any]], list[Any]], inputs: list[Any], numbers: Sequence[int]
) -> Callable[..., list[Any]]:
    """Give the function of the inputs that `numbers` lists, with the others fixed."""

    def of_some(*chosen: Any) -> list[Any]:
        replaced = dict(zip(numbers, chosen, strict=True))
        return function([replaced.get(i, x) for i, x in enumerate(inputs)])

    return of_some


def _batched(
    linear: Callable[[Mapping[int, Any]], list[Any]], vectors: Mapping[int, Array]
) -> list[Any]:
    """Give `linear(v)` as `linear(2 v) - linear(v)`, from one call under vmap."""
    batch = {k: np.stack([2 * v, v]) for k, v in vectors.items()}
    return [y[0] - y[1] if _is_float(y) else y[1] for y in jax.vmap(linear)(batch)]


def _named(root: str, tree: Any) -> Iterator[tuple[str, Any]]:
    """Give a pytree's leaves, each with its path, such as `args[0]["w"]`."""
    for path, leaf in jax.tree.leaves_with_path(tree):
        keys = (subscript(k.key) if isinstance(k, jax.tree_util.DictKey) else str(k) for k in path)
        yield root + "".join(keys), leaf


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating)


def _is_foreign_float(leaf: Any) -> bool:
    """Say whether this is a float of Python or numpy: an input for check_grads, but not here."""
    is_plain = isinstance(leaf, (float, np.ndarray, np.generic))
    return is_plain and np.asarray(leaf).dtype.kind == "f"


def _is_numeric(leaf: Any) -> bool:
    """Say whether a result holds numbers, unlike a random key or another object."""
    if isinstance(leaf, jax.Array):
        return not jnp.issubdtype(leaf.dtype, jax.dtypes.extended)
    return isinstance(leaf, (np.ndarray, np.generic, int, float))


def _array(array: Any) -> Array:
    """Convert to numpy. Half formats become float32."""
    values = np.asarray(array)
    return values.astype(np.float32) if _is_float(array) and values.itemsize < 4 else values
