"""What a layer has against a guess: the kinds of objection, and reading one from an exception."""

import linecache
import re
import signal
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import IntEnum, auto
from typing import NamedTuple

from ..support.files import is_the_users
from ..support.recorder import Crash
from ..support.wording import first_line
from .guess import Guess

OVERRUNS = "crash", "out-of-bounds"  # the codes of the faults that wrong inputs cause
_CPU_SECONDS = 10  # for a trial of Python code. C++ has its own limit.
_COMPARISON = re.compile(r"Check failed: .* ([=<>]=?) .*\((-?[\d.]+) vs\. (-?[\d.]+)\)")
_UNEQUAL = re.compile(r"(\d+)(?: \(dim \d+\))? (?:is different from|!=) (\d+)")  # numpy's
_PAST_A_LIST = re.compile(r"of an array or vector|null pointer|list index out of range|unpack")


class Kind(IntEnum):
    """What is wrong with a guess. The later, the further it got. From FLAT on, it can be used."""

    REFUSED = auto()  # an exception or a failed CHECK, up to the end of forward
    ENDLESS = auto()
    CRASHED = auto()
    MISSHAPEN = auto()  # a top or a parameter is empty, or huge
    NOT_FINITE = auto()
    BACKWARD = auto()  # it raised
    LABELS = auto()  # a float bottom is used as whole numbers
    NOT_LABELS = auto()  # a bottom of labels is used as real numbers
    NO_WORK = auto()
    FLAT = auto()  # forward is flat in a bottom to which backward gives a gradient
    IDENTITY = auto()
    IDLE = auto()  # a bottom's values have no effect
    UNREAD = auto()  # nor have those at a bottom's end, as if it were too large
    NONE = auto()


class Trial(NamedTuple):
    """How a guess fared."""

    guess: Guess
    kind: Kind = Kind.NONE
    text: str = ""  # the objection
    place: str = ""  # its file and line, if it has them
    source: str = ""  # the code there
    bottom: int = 0  # the one that it is about, from LABELS on
    silent: Sequence[int] = ()  # bottoms that have an effect, and get no gradient from backward
    constant: Sequence[int] = ()  # float bottoms that the layer or the user keeps out of the check
    is_loss: bool = False
    keeps_shape: bool = False  # one bottom gives one top of its shape, as in an activation
    has_zeros: bool = False  # in a bottom's gradient
    outputs: int | None = None  # a hash of the tops and the parameters' shapes, if those repeat

    @property
    def is_usable(self) -> bool:
        return self.kind >= Kind.FLAT


def objection_to(guess: Guess, error: Exception, kind: Kind) -> Trial:
    """Describe what the layer raised, with the line of its code that did."""
    text = (
        str(error).partition("\n")[0] if type(error) in (ValueError, Crash) else first_line(error)
    )
    if isinstance(error, _TimeIsUp) or (isinstance(error, Crash) and "endless loop" in text):
        kind, text = Kind.ENDLESS, "it does not end, as in an endless loop"
    elif isinstance(error, Crash):
        if error.code not in OVERRUNS:
            return Trial(guess)  # such as a race, which no shape or label explains
        kind = Kind.CRASHED
    frames = traceback.extract_tb(error.__traceback__)
    places = [(each.filename, each.lineno or 0) for each in frames if is_the_users(each.filename)]
    places += [(file, int(line)) for file, line in re.findall(r", at (.+?):(\d+)", text)]
    if not places:
        return Trial(guess, kind, text)
    file, line = places[-1]
    linecache.checkcache(file)
    source = linecache.getline(file, line)
    if re.search(r"\braise\b|FATAL|NOT_IMPL", source):  # the condition stands before it
        source = "".join(linecache.getline(file, line - k) for k in (2, 1)) + source
    return Trial(guess, kind, text, f"{file}:{line}", source)


def runs_past_a_list(trial: Trial) -> bool:
    """Whether the objection is how a missing bottom or top shows."""
    return bool(_PAST_A_LIST.search(trial.text))


def wanted_numbers(trial: Trial) -> list[tuple[float, float]]:
    """From a failed comparison, give each side with the nearest value that would satisfy it."""
    if unequal := _UNEQUAL.search(trial.text):
        return [(int(unequal[1]), int(unequal[2])), (int(unequal[2]), int(unequal[1]))]
    match = _COMPARISON.search(trial.text)
    if not match:
        return []
    left, right = float(match[2]), float(match[3])
    margin = {"<": -1, ">": 1}.get(match[1], 0)
    return [(left, right + margin), (right, left - margin)]


def literals(trial: Trial) -> list[int]:
    """List the whole numbers in the objection's code that are no index."""
    return [
        int(each)
        for each in re.findall(
            r"(?<![\w.\[(])\d+\b(?![.\]])|(?<=\()\d+,", code_of(trial).replace(",", " ")
        )
    ]


def code_of(trial: Trial) -> str:
    return trial.source or trial.text.partition("Check failed:")[2]


class _TimeIsUp(RuntimeError):
    pass


@contextmanager
def time_limit(is_needed: bool) -> Iterator[None]:
    """Interrupt the user's own Python code once it has had its CPU time. It takes the main thread.

    A library is left to finish, since it may be compiling the layer.
    """

    def interrupt(_: int, frame: object) -> None:
        if is_the_users(frame.f_code.co_filename):  # type: ignore[attr-defined]
            raise _TimeIsUp

    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        if is_needed and is_main and hasattr(signal, "setitimer"):
            usual = signal.signal(signal.SIGVTALRM, interrupt)
            stack.callback(signal.signal, signal.SIGVTALRM, usual or signal.SIG_DFL)
            before = signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS, 0.01)
            stack.callback(signal.setitimer, signal.ITIMER_VIRTUAL, *before)
        yield
