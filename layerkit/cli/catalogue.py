"""What `layerkit layers` prints."""

import inspect
from typing import Literal, get_args, get_origin

from .. import layers
from ..layer import Layer
from ..support.options import declared_options
from ..support.wording import suggestion


def describe(name: str | None) -> str:
    if name is None:
        width = max(map(len, layers.__all__))
        return "\n".join(f"{each:{width}}  {_summary(each)}" for each in sorted(layers.__all__))
    if name not in layers.__all__:
        raise ValueError(f"{name!r} is no built-in layer.{suggestion(name, layers.__all__)}")
    cls = getattr(layers, name)
    lines = [f"{name}: {inspect.getdoc(cls)}", ""]
    for option, hint in declared_options(cls, Layer).items():
        default = f"= {getattr(cls, option)!r}" if hasattr(cls, option) else "(required)"
        kinds = [kind for kind in (hint, *get_args(hint)) if get_origin(kind) is Literal]
        choices = f"  ({', '.join(get_args(kinds[0]))})" if kinds else ""
        lines.append(f"  {option} {default}{choices}")
    return "\n".join(lines).rstrip()


def _summary(name: str) -> str:
    first = (inspect.getdoc(getattr(layers, name)) or "").partition("\n")[0]
    return first.partition(". Bottom")[0].rstrip(".")
