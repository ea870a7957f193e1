"""Which files hold a layer's own code."""

import site
import sys
import sysconfig
from functools import cache
from pathlib import Path

from ...layer import Layer

Line = tuple[str, int]  # a file's path, and a number

_LAYERKIT = Path(__file__).parents[2]
_LIBRARIES: tuple[str | Path, ...] = (
    _LAYERKIT,
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


class OwnFiles:
    """All outside the libraries, and those beside the layer's class if that is in one."""

    def __init__(self, layer: Layer) -> None:
        module = sys.modules.get(type(layer).__module__)
        file = Path(getattr(module, "__file__", None) or "")
        is_a_wrapper = file.is_relative_to(_LAYERKIT) and not file.is_relative_to(
            _LAYERKIT / "layers"
        )
        self._home = (
            None if is_a_wrapper else file.parent if getattr(module, "__package__", "") else file
        )
        self.has = cache(self._has)

    def _has(self, name: str) -> bool:
        if name.startswith("<"):  # frozen or generated, unless it is what the user typed
            return name.startswith(("<stdin", "<string", "<python-input", "<ipython"))
        path = Path(name)
        return self._home in (path, path.parent) or not any(map(path.is_relative_to, _LIBRARIES))
