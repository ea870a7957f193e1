"""The program that an audit's processes run. A row is one `layerkit check`, run as it is typed."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import typer

from ..audits import pool
from ..audits.differences import is_comparable, measured_differences
from ..audits.rows import Row, Status, Task
from ..checks import amended, details_of, lacks_backward, without_evidence
from ..cuda import CompileError, DeviceUnavailableError
from ..inference import Target
from ..pycaffe.errors import LoadError
from . import app, commands, targets
from .request import Request

_EMULATOR = "--device", "cuda-emulated"
_BOTH_DEVICES = "--device", "cpu", *_EMULATOR
_MOST_LINES = 8  # of an error's message; the replay shows all
_MOST_ERRORS = 2  # of a compiler's, since later ones tend to follow from those


def validate(task: Task) -> None:
    """Refuse a line of the inputs file that `layerkit check` would not understand."""
    if task.line is None:
        return
    try:
        request = _request(task)
        if request.json or request.plot:
            raise ValueError("--json and --plot are not for an inputs file")
        commands.validate(request)
    except Exception as error:
        said = error.format_message() if hasattr(error, "format_message") else error
        raise ValueError(f"{task.line.place}: {said}") from None


def row_of(task: Task) -> Row:
    """Check a layer, and compare it with the built-in one if it is a changed one of Caffe's."""
    row = (
        _on_its_devices(task) if task.layer.has_backward or task.line else Row(task, "no-backward")
    )
    if not is_comparable(task.layer):
        return row
    try:
        differences, said = measured_differences(task.layer, _plain(task), _request(task).seed)
    except Exception as error:
        why = "it does not build" if row.status == "not-built" else _reason(error)
        return replace(row, comparison=f"It was not compared with Caffe's: {why.rstrip('.')}.")
    return replace(row, differences=differences, comparison=said)


def _on_its_devices(task: Task) -> Row:
    """Add the emulator for a layer with kernels. If only one device runs it, that one counts."""
    has_device = any(word.partition("=")[0] == "--device" for word in task.arguments)
    if has_device or not task.layer.has_kernels:
        return _checked(task)
    both = _checked(task, _BOTH_DEVICES)
    if both.report is not None:
        return both
    row = _checked(task)
    device, reason = "cpu", f"Its kernels were not checked: {both.reason}"
    if row.status == "no-inputs" and (kernels := _checked(task, _EMULATOR)).report is not None:
        row, device, reason = kernels, _EMULATOR[1], f"Its CPU code was not checked: {row.reason}"
    if row.report is None:
        return row
    if row.status != "pass":
        return replace(row, reason=reason)
    reason = f"It passes on {device}, and --device {device} on its line would ask no more. {reason}"
    return replace(row, status="inconclusive", reason=reason, replay=both.replay)


def _checked(task: Task, devices: Sequence[str] = ()) -> Row:
    sys.argv[1:] = _words(task, devices)  # to which the check's replay adds what it inferred
    try:
        report = commands.check(_request(task, devices))
    except (Exception, SystemExit) as error:
        return _without_report(task, error, task.command(devices))
    inferred = shlex.split(details_of(report).replay)[len(sys.argv) :]
    replay = task.command([*inferred, *devices])
    status: Status = report.verdict
    if status != "fail" and lacks_backward(report):
        status = "no-backward"
    report = amended(without_evidence(report), replay=replay)
    return Row(task, status, report, replay=replay, inferred=inferred)


def _without_report(task: Task, error: BaseException, replay: str) -> Row:
    """Tell a layer that cannot be loaded from one that took none of its inputs."""
    status: Status = "no-inputs"
    if isinstance(error, (CompileError, DeviceUnavailableError, LoadError)):
        status = "not-built"
    else:
        try:
            _plain(task)
        except (Exception, SystemExit):
            status = "not-built"
    reason = _reason(error)
    if task.line and status == "no-inputs":
        reason = f"With {task.line.place}: {reason}"
    elif task.layer.changes and not task.layer.is_declared:
        reason = f"It is a part of a layer of Caffe's. Name the rest with --caffe-root. {reason}"
    return Row(task, status, reason=reason, replay=replay)


def _reason(error: BaseException) -> str:
    is_worded = type(error) in (ValueError, CompileError, DeviceUnavailableError, LoadError)
    text = str(error) if is_worded else f"{type(error).__name__}: {error}"
    lines = [*text.strip().splitlines(), *getattr(error, "__notes__", ())]
    errors = [line for line in lines[1:] if "error: " in line]
    if isinstance(error, CompileError) and errors:
        advice = [line for line in lines if re.fullmatch(r"[A-Z].*\.", line) and line not in errors]
        lines = [lines[0], *errors[:_MOST_ERRORS], *advice]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 2 : -1] = ["..."]  # the last says what to do
    return "\n".join(lines)


def _plain(task: Task) -> Target:
    """Load the layer with none of its options."""
    given = _request(task)
    request = Request(given.target, caffe_root=given.caffe_root, proto=given.proto)
    return targets.load_targets(replace(request, python=given.python), request.target)[0]


def _words(task: Task, devices: Sequence[str]) -> list[str]:
    return ["check", task.layer.target(str(task.layer.source)), *task.arguments, *devices]


def _request(task: Task, devices: Sequence[str] = ()) -> Request:
    name, *words = _words(task, devices)
    given = _check_command().make_context(name, words, help_option_names=[]).params
    given |= {name: list(value) for name, value in given.items() if isinstance(value, tuple)}
    return Request.of(given | {"load": [Path(each) for each in given["load"] or ()]})


@cache
def _check_command() -> Any:
    group: Any = typer.main.get_command(app)
    return group.commands["check"]


if __name__ == "__main__":
    _check_command().make_context("check", ["ReLU"])  # loads what typer would load for each row
    pool.serve(validate, row_of)
