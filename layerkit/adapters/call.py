"""What a layer asks of a framework: to call a function on arrays, and to differentiate that."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from ..blob import Array
from ..traits import Sentences

FORMATS = ("float64", "float32", "float16", "bfloat16")  # from fine to coarse


class Kind(StrEnum):
    """The ways in which training makes one and the same call."""

    USUAL = "usual"
    FLAGS = "flags"  # only some inputs need a gradient
    SCATTERED = "scattered"  # an input is not contiguous
    SCATTERED_IN_TORCH = "scattered-in-torch"  # likewise, where all of backward is torch's own
    CONTIGUOUS = "contiguous"  # all are, though they were not given so
    SCATTERED_GRAD = "scattered-grad"  # the grad_outputs are not contiguous
    ONE_OUTPUT = "one-output"  # the loss uses one output, and the others get no grad_output
    TWICE = "twice"  # backward runs again on the same graph
    CREATE_GRAPH = "create-graph"  # backward is itself recorded
    FORWARD_RULE = "forward-rule"  # the outputs come from the pass that prepares a gradient


class Way(NamedTuple):
    kind: Kind = Kind.USUAL
    inputs: Collection[int] = ()  # those that it is about
    keeps_outputs: bool = True


class Request(NamedTuple):
    """How to make calls. The inputs are the bottoms, then the parameters."""

    wanted: list[bool]  # which inputs need a gradient
    format: str | None  # for every float, or None to leave each as it was given
    device: str | None  # likewise
    strides: Mapping[int, tuple[int, ...]]
    is_test: bool
    way: Way


class Input(NamedTuple):
    name: str
    values: Array  # as float32, if its format is narrower
    format: str
    device: str
    is_frozen: bool = False


class Output(NamedTuple):
    name: str
    shape: tuple[int, ...]
    format: str
    is_differentiable: bool


class Tape(Protocol):
    """A call that was made."""

    values: list[Array]  # of the outputs

    def pull_back(self, grad_outputs: Mapping[int, Array], seed: int) -> list[Array | None]:
        """Give each input's gradient. What backward does to a grad_output is done to its array."""

    def outputs(self) -> list[Output]: ...

    def formats(self) -> set[str]:
        """Name the formats that the gradient is known to pass through."""

    def overwritten(self) -> Iterator[tuple[int, Array]]:
        """Give the inputs that the function has changed behind its framework's back."""

    def separable(self) -> list[int]:
        """List the inputs whose gradients can be asked for one without another."""

    def is_random(self) -> bool: ...

    def is_reusable(self) -> bool:
        """Whether the framework makes sure that a pull-back leaves the tape as it was."""

    def ways(self) -> Iterator[Way]:
        """List the other ways to make this call, but for FLAGS, which all frameworks have."""

    def remarks(self) -> Iterator[str]: ...


Caller = Callable[[list[Array], int], Tape]  # takes the inputs, which it keeps, and a seed


class Call:
    """A user's function, with all of its arguments that are no inputs."""

    name: str
    sentences: Sentences
    function: Callable[..., Any]  # whose signature names the arguments
    arguments: Sequence[Input] = ()  # if the call came with any
    parameters: Sequence[Input] = ()
    state: Sequence[dict[str, Any]] = ()  # the user's attributes, for a check to restore
    outputs: Sequence[Output] = ()  # once such a call is checked
    order = 1  # with 2, the function is the backward of the user's
    will_differentiate = False  # whether order 2 is to follow
    grad_outputs: Mapping[int, int] = {}  # for order 2, the output that each new input is for

    def caller(self, request: Request) -> Caller:
        """Do once what many calls have in common."""
        raise NotImplementedError

    def rewind(self) -> None:
        """Undo what calls have done to the arguments that are no inputs."""

    def differentiate(self, grad_outputs: Mapping[int, Input]) -> None:
        """Become the backward: a function that also takes grad_outputs, and gives gradients."""
        self.order, self.will_differentiate = 2, False
        self.grad_outputs = dict(enumerate(grad_outputs, len(self.arguments)))
        self.arguments = [*self.arguments, *grad_outputs.values()]

    @property
    def inputs(self) -> list[Input]:
        return [*self.arguments, *self.parameters]

    def placement(self, i: int, request: Request) -> tuple[str, str]:
        """Give the format and the device of an input, if it is a float."""
        return request.format or self.inputs[i].format, request.device or self.inputs[i].device

    def gradient_name(self, i: int) -> str:
        return f"grad({self.inputs[i].name})"
