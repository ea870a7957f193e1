"""What happens while layers run: their passes, their crashes, and CPU code that stood in."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple


class Crash(RuntimeError):
    """Native code did what is undefined, or died. A check reports it, and never passes it.

    `code` is the finding's. `location` is "file:line", or empty. One that is not `fatal` is
    made but never raised: the code has run on, and so does the check.
    """

    inputs = ""  # a check adds the pass and the inputs on which it happened
    resized: tuple[tuple[int, ...], ...] = ()  # and the old and new shape, if it had changed one

    def __init__(
        self, code: str, where: str, location: str, detail: str, fatal: bool = True
    ) -> None:
        super().__init__(code, where, location, detail)
        self.fatal = fatal
        self.code, self.where, self.location, self.detail = code, where, location, detail
        report_crash(self)  # now, since the layer may catch it

    @property
    def is_error(self) -> bool:
        """False for a read of unset memory that went on: it gave NaN, which shows if it is used."""
        return self.fatal or self.code != "uninitialized-read"

    @property
    def place(self) -> str:
        return place_of(self.where, self.location)

    def __str__(self) -> str:
        return f"{self.code} in {self.place}: {self.detail}"


def place_of(where: str, location: str) -> str:
    return f"{where}, at {location}" if location else where


@dataclass
class Calls:
    """The passes of one layer under check."""

    forward: int = 0
    backward: int = 0

    def __post_init__(self) -> None:
        for recorder in recorders():
            recorder.calls.append(self)

    @property
    def counts(self) -> tuple[int, int]:
        return self.forward, self.backward


@dataclass
class Recorder:
    """Collects all that happens within `recording`, also within inner recordings."""

    calls: list[Calls] = field(default_factory=list)
    crashes: list[Crash] = field(default_factory=list)
    survived: set[tuple[str, str]] = field(default_factory=set)  # each code and place, noted once
    fallbacks: dict[tuple[str, str], None] = field(default_factory=dict)  # layer and missing hook
    not_pycaffe: dict[str, str] = field(default_factory=dict)  # each place, and what is wrong there
    # The torch layers that ran within emulate_cuda, and whether each had CUDA tensors.
    emulated: dict[str, bool] = field(default_factory=dict)
    kernels: set[str] = field(default_factory=set)  # those of torch's extensions that were launched
    is_in_reference: bool = False  # the float64 one runs now, and a wrapper may choose by dtype
    edges: dict[str, str] = field(default_factory=dict)  # see `stop_if_far`: each place and deed
    is_trial: bool = False  # the inputs are only a guess: prints are dropped, and time is short
    # Entered around the contract's passes, whose inputs are not moved to take a difference.
    around_pass: Callable[[], AbstractContextManager[object]] | None = None

    @property
    def errors(self) -> list[Crash]:
        """The crashes, and the faults after which the code ran on, that are no mere warnings."""
        return [crash for crash in self.crashes if crash.is_error]

    @property
    def has_crashed(self) -> bool:
        return any(crash.fatal for crash in self.crashes)

    @property
    def is_spoilt(self) -> bool:
        """Whatever else was seen may be a crash's doing, unless that came at another size."""
        return any(crash.fatal and not crash.resized for crash in self.crashes)


class Tracer(NamedTuple):
    """Asks for builds of C++ and emulated kernels that note which of their lines run."""

    flags: Callable[[], tuple[str, ...]]  # for the compiler and the linker
    adopt: Callable[[Path], Path]  # takes the library, and gives the path by which to load it


tracer: ContextVar[Tracer | None] = ContextVar("tracer", default=None)
# While a check perturbs the inputs: says whether they are now far from those that it was given.
is_far: ContextVar[Callable[[], bool] | None] = ContextVar("is_far", default=None)
_active: ContextVar[tuple[Recorder, ...]] = ContextVar("recorders", default=())
recorders = _active.get


def watched(run: Callable[..., object]) -> Callable[..., object]:
    """Give a pass that runs within each recorder's `around_pass`."""
    hooks = [recorder.around_pass for recorder in recorders() if recorder.around_pass]

    def within_hooks(*arguments: object) -> None:
        with ExitStack() as stack:
            for hook in hooks:
                stack.enter_context(hook())
            run(*arguments)

    return within_hooks if hooks else run


def report_crash(crash: Crash) -> None:
    for recorder in recorders():
        if crash.fatal:
            recorder.crashes.append(crash)
        elif (crash.code, crash.place) not in recorder.survived:  # it comes again in every pass
            recorder.survived.add((crash.code, crash.place))
            recorder.crashes.append(crash)


def stop_if_far(place: str, detail: str) -> None:
    """Refuse inputs on which a kernel goes out of bounds, if a check has moved them far.

    A point that has left its grid is the check's doing, and marks the end of the domain. A place
    that strays on the given inputs too is the kernel's fault, and is left to be reported.
    """
    far, strays = is_far.get(), ("out-of-bounds", place)
    if far and far() and not any(strays in recorder.survived for recorder in recorders()):
        for recorder in recorders():
            recorder.edges.setdefault(place, detail)
        raise ValueError(f"the inputs are outside the domain of {place}: {detail}")


@contextmanager
def recording(recorder: Recorder | None = None, alone: bool = False) -> Iterator[Recorder]:
    """Meanwhile a launch waits for its kernel, so that a fault is blamed on the right one.

    With `alone`, outer recordings learn of no crash, and this one of no fault that the innermost
    of them has already survived.
    """
    recorder = recorder or Recorder()
    outer = list(recorders())
    if alone and outer:
        recorder.survived |= outer[-1].survived
        outer = [replace(each, crashes=[], survived=set()) for each in outer]
    token = _active.set((*outer, recorder))
    try:
        yield recorder
    finally:
        _active.reset(token)
