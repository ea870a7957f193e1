"""Laying out a report's picture, and saying what it lacks."""

import io
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...flat import largest
from ...wording import sentence
from ..details import badness
from ..evidence import Evidence
from ..report import Report
from ..text import headline
from . import panels
from .points import CELLS, Points, points_of


class ReportFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has chosen a backend."""
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def draw(report: Report) -> Figure:
    evidence = report._details.tested.evidence
    spread = evidence.spread if evidence else None
    heights = (5, 4, 4) if spread else (5, 4)
    figure = ReportFigure(figsize=(10, 10.8 if spread else 7.6), layout="constrained")
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights, hspace=0.06)
    upper, lower = grid[0].subgridspec(1, 2, wspace=0.06), grid[1].subgridspec(1, 3)
    scatter, curve = (figure.add_subplot(upper[i]) for i in range(2))
    maps = [figure.add_subplot(lower[i]) for i in range(3)]
    first, second = names = report._details.tested.columns
    titles = f"{second} against {first}", _curve_title(report), *names, f"{first} - {second}"
    for axes, title in zip((scatter, curve, *maps), titles, strict=True):
        axes.set_title(title, fontsize="medium", **panels.LITERAL)
    figure.suptitle(_title(report), **panels.LITERAL)

    with np.errstate(all="ignore"):
        points = points_of(evidence) if evidence else None
        if evidence and points:
            panels.scatter(scatter, points, names, evidence.threshold)
            _jacobians(figure, maps, evidence, points)
            figure.supxlabel(_caption(report, evidence, points), fontsize="small")
        else:
            for axes in (scatter, *maps):
                panels.no_data(axes, _why_no_entries(evidence))
        if evidence and evidence.curve:
            panels.error_by_step(curve, evidence.curve)
        elif report._details.tested.is_comparison:
            panels.no_data(curve, "a comparison takes no steps.")
        else:
            panels.no_data(curve, "steps are varied only for an entry that is a mismatch.")
        if spread:
            last = grid[2].subgridspec(1, 2, wspace=0.06)
            panels.wrong_in_blob(figure.add_subplot(last[0]), spread)
            panels.error_by_value(figure.add_subplot(last[1]), spread)
    return figure


def _jacobians(figure: Figure, maps: list[Axes], evidence: Evidence, points: Points) -> None:
    reach = max(largest(points.computed), largest(points.estimated))
    difference = points.computed - points.estimated
    tables = (points.computed, reach), (points.estimated, reach), (difference, largest(difference))
    for axes, table in zip(maps, tables, strict=True):
        image = panels.jacobian(axes, evidence, points, *table)
        if axes is not maps[0]:  # the first two share a scale
            bar = figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
            bar.ax.tick_params(labelsize="small")
            bar.ax.ticklabel_format(axis="y", scilimits=(-3, 4))
            bar.ax.yaxis.set_offset_position("left")
    panels.mark_mismatches(maps[2], points)
    if not points.wrong.any():
        maps[2].title.set_text(f"{maps[2].get_title()}: all accepted")


def _title(report: Report) -> str:
    details = report._details
    codes = dict.fromkeys(f.code for f in report.findings if f.severity == "error")
    lines = [headline(report), ", ".join(codes) or next(map(sentence, details.doubts), "")]
    for part in details.parts:
        if (
            details.tested.evidence
            and part.report is not None
            and part.report._details.tested is details.tested
        ):
            lines.append(f"Shown: {part.name}")
    return "\n".join(textwrap.fill(line, 96, max_lines=2) for line in lines if line)


def _curve_title(report: Report) -> str:
    if not report.mismatches or report._details.tested.is_comparison:
        return "error against step"
    output, element = report._details.tested.names(max(report.mismatches, key=badness))
    entry = textwrap.fill(f"{output} by {element}", 56, max_lines=2)
    return f"error against step, for the worst entry:\n{entry}"


def _caption(report: Report, evidence: Evidence, points: Points) -> str:
    notes = ["Jacobians have a row for each output and a column for each input."]
    if report._details.tested.is_comparison:
        notes = ["The tops, and the gradients for a random top diff, lie end to end."]
    if max(shape := (evidence.outputs.size, evidence.inputs.size)) > CELLS:
        notes.append("Where entries share a cell, the largest shows.")
    if points.wrong.any() and panels.angle_of_numbers(shape) is not None:
        notes.append("Framed: a mismatch.")
    if evidence.projected:
        notes.append("Entries were visited only to locate a fault.")
    if evidence.stride > 1:
        notes.append(f"One entry in {evidence.stride} was kept, and the worst.")
    if len(points.wrong) < evidence.outputs.size * evidence.inputs.size:
        notes.append("Grey: no data.")
    if not points.finite.all():
        notes.append("Black: not finite.")
    return textwrap.fill(" ".join(notes), 150)


def _why_no_entries(evidence: Evidence | None) -> str:
    if evidence and evidence.projected:
        return 'the check visited no single entry. Use mode="exhaustive" to see them.'
    return "the check ended before it measured an entry. The report says why."
