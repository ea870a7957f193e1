"""Parameters that several layers of a net share by name."""

from typing import Any

import numpy as np

from ..blob import Blob, storage_of
from ..prototxt.parameters import ParamSpec
from ..support.wording import counted
from .wiring import Step


def share_parameters(steps: list[Step]) -> None:
    """Make all parameters of one name use the data and diff of the first."""
    owners: dict[str, tuple[Step, Blob]] = {}
    multipliers: dict[tuple[str, str], float] = {}
    for step in steps:
        params = [] if step.automatic else step.spec.params()
        if len(params) > len(step.layer.blobs):
            raise step.spec.message.error(
                f"the text describes {counted(len(params), 'parameter')}, "
                f"but the layer has {len(step.layer.blobs)}",
                "param",
            )
        for param, blob in zip(params, step.layer.blobs, strict=False):
            if not param.name:
                continue
            for field in ("lr_mult", "decay_mult"):
                if (value := getattr(param, field)) is not None:
                    if (earlier := multipliers.setdefault((param.name, field), value)) != value:
                        problem = f"has {field} {value:g} here, but {earlier:g} in an earlier layer"
                        raise _error(step, param, problem)
            owner, original = owners.setdefault(param.name, (step, blob))
            permissive = param.share_mode == "PERMISSIVE"
            if blob.count != original.count or not (permissive or blob.shape == original.shape):
                problem = f"has shape {blob.shape} here, but {original.shape} in {owner.name!r}"
                raise _error(step, param, problem)
            if blob is not original:
                blob._share(original)


def sharers(steps: list[Step]) -> dict[str, list[Blob]]:
    """Give each parameter once, under its first name, as in "fc/param[0]", with all its blobs."""
    groups: dict[object, tuple[str, list[Blob]]] = {}
    for step in steps:
        for i, blob in enumerate(step.layer.blobs):
            groups.setdefault(storage_of(blob), (f"{step.name}/param[{i}]", []))[1].append(blob)
    return dict(groups.values())


def reshape_shared(group: list[Blob], shape: tuple[int, ...]) -> None:
    for blob in group:
        blob.reshape(shape)
        blob._share(group[0])


def convert_parameters(steps: list[Step], dtype: np.dtype[Any], device: str) -> None:
    """Setup would convert each blob on its own, and so part those that are shared."""
    for group in sharers(steps).values():
        group[0]._convert(dtype, device)
        for blob in group[1:]:
            blob._share(group[0])


def _error(step: Step, param: ParamSpec, problem: str) -> ValueError:
    return step.spec.message.error(f"the shared parameter {param.name!r} {problem}", "param")
