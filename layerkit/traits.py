"""What checks and nets may ask of a layer, beyond the methods that its users call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from . import layer_rules
from .support.bytecode import ignores_arguments
from .support.options import Option
from .support.wording import Vocabulary

if TYPE_CHECKING:
    from .layer import Blobs, Layer

Kind = TypeVar("Kind", bound="Layer")
Passes = tuple[Callable[..., object], Callable[..., None]]  # forward and backward


class Given(NamedTuple):
    """What a check was given, and blobs do not hold. The keys are the bottoms' numbers."""

    integers: Mapping[int, np.dtype[Any]] = {}
    strides: Mapping[int, tuple[int, ...]] = {}  # in elements, of those that were not contiguous
    skip: Collection[str] = ()


class Variant(NamedTuple):
    """Another way to make the same call, which must be as right as the usual one."""

    kind: str  # starts the kinds of its observations: see checks/contract/variants.py
    applied: Callable[[], AbstractContextManager[object]]
    names: Sequence[str] = ()  # the blobs that it is about
    unasked: Collection[str] = ()  # the blobs whose gradient it does not give
    keeps_tops: bool = True  # false if it may rightly change them, as by drawing in another order
    is_remedy: bool = False  # it is only tried on a wrong gradient, to see if that mends it
    is_of_backward: bool = False  # its forward is the usual one


class Origin(NamedTuple):
    """Where a layer comes from: what to read, and what to look for, to learn how it is used."""

    type_name: str  # as a prototxt gives it
    code: str = ""  # of its methods and its bases'
    path: Path | None = None  # of its source
    root: Path | None = None  # of its fork, if that is known

    @classmethod
    def of_class(cls, layer_class: type) -> Origin:
        """Describe a Python class, leaving out the bases that are layerkit's."""
        code, paths = [], []
        for each in layer_class.__mro__:
            if not each.__module__.startswith("layerkit."):
                for method in filter(inspect.isfunction, vars(each).values()):
                    with suppress(OSError):  # as for a class that was typed at a prompt
                        code.append(inspect.getsource(method))
                        paths.append(Path(method.__code__.co_filename))
        return cls(layer_class.__name__, "".join(code), next(filter(Path.is_file, paths), None))


