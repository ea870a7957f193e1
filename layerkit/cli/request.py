"""What a command was asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class Request:
    target: str
    reference: str = ""
    bottom: Sequence[str] = ()
    weights: Sequence[Path] = ()
    option: Sequence[str] = ()
    param_str: str | None = None
    param_strs: Sequence[str] = ()  # a sweep's choices
    sizes: Sequence[str] = ()
    cases: int | None = None
    phase: str | None = None
    tops: int | None = None
    skip: Sequence[str] = ()
    dtype: str | None = None
    device: Sequence[str] = ("cpu",)
    loss_weight: float = 2.0
    stepsize: float | None = None
    threshold: float | None = None
    mode: str | None = None
    rtol: float | None = None
    in_place: bool = False
    seed: int = 1701
    allow: Sequence[str] = ()
    load: Sequence[Path] = ()
    caffe_root: Path | None = None
    proto: Path | None = None
    python: int | None = None
    json: bool = False
    plot: Path | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(**{name: value for name, value in arguments.items() if value not in (None, [])})

    def shared_options(self) -> dict[str, Any]:
        """The keywords that `check` and `compare` both take."""
        names = "tops", "skip", "dtype", "device", "rtol", "seed", "allow"
        return {name: getattr(self, name) for name in names} | {"raise_exception": False}
