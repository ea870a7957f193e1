"""What a layer asks of a framework: to call a function on arrays, and to differentiate that.

    caller = call.caller(request)           once for each format, device and way of calling
    tape = caller(arrays, seed)             y = f(x), in `tape.values`
    tape.pull_back(grad_outputs, seed)      the VJP at that x: v -> J^T v
    tape.push_forward(tangents)             the JVP at that x: u -> J u

Only numpy arrays cross this boundary, and a format is a float type by its name. The inputs are
numbered from 0: first the bottoms, then the parameters. To add a framework, subclass `Call` and
give it a `Tape`.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, Self

from ..blob import Array
from ..support.wording import Vocabulary

FORMATS = ("float64", "float32", "float16", "bfloat16")  # from fine to coarse
FIXED_SEED = 0  # for the forwards of a function that is known to draw nothing


class VariantKind(StrEnum):
    """The ways in which training makes one and the same call."""

    USUAL = "usual"
    FLAGS = "flags"  # only some inputs need a gradient
    SCATTERED = "scattered"  # an input is not contiguous
    SCATTERED_IN_TORCH = "scattered-in-torch"  # likewise, where all of backward is torch's own
    CONTIGUOUS = "contiguous"  # all are, though they were not given so
    SCATTERED_GRAD = "scattered-grad"  # the grad_outputs are not contiguous
    ONE_OUTPUT = "one-output"  # the loss uses one output, and the others get no grad_output
    UNDEFINED = "undefined"  # a grad_output or a tangent is None, in place of zeros
    BATCHED = "batched"  # several of them go through vmap
    DENSE_TANGENT = "dense-tangent"  # a tangent has more than one element, and any size and sign
    TWICE = "twice"  # backward runs again on the same graph
    CREATE_GRAPH = "create-graph"  # backward is itself recorded
    FORWARD_RULE = "forward-rule"  # the outputs come from the pass that prepares a gradient


class Way(NamedTuple):
    """One way to make a call. Every way must give the gradient of the usual one."""

    kind: VariantKind = VariantKind.USUAL
    inputs: tuple[int, ...] = ()  # those that it is about
    keeps_outputs: bool = True  # false if the outputs may rightly differ from the usual ones
    is_of_backward: bool = False  # true if a usual tape can serve, once it is given this `way`


class Extras(NamedTuple):
    """The tests that are made only if gradcheck's keywords ask for them."""

    undefined: bool = False
    batched: bool = False
    nondet_tol: float | None = None  # the most by which two runs of backward may differ


class Request(NamedTuple):
    """The settings that many calls have in common."""

    wanted: list[bool]  # which inputs need a gradient
    format: str | None  # for every float, or None to leave each as it was given
    device: str | None  # likewise
    strides: Mapping[int, tuple[int, ...]]  # in elements, of the inputs that are not contiguous
    is_test: bool  # Caffe's phase TEST, which is a Module's eval mode
    way: Way


class Input(NamedTuple):
    """An array by which the function can be differentiated, under its name in the report."""

    name: str
    values: Array  # as float32, if its format is narrower
    format: str
    device: str
    is_frozen: bool = False


class Output(NamedTuple):
    """What is known of one of the function's results, but for its values."""

    name: str
    shape: tuple[int, ...]
    format: str
    is_differentiable: bool


