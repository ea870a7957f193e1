"""The process in which a layer's code runs, so that whatever it does, Python goes on.

The two share a socket, for packets, and the *arena*, a memory file in which the child keeps its
blobs. A packet is two int64 lengths, some int64 numbers, of which the first is its kind, and a
text. Python sends a request and waits. The child may first send questions, which Python answers
with DONE, and warnings. It then ends the request with one of

    DONE       and the result
    REFUSED    a CHECK failed, or an exception was thrown; a ValueError here, and the child lives
    NEEDS_GPU  the same, because CPU code wanted a GPU
    CRASHED    with a call stack; a Crash here, and the child ends

A child that is silent for too long gets SIGALRM, says where it is, and ends. Any request that does
not run to its end also ends the child, so that no answer is ever taken for a later request's.
"""

from __future__ import annotations

import os
import signal
import socket
import struct
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from ...cuda.emulator import build as emulator
from ...cuda.errors import KernelFault
from ...native.lines import source_line
from ...native.settings import gibibytes, number
from ...prototxt.parser import parse
from ...prototxt.source import Source
from ...support.memory_file import memory_file
from ...support.recorder import Crash, recorders
from ..building.prebuilt import runtime_folder
from ..messages.fields import encode, text_fields
from ..messages.printing import debug_string
from ..messages.schema import Schema
from ..reading.stand_in import INCLUDE
from .arena import Arena

_HEADER = struct.Struct("=qq")
_TIME_LIMIT = 20  # seconds: far more than an honest pass takes, also on a busy machine
_TRIAL_TIME_LIMIT = 3  # for guessed inputs, which are small, and may well cause an endless loop
_MEMORY_LIMIT = 4  # GiB, beyond a layer's bottoms, tops and parameters
_GRACE = 2  # seconds for a child to say where it is, or to end


class PacketKind(IntEnum):
    """The first number of a packet. runtime/runtime.hpp lists the same, in this order."""

    # Python's requests: about a layer object (instance.py), and about a test file (gtest.py).
    CREATE, DROP, SHAPE, RUN, LIST_TESTS, RUN_TEST = range(6)
    # What ends a request.
    DONE, REFUSED, NEEDS_GPU, CRASHED = range(6, 10)
    # What the child sends meanwhile.
    WARN = 10  # a fault after which the code runs on; it takes no answer
    FETCH = 11  # copy this large blob in now
    PARSE = 12  # read this prototxt
    FAIL_TEST = 13
    CHECK_GRADIENT = 14
    PRINT = 15  # write this message as text


_ENDINGS = {PacketKind.DONE, PacketKind.REFUSED, PacketKind.NEEDS_GPU, PacketKind.CRASHED}


class NeedsGpu(ValueError):
    """Code that was built for the CPU alone has asked for a GPU."""

    def __init__(self, message: str, library: Path | None = None) -> None:
        super().__init__(message)
        self.library = library


class Packet(NamedTuple):
    numbers: bytes  # int64s, which the common answers leave unread
    text: bytes

    @property
    def kind(self) -> int:
        return self.numbers[0]  # the first int64's lowest byte

    @property
    def values(self) -> list[int]:
        return memoryview(self.numbers).cast("q").tolist()

    @property
    def texts(self) -> list[str]:
        return self.text.decode(errors="replace").split("\0")