class Traits(Generic[Kind]):
    """The answers for a plain layer. Another kind of layer names a subclass as its `_traits`."""

    copies_values = False  # the tops hold nothing but values of the bottoms
    refuses_by_checks = False  # an exception from it is a failed CHECK, and never a slip
    is_function = False  # it takes whatever parameters it is given as more arguments
    has_slow_calls = False  # even on the smallest inputs, as a framework's are
    handles_blobs = True  # false where the user's code sees no blob, nor Caffe's rules for them

    def __init__(self, layer: Kind) -> None:
        self.layer = layer

    @property
    def name(self) -> str:
        return self.layer._name

    @property
    def remarks(self) -> Sequence[str]:
        """Sentences for a report, such as how old code was adapted."""
        return self.layer._remarks

    @property
    def has_backward(self) -> bool:
        return self.defines("backward_cpu") or self.defines("backward_gpu")

    @property
    def backward_is_empty(self) -> bool:
        """Whether its code shows that backward is absent, or can only return or raise."""
        hooks = filter(self.defines, ("backward_cpu", "backward_gpu"))
        return all(ignores_blobs(getattr(self.layer, hook)) for hook in hooks)

    @property
    def no_gradient(self) -> Collection[str]:
        return layer_rules.listed_blobs(self.layer, "no_gradient")

    @property
    def not_true_gradient(self) -> Collection[str]:
        return layer_rules.listed_blobs(self.layer, "not_true_gradient")

    @property
    def left_out(self) -> dict[str, str]:
        """The blobs that the layer keeps out of checks, as in "param[0]", each with the reason."""
        reasons = dict.fromkeys(self.not_true_gradient, "not_true_gradient")
        return reasons | dict.fromkeys(self.no_gradient, "no_gradient")

    @property
    def draws_parameters(self) -> bool:
        """Whether constant parameters are only an initialiser's, so that a check may draw them."""
        return not self.layer.blobs

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary()

    def constants(self) -> Mapping[str, Any]:
        """Give the arrays and numbers that it reads and that are no blobs, to explain faults by."""
        return {}

    def shared_top_diffs(self, tops: int) -> Sequence[int]:
        """List the tops whose diffs are still needed after backward."""
        return self.weighted_tops

    @property
    def weighted_tops(self) -> Sequence[int]:
        """The tops whose diffs hold a loss weight, since the last setup."""
        return self.layer._weighted_tops or ()

    def blob_name(self, role: str, number: int) -> str:
        """Name a "bottom", "param" or "top" in reports and in `skip`."""
        return f"{role}[{number}]"

    def defines(self, hook: str) -> bool:
        """Whether the layer has code of its own for a method of Layer."""
        owners = (self.layer, *type(self.layer).__mro__)
        return sum(hook in vars(owner) for owner in owners) > 1

    def has_code_for(self, device: str) -> bool:
        return self.defines("forward_cpu" if device == "cpu" else "forward_gpu")

    def implied_tops(self, bottom: Blobs) -> int:
        """How many tops a check gives the layer, unless it is told."""
        least, most = layer_rules.count_range(self.layer.num_tops)
        weights = 1 if self.layer.loss_weight is None else np.size(self.layer.loss_weight)
        return layer_rules.checked_count(int(min(max(least, weights), most)), "top")

    def index_limits(self, bottom: Blobs) -> dict[int, int]:
        """The bottoms that hold whole numbers from 0, each with how many values are valid."""
        return {}

    def open_choices(self) -> Mapping[str, Sequence[Any]]:
        """The booleans and enums that were not given, each with its values: the default first."""
        return {}

    @property
    def origin(self) -> Origin:
        return Origin.of_class(type(self.layer))

    def unset_options(self) -> Sequence[Option]:
        """List the options that were not given, and that `with_options` can set."""
        return ()

    def with_options(self, options: Mapping[str, Any]) -> Layer:
        """Make a layer like this one, with some of its `unset_options` set as well."""
        return self.layer

    def outside_domain(self, bottom: Blobs) -> str:
        """Say why, if on these bottoms the gradient is by design not that of forward."""
        return ""

    def quick_passes(self, bottom: Blobs, top: Blobs) -> Passes | None:
        """Give a quicker forward and backward, if it has any for blobs that stay as they are."""
        return None

    def users_state(self) -> Sequence[object] | None:
        """Give all that a new setup would renew, if it is known to run none of the user's code."""
        return None

    def can_repeat_backward(self) -> bool:
        """Whether backward is sure to leave all that the last forward made, to be used again."""
        return False

    def format_of(self, dtype: np.dtype[Any]) -> str:
        """Name the format that the layer computes in, on blobs of `dtype`."""
        return "float32" if dtype == np.float32 else "float64"

    def placement(self, dtype: np.dtype[Any], devices: Sequence[str]) -> tuple[str, Sequence[str]]:
        """Name, for a report, the format and the devices in which such blobs are computed."""
        return self.format_of(dtype), devices

    def expect(self, given: Given) -> None:
        """Learn what a check was given, before its first setup."""

    def variants(self) -> Iterable[Variant]:
        """List the other ways to make the call that the last forward made."""
        return ()

    def refusal(self, message: str) -> ValueError:
        return self.layer._refusal(message)


def ignores_blobs(backward: object) -> bool:
    """Decide whether `backward(self, top, propagate_down, bottom)` touches no top and no bottom."""
    return ignores_arguments(backward, (1, 3))


def traits_of(layer: Layer) -> Traits[Any]:
    return layer._traits(layer)
