"""Which files hold a layer's own code."""

import re
import sys
import sysconfig
from functools import cache
from pathlib import Path

import coverage

from ...layer import Layer

Line = tuple[str, int]  # a file's path, and a number

_LAYERKIT = Path(__file__).resolve().parents[2]
_TOOLS = (
    _LAYERKIT,
    Path(sysconfig.get_path("stdlib")).resolve(),
    Path(coverage.__path__[0]).resolve(),
)
_INSTALLED = {"site-packages", "dist-packages"}  # by name, since one environment may overlay more
# The system's headers, and a fork's copy of Caffe's core, which serves all of its layers.
_SHARED_CPP = re.compile(
    r"^/usr/(lib|include)/|/include/(.+/)?c\+\+/|/(src|include)/caffe/(util/|[^/]+$)"
)


class OwnFiles:
    """Tells the files whose lines count: all outside the libraries.

    If the layer's class is itself in a library, the files beside it count too.
    """

    def __init__(self, layer: Layer) -> None:
        module = sys.modules.get(type(layer).__module__)
        file = Path(getattr(module, "__file__", None) or "").resolve()
        self._base: Path | None = file.parent if getattr(module, "__package__", "") else file
        if file.is_relative_to(_LAYERKIT) and not file.is_relative_to(_LAYERKIT / "layers"):
            self._base = None  # it only wraps the user's code
        self.has = cache(self._has)

    def _has(self, name: str) -> bool:
        path = Path(name).resolve()
        if "<" in name or (path.suffix != ".py" and _SHARED_CPP.search(name)):
            return False  # a name in angle brackets is no file's
        is_a_librarys = _INSTALLED & {*path.parts} or any(map(path.is_relative_to, _TOOLS))
        return self._base in (path, path.parent) or not is_a_librarys
