"""Reading the values of --bottom."""

import re
from pathlib import Path

import numpy as np

from ..blob import Array, Shape
from ..checks import checked_seed
from ..inputs.drawing import draw_patterns
from ..inputs.patterns import Pattern, is_file, read_file

Bottom = Array | Shape


def read_bottoms(specs: list[str], dtype: str | None, seed: int) -> list[tuple[str, Bottom]]:
    """Give each bottom with its name, which is empty unless the spec or an .npz file has one."""
    seed = checked_seed(seed)
    named = [_split_name(spec) for spec in specs]
    files = {spec: read_file(spec, "--bottom") for _, spec in named if is_file(spec)}
    floats = [a.dtype for found in files.values() for _, a in found if a.dtype.kind == "f"]
    drawn_dtype = np.dtype(dtype or (floats[0] if floats else "float64"))
    bottoms: list[tuple[str, Array | Pattern]] = []
    for name, spec in named:
        if spec in files:
            bottoms += [(name or own_name, array) for own_name, array in files[spec]]
        else:
            bottoms.append((name, _pattern(spec)))
    drawn = draw_patterns([item for _, item in bottoms], drawn_dtype, seed)
    return [(name, item) for (name, _), item in zip(bottoms, drawn, strict=True)]


def _split_name(spec: str) -> tuple[str, str]:
    match = re.fullmatch(r"([^=:]+)=(.+)", spec)
    return (match[1], match[2]) if match and not Path(spec).is_file() else ("", spec)


def _pattern(spec: str) -> Pattern:
    pattern = Pattern.parse(spec, "--bottom")
    if pattern.letters:
        raise ValueError(f"--bottom {spec!r} has letters for sizes, which are for `layerkit sweep`")
    return pattern
