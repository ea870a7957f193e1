"""What `skip` names in a net: layers, and blobs such as "fc/param[0]"."""

from collections.abc import Collection

from ...net import Net
from ...net.wiring import Step
from ...support.wording import suggestion
from ...traits import traits_of


class Skips:
    def __init__(self, net: Net, names: Collection[str]) -> None:
        blobs = [f"{step.name}/{blob}" for step in net.steps for blob in _blobs(step)]
        for name in sorted(set(names) - {*net.layers, *blobs}, key=str):
            hint = suggestion(str(name), blobs if "[" in str(name) else net.layers)
            raise ValueError(f"skip names no layer of the net, nor a blob of one: {name!r}.{hint}")
        self.layers = net.layers.keys() & set(names)
        self._names = set(names)
        # For a report: what is left out on purpose, and why.
        self.reasons = dict.fromkeys(names, "skip") | {
            f"{step.name}/{blob}": "not_true_gradient"
            for step in net.steps
            for blob in _blobs(step)
            if blob in traits_of(step.layer).not_true_gradient
        }

    def covers(self, step: Step, blob: str) -> bool:
        return step.name in self.layers or f"{step.name}/{blob}" in self._names

    def blobs_of(self, step: Step) -> list[str]:
        return [blob for blob in _blobs(step) if self.covers(step, blob)]


def _blobs(step: Step) -> list[str]:
    roles = {"bottom": step.bottom, "param": step.layer.blobs, "top": step.top}
    return [f"{role}[{i}]" for role, blobs in roles.items() for i in range(len(blobs))]
