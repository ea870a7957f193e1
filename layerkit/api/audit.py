"""`audit`: which of a fork's layers are its own, which are wrong, and which of Caffe's differ."""

import os
import sys
from collections.abc import Collection
from pathlib import Path

from ..audits.run import Order, run
from ..checks import Report, conclude

AnyPath = str | os.PathLike[str]


def audit(
    path: AnyPath,
    *,
    inputs: AnyPath | None = None,
    only: str | Collection[str] | None = None,
    jobs: int | None = None,
    caffe_root: AnyPath | None = None,
    proto: AnyPath | None = None,
    allow: Collection[str] = (),
    seed: int = 1701,
    html: AnyPath | None = None,
    save_inputs: AnyPath | None = None,
    raise_exception: bool = True,
) -> Report:
    """Find the C++ and Python layers under a folder, and check each. Their files run as code.

    inputs: a file with a line for each check: a type, and then the arguments of `layerkit check`.
        The inputs of the other layers are inferred.
    only: the types to check. By default all, but for Caffe's own that the fork has not changed.
    jobs: how many layers to check at once, each in its own process. By default one for each core.
    caffe_root, proto: as for `cpp.load`.
    allow, seed: as for `check`.
    html: a file to write the report to, as a page that needs no other.
    save_inputs: a file to write the inputs to, in the form that `inputs` takes.

    Raises `GradientError` if a layer fails, and else `InconclusiveError` if one that has a backward
    got no verdict, unless `raise_exception` is false. On Ctrl-C it prints the rows so far.
    """
    __tracebackhide__ = True
    order = Order(
        Path(path),
        _path(inputs),
        _names(only or ()),
        jobs,
        _path(caffe_root),
        _path(proto),
        _names(allow),
        seed,
        _path(html),
        _path(save_inputs),
    )
    report, is_interrupted = run(order)
    if is_interrupted:
        print(report, file=sys.stderr)
        raise KeyboardInterrupt
    return conclude(report, raise_exception)


def _path(given: AnyPath | None) -> Path | None:
    return None if given is None else Path(given)


def _names(given: str | Collection[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
