"""What `Layer` demands of its blobs, parameters and loss weights, and the errors that say so."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .blob import FLOATS, Blob
from .support.wording import counted

if TYPE_CHECKING:
    from .layer import BlobCount, Blobs, Layer

MAX_BLOBS = 4096


def checked_count(count: int, role: str) -> int:
    """Refuse too many tops or bottoms, before anything is made for them."""
    if count > MAX_BLOBS:
        raise ValueError(
            f"{counted(count, role)} are over the limit of {MAX_BLOBS:,} for one layer; "
            "use fewer and larger blobs"
        )
    return count


def count_range(rule: BlobCount) -> tuple[int, float]:
    """`num_bottoms` or `num_tops` as (least, most)."""
    least, most = (rule, rule) if isinstance(rule, int) else rule
    return least, math.inf if most is None else most


def placement(bottom: Blobs, top: Blobs) -> tuple[np.dtype[Any], str]:
    """A layer's dtype and device: those of its bottoms or, if it has none, of its tops."""
    model = bottom[0] if bottom else top[0] if top else Blob()
    return model.dtype, model.device


def check_blobs(layer: Layer, bottom: Blobs, top: Blobs) -> None:
    for role, blobs, rule in (("bottom", bottom, layer.num_bottoms), ("top", top, layer.num_tops)):
        if not (isinstance(blobs, (list, Sequence)) and all(isinstance(b, Blob) for b in blobs)):
            raise TypeError(
                f"{layer._name}: {role} must be a list of Blobs; "
                "Blob.from_array makes one from an array"
            )
        checked_count(len(blobs), role)
        least, most = count_range(rule)
        if not least <= len(blobs) <= most:
            bound, limit = ("at least", least) if len(blobs) < least else ("at most", int(most))
            bound = "exactly" if least == most else bound
            raise layer._refusal(f"takes {bound} {counted(limit, role)}, got {len(blobs)}")
    if len(set(top)) < len(top):
        raise layer._refusal("one Blob is given as two tops; each top needs its own")
    check_alike(layer, bottom or top[:1], bottom, top)


def check_alike(layer: Layer, blobs: Blobs, bottom: Blobs, top: Blobs) -> None:
    for blob in blobs:
        first = blobs[0]
        if blob._layout[1:] == first._layout[1:] and blob._dtype.kind == "f":
            continue
        roles = {"top": top, "param": layer.blobs, "bottom": bottom}
        names = {b: f"{role}[{i}]" for role, group in roles.items() for i, b in enumerate(group)}
        found = f"{names[blob]} is {blob.dtype} on {blob.device}"
        if blob.dtype not in FLOATS:
            raise layer._refusal(f"{found}; layers take float32 or float64, labels too")
        raise layer._refusal(
            f"{found}, but {names[first]} is {first.dtype} on {first.device}; a layer runs "
            "in one dtype on one device, which setup takes from the bottoms"
        )


def loss_weights(layer: Layer, tops: int) -> list[float]:
    """One weight for each top. A lone number weighs a loss layer's loss, or else every top."""
    default = layer._default_loss_weights(tops)
    if layer.loss_weight is None:
        return default
    given: list[Any] = np.ravel(layer.loss_weight).tolist()
    if not all(isinstance(weight, numbers.Real) and math.isfinite(weight) for weight in given):
        raise layer._refusal(f"loss_weight must be finite numbers, not {layer.loss_weight!r}")
    if np.ndim(layer.loss_weight) == 0:
        given = [given[0] * share for share in default] if any(default) else given * tops
    if len(given) != tops:
        raise layer._refusal(
            f"loss_weight has {counted(len(given), 'value')} for {counted(tops, 'top')}; "
            "give a number, or one for each top"
        )
    return [float(weight) for weight in given]


def set_up_parameters(layer: Layer, bottom: Blobs, top: Blobs) -> None:
    """Run `layer_setup`, and keep the parameters that there were, whatever it does."""
    kept = list(layer.blobs)
    values = [blob.data.copy() for blob in kept]
    try:
        layer.layer_setup(bottom, top)
        layer.blobs = list(layer.blobs)
        if not all(isinstance(blob, Blob) for blob in layer.blobs):
            raise TypeError(f"{layer._name}: self.blobs must be a list of Blobs")
        if kept:
            _adopt(layer, kept, bottom)
    finally:
        layer.blobs = kept or layer.blobs
        for blob, old in zip(kept, values, strict=True):
            if blob.shape == old.shape:
                blob.data = old


def _adopt(layer: Layer, kept: Blobs, bottom: Blobs) -> None:
    """Make the parameters that `layer_setup` just created into other names for the `kept` ones."""
    made = [blob for blob in layer.blobs if blob not in kept] or kept
    needed, present = [blob.shape for blob in made], [blob.shape for blob in kept]
    if needed != present:
        raise layer._refusal(
            f"its parameters have shapes {present}, but these bottoms need {needed}; "
            "use a new layer, or clear layer.blobs"
        )
    for old, new in zip(kept, made, strict=True):
        if bottom:
            old._convert(bottom[0].dtype, bottom[0].device)
        new._share(old)


def listed_blobs(layer: Layer, attribute: str) -> Collection[str]:
    """Read a layer's list of blobs. It may include optional ones that are absent."""
    names: Collection[str] = getattr(layer, attribute)
    names = [names] if isinstance(names, str) else names
    for name in names:
        if not re.fullmatch(r"(bottom|param|top)\[\d+\]", str(name)):
            raise layer._refusal(
                f"{attribute} lists {name!r}; names look like 'bottom[1]', 'param[0]' or 'top[1]'"
            )
    return names