class Child:
    """A process that has loaded `library`. It ends with this object, with Python, or by `end`."""

    net_pointer = ""  # one that its layer uses, and that only the fork's own Net would set

    def __init__(self, library: Path, schema: Schema, folder: Path | None = None) -> None:
        _time_limit(0)  # refuses a bad setting now, and not as a pass
        memory_bound = gibibytes("LAYERKIT_MEMORY_LIMIT", _MEMORY_LIMIT)
        self.library, self._schema, self._unread = library, schema, b""
        self.dropped: list[int] = []  # instances, which any thread's collector may add to
        self._lock = threading.RLock()
        self._socket, theirs = socket.socketpair()
        # A tick of a second, which costs no call as a timeout of Python's would.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 1, 0))
        self._socket.setblocking(True)
        self.arena = Arena()
        with theirs, open(memory_file("layerkit prints"), "rb+") as prints:
            files = theirs.fileno(), self.arena.file, prints.fileno()
            self._process = subprocess.Popen(
                [runtime_folder() / "host", library, *map(str, (*files, memory_bound))],
                stdin=subprocess.DEVNULL,
                pass_fds=files,
                cwd=folder,
                start_new_session=True,  # Ctrl-C is Python's to act on
            )
        self.end = weakref.finalize(self, _end, self._process, self._socket)
        _children.add(self)

    @property
    def is_alive(self) -> bool:
        return self.end.alive

    def ask(
        self,
        where: str,
        numbers: Sequence[int],
        text: bytes = b"",
        listener: Callable[[Packet], None] | None = None,
        seconds: float = 0,
    ) -> Packet:
        """Send a request, and give its result. Errors name `where`, such as "ReLULayer's forward".

        It raises a Crash if the child dies or hangs, and a ValueError if the layer refuses.
        `listener` acts on the child's questions meanwhile. `seconds` adds to the time limit.
        """
        with self._lock:
            is_settled = False
            try:
                self._send(numbers, text)
                packet = self._receive(where, seconds)
                while packet.kind not in _ENDINGS:
                    self._answer(where, packet, listener)
                    if not self.is_alive:
                        return packet  # it crashed in a request of the listener, which knows
                    packet = self._receive(where, seconds)
                if packet.kind == PacketKind.CRASHED:
                    self._refuse_if_it_lacks_its_net(where, packet)
                    raise self._crash(where, packet)
                is_settled = True
            finally:
                if not is_settled:
                    self.end()
        if packet.kind != PacketKind.DONE:
            raise self._refusal(where, packet)
        return packet

    def _answer(
        self, where: str, question: Packet, listener: Callable[[Packet], None] | None
    ) -> None:
        """Act on what the child sends in the middle of a request."""
        if question.kind == PacketKind.WARN:
            fault = self._crash(where, question, fatal=False)  # to make a Crash is to record it
            if fault.is_error and not recorders():  # only a check goes on, since it reports it
                raise self._crash(where, question)
        elif question.kind == PacketKind.PARSE:
            self._parse(*question.texts[:2])
        elif question.kind == PacketKind.PRINT:
            name, _, encoded = question.text.partition(b"\0")
            text = debug_string(self._schema, name.decode(), encoded, bool(question.values[1]))
            self._send([PacketKind.DONE], text.encode())
        elif listener:
            listener(question)
            self._send([PacketKind.DONE], b"")

    def _parse(self, type_name: str, text: str) -> None:
        """Answer TextFormat::ParseFromString."""
        try:
            fields = text_fields(self._schema, type_name, parse(Source.from_text(text)))
        except ValueError as error:
            return self._send([PacketKind.DONE, False], str(error).encode(errors="replace"))
        self._send([PacketKind.DONE, True], encode(self._schema, type_name, fields))

    def _send(self, numbers: Sequence[int], text: bytes) -> None:
        count = len(numbers)
        try:  # noqa: SIM105, since `suppress` takes a microsecond
            self._socket.sendall(struct.pack(f"={count + 2}q", count, len(text), *numbers) + text)
        except OSError:
            pass  # it has ended, and `_receive` says how

    def _receive(self, where: str, seconds: float) -> Packet:
        count, size = _HEADER.unpack(self._read(_HEADER.size, where, seconds))
        body = self._read(8 * count + size, where, seconds)
        return Packet(body[: 8 * count], body[8 * count :])

    def _read(self, size: int, where: str, seconds: float) -> bytes:
        """Wait for `size` bytes, and raise a Crash if the child ends or overruns its time first."""
        waited = 0
        while len(self._unread) < size:
            try:
                part = self._socket.recv(1 << 16)
            except BlockingIOError:
                waited += 1
                limit = _time_limit(seconds)
                if waited >= limit:
                    raise self._overrun(where, limit) from None
                continue
            except OSError:
                part = b""
            if not part:
                raise Crash("crash", where, "", self._cause_of_death())
            self._unread += part
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def _overrun(self, where: str, limit: float) -> Crash:
        """Stop a child that has taken too long, and describe the line at which it was."""
        self._process.send_signal(signal.SIGALRM)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)
        calls: list[int] = []
        if self._process.returncode == 1:  # after its report
            calls = self._receive(where, 0).values[2:]
        detail = (
            f"is still running after {limit:.0f} s, as in an endless loop. If it needs longer, "
            "set LAYERKIT_TIME_LIMIT to the seconds to allow"
        )
        return Crash("crash", where, self._line(calls), detail)

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)
        status = self._process.returncode or 0
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        return f"its process ended ({cause}), and could not say where"

    def _crash(self, where: str, packet: Packet, fatal: bool = True) -> Crash:
        """Describe the fault in a CRASHED or WARN packet. `other` is a race's other access."""
        (_, other, *calls), (code, kernel, detail) = packet.values, packet.texts
        if not kernel:
            return Crash(code, where, self._line(calls), detail, fatal)
        detail = detail.replace("{other}", self._line([other]) or "a line of a standard header")
        return KernelFault(code, kernel, self._line(calls), detail, fatal)

    def _refuse_if_it_lacks_its_net(self, where: str, crash: Packet) -> None:
        """A null pointer is no finding in a layer that uses one which nothing here can set."""
        if self.net_pointer and "null pointer" in crash.texts[2]:
            line = self._line(crash.values[2:])
            raise ValueError(
                f"{where}{line and ', at '}{line}: it follows a null pointer, and uses "
                f"{self.net_pointer}, which the fork's own Net or Solver would set. It needs that "
                "Net, and layerkit runs a layer without one"
            )

    def _refusal(self, where: str, packet: Packet) -> ValueError:
        """Describe a refusal at the user's line, also if the failed CHECK is the stand-in's."""
        (kind, line, *calls), (file, *text) = packet.values, packet.texts
        is_the_users = file and not Path(file).is_relative_to(INCLUDE.parent)
        place = f"{file}:{line}" if is_the_users else self._line(calls)
        if place:
            where += f", at {place}"
        message = f"{where}: {' '.join(text).strip()}"
        if kind == PacketKind.NEEDS_GPU:
            return NeedsGpu(message, self.library)
        return ValueError(message)

    def _line(self, calls: Sequence[int]) -> str:
        return source_line(self.library, tuple(calls), (INCLUDE.parent, emulator.SOURCES))


