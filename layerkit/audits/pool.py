"""A process for each task, so that whatever a layer does costs only its own result.

`results` starts a *server*, which imports what the tasks need and then forks once for each. So a
task starts in milliseconds, sees no other's state, and gives its memory back. The server is a new
interpreter, since the caller may have threads, and a script with no `__main__` guard.

Tasks go to the server's standard input, and results come from its standard output, as pickles.
When its input closes, as it does however the caller ends, it stops all tasks and exits.
"""

import faulthandler
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, Any, NamedTuple

from ..support.files import is_the_users

_GRACE = 2  # seconds for a task to stop its compilers, before it is killed
# The tasks use the cores already, and a process with threads must not fork.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Died(NamedTuple):
    """What a task gives if its process ended without a result."""

    how: str  # such as "was killed by SIGSEGV"
    place: str  # the innermost line of the user's Python, if it is known
    is_timeout: bool


def results(
    server: str, tasks: Sequence[Any], jobs: int, seconds: float
) -> Generator[tuple[int, Any]]:
    """Yield each task's number and result as it ends. Closing the generator stops the rest.

    server: a module that calls `serve`.
    seconds: the time that one task may take.
    """
    if not tasks:
        return
    if os.name != "posix":
        raise OSError(f"an audit does not run on {sys.platform}; use WSL or a container")
    path = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
    with subprocess.Popen(
        [sys.executable, "-P", "-m", server],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": path},
        start_new_session=True,  # Ctrl-C is the caller's to act on
    ) as process:
        assert process.stdin and process.stdout
        try:
            _send(process.stdin, (tasks, jobs, seconds))
            for _ in tasks:
                message = pickle.load(process.stdout)
                if isinstance(message, Exception):
                    raise message
                yield message
        except (EOFError, BrokenPipeError):
            raise ChildProcessError("the audit's server process ended unexpectedly") from None
        finally:
            process.communicate()  # closes its input, and waits until it has stopped its tasks


def serve(validate: Callable[[Any], object], work: Callable[[Any], Any]) -> None:
    """Be the server. A ValueError from `validate` is raised in the caller, before any work."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.dont_write_bytecode = True  # or a layer's imports would write into its fork
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which the tasks inherit
    running: list[_Running] = []
    try:
        tasks, jobs, seconds = pickle.load(sys.stdin.buffer)
        try:
            for task in tasks:
                validate(task)
        except ValueError as error:
            _send(channel, ValueError(str(error)))
            return
        waiting = deque(enumerate(tasks))
        while waiting or running:
            while waiting and len(running) < jobs:
                running.append(_Running(*waiting.popleft(), work, channel))
            timeout = running[0].start + seconds - time.monotonic()  # of the oldest
            ready = wait([0, *(each.connection for each in running)], max(timeout, 0))
            if 0 in ready:
                return
            for each in [each for each in running if each.connection in ready] or running[:1]:
                result = each.result() if ready else each.timed_out(seconds)
                running.remove(each)
                _send(channel, (each.number, result))
    except (KeyboardInterrupt, EOFError, BrokenPipeError):
        pass  # the caller has gone
    finally:
        for each in running:
            each.process.terminate()
        for each in running:
            each.end()


class _Running:
    """One task in its process, which leads a process group and works in a scratch folder."""

    def __init__(
        self, number: int, task: Any, work: Callable[[Any], Any], channel: IO[bytes]
    ) -> None:
        self.number, self.start = number, time.monotonic()
        self._scratch = tempfile.TemporaryDirectory(prefix="layerkit-", ignore_cleanup_errors=True)
        self._stack = Path(self._scratch.name, ".stack")
        self.connection, theirs = multiprocessing.Pipe(duplex=False)
        self.process = multiprocessing.get_context("fork").Process(
            target=self._run, args=(work, task, theirs, channel)
        )
        self.process.start()
        theirs.close()

    def _run(
        self, work: Callable[[Any], Any], task: Any, answer: Connection, channel: IO[bytes]
    ) -> None:
        os.setsid()
        os.chdir(self._scratch.name)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2, channel.fileno()):
            os.dup2(nowhere, descriptor)
        stack = os.open(self._stack, os.O_WRONLY | os.O_CREAT)
        faulthandler.enable(stack, all_threads=False)
        faulthandler.register(signal.SIGTERM, stack, all_threads=False, chain=True)
        answer.send(work(task))

    def result(self) -> Any:
        try:
            result = self.connection.recv()
        except EOFError:
            place, code = self.end(), self.process.exitcode or 0
            if code < 0:
                return Died(f"was killed by {signal.Signals(-code).name}", place, False)
            return Died(f"ended with exit status {code}", place, False)
        self.end(grace=0)
        return result

    def timed_out(self, seconds: float) -> Died:
        self.process.terminate()
        return Died(f"was stopped after {seconds:g} s", self.end(), True)

    def end(self, grace: float = _GRACE) -> str:
        """Kill the process and all that it started, and say where in the user's code it was."""
        assert self.process.pid
        wait([self.process.sentinel], grace)
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()  # in case it has no group yet
        self.process.join()
        self.connection.close()
        stack = self._stack.read_text(errors="replace") if self._stack.exists() else ""
        self._scratch.cleanup()
        frames = re.findall(r'File "(.*)", line (\d+)', stack)
        own = (f"{file}:{line}" for file, line in frames if is_the_users(file))
        return next(own, "")


def _send(channel: IO[bytes], message: object) -> None:
    pickle.dump(message, channel)
    channel.flush()
