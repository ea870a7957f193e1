"""Reading the values of --bottom."""

import re
from pathlib import Path

import numpy as np

from ..blob import Array, Shape
from ..checks import checked_seed
from ..inputs.drawing import draw
from ..inputs.patterns import Pattern, is_file, read_file
from ..support.streams import Stream

Bottom = Array | Shape


def read_bottoms(specs: list[str], dtype: str | None, seed: int) -> list[tuple[str, Bottom]]:
    """Give each bottom with its name, which is empty unless the spec or an .npz file has one."""
    rng = Stream.COMMAND_LINE.of(checked_seed(seed))
    named = [_split_name(spec) for spec in specs]
    files = {spec: read_file(spec, "--bottom") for _, spec in named if is_file(spec)}
    floats = [a.dtype for found in files.values() for _, a in found if a.dtype.kind == "f"]
    drawn_dtype = np.dtype(dtype or (floats[0] if floats else "float64"))
    bottoms: list[tuple[str, Bottom]] = []
    for name, spec in named:
        if spec in files:
            bottoms += [(name or own_name, array) for own_name, array in files[spec]]
        else:
            bottoms.append((name, _draw(spec, drawn_dtype, rng)))
    return bottoms


def _split_name(spec: str) -> tuple[str, str]:
    match = re.fullmatch(r"([^=:]+)=(.+)", spec)
    return (match[1], match[2]) if match and not Path(spec).is_file() else ("", spec)


def _draw(spec: str, dtype: np.dtype[np.generic], rng: np.random.Generator) -> Bottom:
    """Draw labels or a range. A plain shape stays a shape, for the check to draw."""
    pattern = Pattern.parse(spec, "--bottom")
    if pattern.letters:
        raise ValueError(f"--bottom {spec!r} has letters for sizes, which are for `layerkit sweep`")
    if pattern.classes:
        return draw(pattern, rng)
    if pattern.bounds:
        return draw(pattern, rng).astype(dtype)
    return pattern.checked_shape({})
