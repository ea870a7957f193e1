"""Reading the values of --bottom."""

import re
import zipfile
from pathlib import Path

import numpy as np

from ..blob import Array, Blob, Shape
from ..checks.case import checked_seed
from ..checks.streams import Stream
from ..wording import suggestion

Bottom = Array | Shape

_FORMS = "a shape (2x10x3), a range (2x3:0..1), labels (8:labels=10), or a .npy or .npz file"


def read_bottoms(specs: list[str], dtype: str | None, seed: int) -> list[tuple[str, Bottom]]:
    """Each bottom with its name, which is empty unless the spec or an .npz file gives one."""
    rng = Stream.COMMAND_LINE.of(checked_seed(seed))
    named = [_split_name(spec) for spec in specs]
    files = {
        spec: _read_file(spec) for _, spec in named if re.search(r"\.np[yz](:.+)?$", spec, re.I)
    }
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
    malformed = ValueError(f"--bottom {spec!r} is malformed: give {_FORMS}")
    dims, colon, values = spec.partition(":")
    if not re.fullmatch(r"[0-9]+(\s*[xX,\N{MULTIPLICATION SIGN}]\s*[0-9]+)*|scalar", dims.strip()):
        raise malformed
    shape = Blob(*map(int, re.findall(r"[0-9]+", dims))).shape  # which checks the limit
    if not colon:
        return shape
    if match := re.fullmatch(r"labels=([1-9][0-9]{0,8})", values):
        return np.asarray(rng.integers(int(match[1]), size=shape))
    try:
        low, high = map(float, values.split(".."))
    except ValueError:
        raise malformed from None
    if not 0 <= high - low < np.inf:
        raise ValueError(f"--bottom {spec!r} has a range that does not run from low to high")
    return np.asarray(rng.uniform(low, high, shape), dtype)


def _read_file(spec: str) -> list[tuple[str, Array]]:
    path, key = (spec, "") if spec.lower().endswith((".npy", ".npz")) else spec.rsplit(":", 1)
    try:
        content = np.load(Path(path).expanduser(), allow_pickle=False)
        if isinstance(content, np.ndarray):
            return [("", content)]
        with content:
            arrays = dict(content)
    except OSError as error:
        raise ValueError(f"cannot read --bottom {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        reason = str(error)
        if "pickle" in reason:
            reason = "it is pickled or no numpy file, and a pickle can run code. Save plain numbers"
        raise ValueError(f"cannot read --bottom {path}: {reason}") from None
    if key and key not in arrays:
        raise ValueError(f"{path} has no array {key!r}.{suggestion(key, arrays)}")
    return [(name, np.asarray(array)) for name, array in arrays.items() if key in ("", name)]
