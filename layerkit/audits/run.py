"""From a folder to its audit: find the layers, plan a task for each, run them, and save."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..checks import Details, Observation, Options, build_report
from ..native.settings import cores, number
from ..support.options import Positive, checked
from ..support.output_file import checked_output_file
from . import inputs_file, pool
from .differences import declared_differences, is_comparable
from .finding import Names, layers_in
from .html import audit_html
from .report import AuditReport
from .rows import Audit, Found, Line, Row, Task, shown

_SERVER = "layerkit.cli.audit_worker"
_TIME_LIMIT = 300  # seconds for one row; building and checking a large layer takes a tenth of it


@dataclass(frozen=True)
class Order:
    """The arguments of `audit`."""

    path: Path
    inputs: Path | None = None
    only: Sequence[str] = ()
    jobs: int | None = None
    caffe_root: Path | None = None
    proto: Path | None = None
    allow: Sequence[str] = ()
    seed: int = Options.seed
    html: Path | None = None
    save_inputs: Path | None = None

    def for_each_check(self) -> list[str]:
        """Give the arguments that the audit hands on to `layerkit check`."""
        words = [word for code in self.allow for word in ("--allow", code)]
        for flag, path in (("--caffe-root", self.caffe_root), ("--proto", self.proto)):
            if path:
                words += [flag, str(_existing(path))]
        return words if self.seed == Options.seed else [*words, "--seed", str(self.seed)]

    def command(self) -> str:
        words = ["layerkit", "audit", str(self.path), *self.for_each_check()]
        if self.inputs:
            words += ["--inputs", str(self.inputs)]
        return shlex.join([*words, *(word for name in self.only for word in ("--only", name))])


def run(order: Order) -> tuple[AuditReport, bool]:
    """Give the report, and whether Ctrl-C cut it short. Bad arguments are refused first."""
    Options(seed=order.seed, allow=order.allow)
    jobs = cores() if order.jobs is None else checked("jobs", Positive, order.jobs)
    seconds = number("LAYERKIT_AUDIT_TIME_LIMIT", "seconds") or _TIME_LIMIT
    html, saved = _output_files(order)
    given = inputs_file.read_text(order.inputs.expanduser()) if order.inputs else ""
    path = _existing(order.path)
    layers = layers_in(path, order.caffe_root, order.proto)
    if not layers:
        raise ValueError(f"{order.path} has no Caffe layer, in C++ or in Python")
    names = Names(layers, path)
    lines = list(inputs_file.lines_of(given, order.inputs.expanduser())) if order.inputs else []
    tasks, passed_over = _planned(order, layers, names, lines)

    rows = _rows(tasks, jobs, seconds)
    unfinished = [task.layer.type for i, task in enumerate(tasks) if i not in rows]
    in_order = [rows[i] for i in sorted(rows)]
    audit = Audit(str(order.path), order.command(), in_order, passed_over, unfinished)
    report = AuditReport(audit)
    if html:
        html.write_text(audit_html(audit, report.verdict), "utf-8", "backslashreplace")
    if saved and not unfinished:
        text = inputs_file.saved_text(given, in_order, names.of)
        saved.write_text(text, "utf-8", "surrogateescape")
    return report, bool(unfinished)


def _planned(
    order: Order, layers: Sequence[Found], names: Names, lines: Sequence[Line]
) -> tuple[list[Task], list[str]]:
    """Give the tasks, and the stock types that have none. A layer that is named always has one."""
    lines_of: dict[Found, list[Line]] = {}
    for line in lines:
        for layer in names.named(line.type, line.place):
            lines_of.setdefault(layer, []).append(line)
    chosen = {layer for name in order.only for layer in names.named(name, "only")}
    common, tasks, passed_over = order.for_each_check(), [], []
    for layer in [each for each in layers if each in chosen] or layers:
        task = Task(layer, shown(layer.source), common)
        if layer in lines_of:
            for line in lines_of[layer]:
                tasks.append(replace(task, arguments=[*common, *line.arguments], line=line))
        elif layer.is_passed_over and not chosen:
            passed_over.append(layer.type)
        else:
            tasks.append(task)
    return tasks, passed_over


def _rows(tasks: Sequence[Task], jobs: int, seconds: float) -> dict[int, Row]:
    """Give each task's row by its number. After Ctrl-C, some are missing."""
    rows, to_run = {}, []
    for i, task in enumerate(tasks):
        if task.layer.has_backward or task.line or is_comparable(task.layer):
            to_run.append(i)
        else:
            rows[i] = Row(task, "no-backward")
    results = pool.results(_SERVER, [tasks[i] for i in to_run], jobs, seconds)
    with suppress(KeyboardInterrupt), closing(results), _progress(len(to_run)) as show:
        for k, result in results:
            i = to_run[k]
            rows[i] = _of_death(tasks[i], result) if isinstance(result, pool.Died) else result
            show(rows[i])
    return {
        i: replace(row, differences=[*declared_differences(row.layer), *row.differences])
        for i, row in rows.items()
    }


def _of_death(task: Task, died: pool.Died) -> Row:
    """A crash is the layer's fault on the user's inputs. On guessed ones it may be theirs."""
    replay, said = task.command(), f"its process {died.how}"
    if task.line and task.line.arguments and not died.is_timeout:
        crash = Observation("native-fault", place=died.place or task.shown_source, detail=said)
        report = build_report(Details(task.layer.name, "audit", replay, [crash]), [])
        return Row(task, "fail", report, replay=replay)
    reason = f"Its process {died.how}" + (f", in {died.place}." if died.place else ".")
    if died.is_timeout:
        reason += " That may be an endless loop. LAYERKIT_AUDIT_TIME_LIMIT sets the seconds."
    else:
        reason += " Its inputs were guesses, and may be to blame: give them in an inputs file."
    return Row(task, "inconclusive", reason=reason, replay=replay)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[Row], None]]:
    """Show each row as it ends, on standard error: as a bar on a terminal, and else as a line."""
    done: list[str] = []
    if not sys.stderr.isatty():

        def print_line(row: Row) -> None:
            done.append(row.status)
            print(f"[{len(done)}/{total}] {row.layer.type}: {row.status}", file=sys.stderr)

        yield print_line
        return
    from rich import progress
    from rich.console import Console

    columns = progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn()
    last = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(*columns, last, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)

        def advance(row: Row) -> None:
            done.append(row.status)
            said = f"{done.count('fail')} failed. {row.layer.type}: {row.status}"
            bar.update(task, advance=1, description=said)

        yield advance


def _output_files(order: Order) -> tuple[Path | None, Path | None]:
    html = order.html and checked_output_file("--html", order.html)
    saved = order.save_inputs and checked_output_file("--save-inputs", order.save_inputs)
    others = [each.expanduser().resolve() for each in (order.inputs, saved) if each]
    if html and html.resolve() in others:
        raise ValueError(f"cannot write --html {order.html}: it is also the inputs file")
    return html, saved


def _existing(given: Path) -> Path:
    path = Path(os.path.abspath(given.expanduser()))
    path.stat()
    return path
