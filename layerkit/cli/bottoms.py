"""Reading the values of --bottom."""

import re
import textwrap
import warnings
from pathlib import Path

import numpy as np

from ..blob import Array, Blob, Shape, as_array
from ..checks.case import checked_seed
from ..checks.run.function import Refusal, attempt
from ..checks.streams import Stream
from ..wording import first_line, suggestion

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
    arrays = attempt(_load, Path(path).expanduser())  # damage comes as a dozen kinds of exception
    if isinstance(arrays, Refusal):
        raise ValueError(f"cannot read --bottom {path}: {_reason(arrays.error)}")
    if not arrays:
        raise ValueError(f"cannot read --bottom {path}: it holds no array")
    if key and key not in arrays:
        raise ValueError(f"{path} has no array {key!r}.{suggestion(key, arrays)}")
    chosen = {key: arrays[key]} if key else arrays
    return [(name, as_array(f"{path}:{name}".rstrip(":"), x)) for name, x in chosen.items()]


def _load(path: Path) -> dict[str, Array]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of odd headers
        try:
            content = np.load(file, allow_pickle=False)
            return {"": content} if isinstance(content, np.ndarray) else dict(content)
        except MemoryError:
            raise OSError("its header gives a shape that does not fit in memory") from None


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if "pickle" in str(error):
        return "it is pickled or no numpy file, and a pickle can run code. Save plain numbers"
    return f"it is damaged ({textwrap.shorten(first_line(error), 100)})"