class Tape(Protocol):
    """One forward that has run, with all that its backward needs."""

    values: list[Array]  # of the outputs
    way: Way  # in which it pulls back: at first, the request's

    def pull_back(self, grad_outputs: Mapping[int, Array], seed: int) -> list[Array | None]:
        """Give the VJP: each input's gradient, or None where there is none.

        `grad_outputs` holds the outputs in use, by number. If backward writes to a grad_output,
        the array changes too, so that the checks see it.
        """

    def push_forward(self, tangents: Mapping[int, Array]) -> list[Array]:
        """Give the JVP: each output's tangent. Inputs that `tangents` lacks have none."""

    def outputs(self) -> list[Output]:
        """Describe the outputs."""

    def formats(self) -> set[str]:
        """Name the formats that the gradient is known to pass through."""

    def overwritten(self) -> Iterator[tuple[int, Array]]:
        """Give the inputs that the function has changed behind its framework's back."""

    def separable(self) -> list[int]:
        """List the inputs whose gradients can be asked for one without another."""

    def is_random(self) -> bool:
        """Say whether forward drew from the framework's global generators, if not by FIXED_SEED."""

    def is_reusable(self) -> bool:
        """Say whether the framework guarantees that a pull-back leaves the tape as it was."""

    def ways(self) -> Iterator[Way]:
        """List the other ways to make this call, but for FLAGS, which all frameworks have."""

    def remarks(self) -> Iterator[str]:
        """Say what the report should add about this call, such as what was not checked."""


Caller = Callable[[list[Array], int], Tape]  # takes the inputs, which it keeps, and a seed


class Call:
    """A user's function, with all of its arguments that are no inputs."""

    name: str
    vocabulary: Vocabulary
    function: Callable[..., Any]  # whose signature names the arguments
    arguments: Sequence[Input] = ()  # if the call came with any
    parameters: Sequence[Input] = ()
    state: Sequence[dict[str, Any]] = ()  # the user's attributes, for a check to restore
    outputs: Sequence[Output] = ()  # once such a call is checked
    own_names: Mapping[str, str] = {}  # of the arguments, by the function's signature
    extras = Extras()
    order = 1  # with 2, the function is the backward or the JVP of the user's
    will_differentiate = False  # whether order 2 is to follow
    grad_outputs: Mapping[int, int] = {}  # for order 2, the output that each new input is for
    tangents: Mapping[int, int] = {}  # or else the input that it is for
    nests_forward_mode = False  # whether a JVP can itself be differentiated

    @property
    def is_emulated(self) -> bool:
        """Whether the framework's GPU is the emulator now."""
        return False

    def caller(self, request: Request) -> Caller:
        """Prepare calls with these settings, doing once the work that they share."""
        raise NotImplementedError

    def constants(self) -> dict[str, Any]:
        """Give the arguments that are no inputs, such as labels, if they are arrays or floats."""
        return {}

    def rewind(self) -> None:
        """Undo what calls have done to the arguments that are no inputs."""

    def input_from(self, name: str, array: Any) -> Input:
        """Take one of the framework's arrays as an input, in its own strides."""
        raise NotImplementedError

    def with_extras(self, extras: Extras) -> Self:
        call = copy.copy(self)
        call.extras = extras
        return call

    def backward_as_call(self, grad_outputs: Mapping[int, Input]) -> Self:
        """Give the call of g(x, v) = J(x)^T v, whose first derivatives are this one's second.

        The grad_outputs v, given by output number, become more arguments.
        """
        call = self._second_order(list(grad_outputs.values()))
        call.grad_outputs = dict(enumerate(grad_outputs, len(self.arguments)))
        return call

    def jvp_as_call(self, tangents: Mapping[int, Input]) -> Self:
        """Give the call of g(x, u) = J(x) u, likewise. The tangents u are by input number."""
        call = self._second_order(list(tangents.values()))
        call.tangents = dict(enumerate(tangents, len(self.arguments)))
        return call

    def _second_order(self, arguments: list[Input]) -> Self:
        call = copy.copy(self)
        call.order, call.will_differentiate = 2, False
        call.arguments = [*self.arguments, *arguments]
        return call

    @property
    def inputs(self) -> list[Input]:
        return [*self.arguments, *self.parameters]

    def placement(self, i: int, request: Request) -> tuple[str, str]:
        """Give the format and the device of an input, if it is a float."""
        return request.format or self.inputs[i].format, request.device or self.inputs[i].device

    def gradient_name(self, i: int) -> str:
        return f"grad({self.inputs[i].name})"
