"""Parameters that several layers of a net share by name."""

from ..blob import Blob
from ..prototxt.parameters import ParamSpec
from ..wording import counted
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


def _error(step: Step, param: ParamSpec, problem: str) -> ValueError:
    return step.spec.message.error(f"the shared parameter {param.name!r} {problem}", "param")