_children: weakref.WeakSet[Child] = weakref.WeakSet()
_shared: weakref.WeakValueDictionary[Path, Child] = weakref.WeakValueDictionary()
_latest: deque[Child] = deque(maxlen=4)  # kept though no layer needs them, for the next that does


def child_of(library: Path, schema: Schema, folder: Path | None = None) -> Child:
    """Give the process that all layers of a library share, and start it if none is alive."""
    child = _shared.get(library)
    if child is None or not child.is_alive:
        child = _shared[library] = Child(library, schema, folder)
        _latest.append(child)
    return child


def _time_limit(extra: float) -> float:
    """Give the seconds that a request may take: LAYERKIT_TIME_LIMIT, or ours plus `extra`."""
    given = number("LAYERKIT_TIME_LIMIT", "seconds")
    is_trial = any(recorder.is_trial for recorder in recorders())
    ours = _TRIAL_TIME_LIMIT if is_trial else _TIME_LIMIT
    return ours + extra if given is None else given


def _end(process: subprocess.Popen[bytes], channel: socket.socket) -> None:
    channel.close()
    process.kill()
    process.wait()


def _leave_to_parent() -> None:
    """In a forked Python, let go of the parent's children without ending them."""
    for child in _children:
        child.end.detach()
        child._socket.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
