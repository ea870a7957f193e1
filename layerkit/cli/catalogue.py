"""What `layerkit layers` prints."""

import inspect
import math
from typing import Literal, get_args, get_origin

from .. import layers
from ..checks import Options
from ..inference import Target, usable_guesses
from ..layer import BlobCount, Layer
from ..layer_rules import count_range
from ..support.options import Option, declared_options
from ..support.wording import suggestion
from . import console, targets
from .request import Request


def run(request: Request) -> int:
    """Print the description, and give the exit status."""
    try:
        with console.reserved_stdout(True), console.short_warnings():
            text = _describe(request)
    except (Exception, SystemExit) as error:
        console.explain_failure(error)
        return console.BAD_INPUT
    print(text)
    return 0


def _describe(request: Request) -> str:
    name = request.target
    if not name:
        width = max(map(len, layers.__all__))
        return "\n".join(f"{each:{width}}  {_summary(each)}" for each in sorted(layers.__all__))
    if name in layers.__all__:
        return _of_built_in(name)
    if name.isidentifier():
        raise ValueError(f"{name!r} is no built-in layer.{suggestion(name, layers.__all__)}")
    return "\n\n".join(map(_of_target, targets.load_targets(request, *targets.each_layer(request))))


def _of_target(target: Target) -> str:
    """Give what a layer declares, its options, and inputs on which it runs."""
    lines = [f"{target.name}: type {target.origin.type_name}", ""]
    lines += [f"  bottoms: {_count(target.num_bottoms)}", f"  tops: {_count(target.num_tops)}"]
    block = ""
    for option in target.options:
        if option.block != block:
            block = option.block
            lines.append(f"  {block}:")
        lines.append(f"    {_option(option)}" if block else f"  {_option(option)}")
    found = usable_guesses(target, Options())
    if isinstance(found, list):
        return "\n".join([*lines, "", *(f"  Runs on {each.spelt(False)}" for each in found)])
    return "\n".join([*lines, "", f"  layerkit {found}"])


def _count(rule: BlobCount) -> str:
    least, most = count_range(rule)
    if most == math.inf:
        return f"{least} or more" if least else "not declared"
    return str(least) if least == most else f"{least} to {most}"


def _option(option: Option) -> str:
    default = "(no default)" if option.default is None else f"= {option.default!r}"
    if option.kind is str and option.choices:
        return f"{option.name} {default}  ({', '.join(option.choices)})"
    kind = "a block" if option.kind is object else option.kind.__name__
    return f"{option.name} {default}  ({kind}{', repeated' if option.is_repeated else ''})"


def _of_built_in(name: str) -> str:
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
