"""Copying a .caffemodel's values into a net's layers, by their names."""

import os

from ..blob import Blob, storage_of
from ..prototxt.binary import StoredBlob, read_weights
from ..support.wording import counted, few
from .wiring import Step, claim


def copy_weights(steps: list[Step], path: str | os.PathLike[str]) -> set[object]:
    """Copy all or nothing. Gives the storage of the parameters that got values."""
    weights = read_weights(path)
    taken: set[str] = set()
    stored = {claim(name, taken): blobs for name, blobs in weights.layers}
    wanted = {step.name: step.layer.blobs for step in steps if step.layer.blobs}
    if not weights.is_whole:
        lost = next((name for name in wanted if _misfit(stored.get(name, []), wanted[name])), None)
        which = f": the weights of layer {lost!r} cannot be read" if lost else ""
        raise ValueError(f"{path} is cut short, damaged or no .caffemodel{which}")
    if stored.keys().isdisjoint(wanted):
        held, needed = [name for name, blobs in stored.items() if blobs], few([*wanted]) or "none"
        raise ValueError(
            f"{path} has weights for {few(held) or 'no layer'}, but the net needs them for {needed}"
        )
    pairs: list[tuple[Blob, StoredBlob]] = []
    for step in (step for step in steps if step.name in stored):
        if problem := _misfit(stored[step.name], step.layer.blobs):
            raise ValueError(f"{path}: layer {step.name!r}: {problem}")
        pairs += zip(step.layer.blobs, stored[step.name], strict=True)
    for blob, source in pairs:
        blob.data = source.values.reshape(blob.shape)
    return {storage_of(blob) for blob, _ in pairs}


def _misfit(stored: list[StoredBlob], blobs: list[Blob]) -> str:
    if len(stored) != len(blobs):
        return f"the file has {counted(len(stored), 'parameter')}, but the net needs {len(blobs)}"
    for i, (source, blob) in enumerate(zip(stored, blobs, strict=True)):
        if not source.fits(blob.shape):
            return (
                f"param[{i}] has shape {source.shape} in the file, but the net needs {blob.shape}; "
                "to do without these weights, rename the layer"
            )
        if source.values.size != blob.count:
            return f"param[{i}] has {counted(source.values.size, 'value')} for shape {blob.shape}"
    return ""
