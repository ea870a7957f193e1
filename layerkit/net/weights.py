"""Copying a .caffemodel's values into a net's layers, by their names."""

import os
from collections.abc import Container

from ..blob import Blob, storage_of
from ..prototxt.binary import StoredBlob, read_weights
from ..support.wording import counted, few
from .wiring import Step, claim

_Layers = list[tuple[str, list[StoredBlob]]]


def load_weights(steps: list[Step], path: str | os.PathLike[str]) -> set[object]:
    """Copy all or nothing. Gives the storage of the parameters that got values.

    As in Caffe, the copies are made in the file's order. So where it has a name twice, or two
    layers that share a parameter, the later one wins.
    """
    weights = read_weights(path)
    layers = {step.name: step.layer.blobs for step in steps}
    stored = _by_the_nets_names(weights.layers, layers)
    wanted = {name: blobs for name, blobs in layers.items() if blobs}
    if not weights.is_whole:
        read = dict(stored)
        lost = next((name for name in wanted if _misfit(read.get(name, []), wanted[name])), None)
        which = f": the weights of layer {lost!r} cannot be read" if lost else ""
        raise ValueError(f"{path} is cut short, damaged or no .caffemodel{which}")
    if not any(name in wanted for name, _ in stored):
        held, needed = [name for name, blobs in stored if blobs], few([*wanted]) or "none"
        raise ValueError(
            f"{path} has weights for {few(held) or 'no layer'}, but the net needs them for {needed}"
        )
    pairs: list[tuple[Blob, StoredBlob]] = []
    for name, sources in stored:
        if name in layers:
            if problem := _misfit(sources, layers[name]):
                raise ValueError(f"{path}: layer {name!r}: {problem}")
            pairs += zip(layers[name], sources, strict=True)
    for blob, source in pairs:
        blob.data = source.values.reshape(blob.shape)
    return {storage_of(blob) for blob, _ in pairs}


def _by_the_nets_names(stored: _Layers, names: Container[str]) -> _Layers:
    """Rename a layer whose name is repeated, if the net repeats it too and so has an "a#2"."""
    taken: set[str] = set()
    renamed = []
    for name, blobs in stored:
        unique = claim(name, taken)
        is_for_the_first = bool(blobs) and unique not in names
        renamed.append((name if is_for_the_first else unique, blobs))
    return renamed


def _misfit(stored: list[StoredBlob], blobs: list[Blob]) -> str:
    if len(stored) != len(blobs):
        return f"the file has {counted(len(stored), 'parameter')}, but the net needs {len(blobs)}"
    for i, (source, blob) in enumerate(zip(stored, blobs, strict=True)):
        if not source.fits(blob.shape):
            return (
                f"param[{i}] has shape {source.shape} in the file, but the net needs {blob.shape}; "
                "to do without these weights, rename the layer"
            )
        if source.is_raw and not source.values.size:
            return f"param[{i}] is in NVCaffe's raw_data; save it with store_blobs_in_old_format"
        if source.values.size != blob.count:
            return f"param[{i}] has {counted(source.values.size, 'value')} for shape {blob.shape}"
    return ""
