"""One line for each layer of a net: what the port has for its top, and for its gradients."""

from ..checks import Part
from ..net.wiring import Step
from ..traits import traits_of
from .backward import Backward
from .forward import Forward
from .values import distance, relative


def rows(forward: Forward, backward: Backward | None, first: str) -> list[Part]:
    """Give the table's lines. `first` names the first layer that differs, if one does."""
    parts, differing = [], set(forward.unmatched_below(forward.side.outputs))
    for step in forward.side.rig.steps:
        if step.automatic or not step.tops:
            continue
        cells = {"top": "differs" if step in differing else "fused", "gap": "", "port": ""}
        if step.name == first and not backward:
            cells["top"] = "DIFFERS"
        elif all(forward.matches[top] for top in step.tops):
            cells = _agreeing(forward, step)
        cells["gradient"] = _gradient_cell(backward, step, step.name == first) if backward else ""
        parts.append(Part(step.name, traits_of(step.layer).name, None, cells=cells))
    return parts


def _agreeing(forward: Forward, step: Step) -> dict[str, str]:
    pairs = [(forward.tops[top], forward.matches[top][0]) for top in step.tops]
    error = max(relative(distance(ours, theirs.array), ours) for ours, theirs in pairs)
    names = ", ".join(dict.fromkeys(theirs.name for _, theirs in pairs))
    return {"top": "agrees", "gap": f"{error:.0e}" if error else "0", "port": names}


def _gradient_cell(backward: Backward, step: Step, is_first: bool) -> str:
    params = (f"{step.name}/param[{i}]" for i in range(len(step.layer.blobs)))
    own = [*map(backward.of_parameters.get, params), *map(backward.of_inputs.get, step.tops)]
    tested = [each for each in own if each and not each.is_noise]
    if is_first:
        return "DIFFERS"
    if any(each.differs for each in tested):
        return "differs"
    return "agrees" if tested else ""
