"""Which files hold a layer's own code."""

import re
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path

from ...layer import Layer

Line = tuple[str, int]  # a file's path, and a number

_LAYERKIT = Path(__file__).resolve().parents[2]
_INSTALLED = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
_LIBRARIES = _LAYERKIT, *(Path(folder).resolve() for folder in _INSTALLED)
# The system's headers, and a fork's copy of Caffe's core, which serves all of its layers.
_SHARED_CPP = re.compile(
    r"^/usr/(lib|include)/|/include/(.+/)?c\+\+/|/(src|include)/caffe/(util/|[^/]+$)"
)


class OwnFiles:
    """All outside the libraries, and those beside the layer's class if that is in one."""

    def __init__(self, layer: Layer) -> None:
        module = sys.modules.get(type(layer).__module__)
        file = Path(getattr(module, "__file__", None) or "").resolve()
        self._home: Path | None = file.parent if getattr(module, "__package__", "") else file
        if file.is_relative_to(_LAYERKIT) and not file.is_relative_to(_LAYERKIT / "layers"):
            self._home = None  # it only wraps the user's code
        self.has = cache(self._has)

    def _has(self, name: str) -> bool:
        path = Path(name).resolve()
        if "<" in name or (path.suffix != ".py" and _SHARED_CPP.search(name)):
            return False  # a name in angle brackets is no file's
        return self._home in (path, path.parent) or not any(map(path.is_relative_to, _LIBRARIES))
