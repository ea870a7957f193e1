"""The layer whose inputs are sought: how to make it, and what is known of it beforehand."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ..layer import BlobCount, Layer
from ..layer_rules import count_range
from ..support.options import Option, nested, options_of
from ..traits import Origin, traits_of
from .examples import Example, examples_of
from .templates import CHANNELS

_MOST_BOTTOMS = 3  # to try on a layer that takes any number: a third shows what a pair hides
_BOXES = re.compile(r"(?i)rois?(?![a-z])")
_CONSTANT = re.compile(rf"{_BOXES.pattern}|label|target|truth|(?<![a-z])gt(?![a-z])|mask|weight")


@dataclass(frozen=True)
class Target:
    """`make(options)` gives the layer with some of `options` set, on top of the user's own."""

    name: str
    make: Callable[[Mapping[str, Any]], Layer]
    options: Sequence[Option]
    num_bottoms: BlobCount
    num_tops: BlobCount
    origin: Origin
    in_python: bool = False  # messages spell inputs for `lk.check`, and not for the command line
    is_function: bool = False

    @classmethod
    def of(cls, layer: Layer, root: Path | None = None, in_python: bool = False) -> Self:
        """Take a layer that is made already. `root` is the folder in which to look for its uses."""
        traits = traits_of(layer)
        origin = traits.origin._replace(root=root) if root else traits.origin

        made = {frozenset[tuple[str, Any]](): layer}  # kept, since each new one prints anew

        def make(options: Mapping[str, Any]) -> Layer:
            key = frozenset(options.items())
            if key not in made:
                made[key] = traits.with_options(options)
            return made[key]

        known = traits.unset_options(), layer.num_bottoms, layer.num_tops, origin
        return cls(traits.name, make, *known, in_python, traits.is_function)

    @classmethod
    def of_class(
        cls, kind: type[Layer], given: Mapping[str, Any], root: Path | None = None
    ) -> Self:
        """Take a Layer subclass, which may need more options than are `given` to be made at all."""

        def make(options: Mapping[str, Any]) -> Layer:
            return kind(**given, **nested(options.items()))

        unset = [each for each in options_of(kind, Layer) if each.name not in given]
        origin = Origin.of_class(kind)._replace(root=root)
        return cls(kind.__name__, make, unset, kind.num_bottoms, kind.num_tops, origin)

    def with_only(self, options: Collection[str]) -> Self:
        """Give a target on which no options may be set but these."""
        return replace(self, options=[each for each in self.options if each.name in options])

    @cached_property
    def examples(self) -> list[Example]:
        return examples_of(self.origin, self.options)

    @property
    def fixed_options(self) -> tuple[tuple[str, int], ...]:
        """If all its nets use it depthwise, it may be meant for nothing else, and not say so."""
        uses = {each.per_channel for each in self.examples if each.bottoms}
        return tuple((name, CHANNELS) for name in uses.pop()) if len(uses) == 1 else ()

    def highest_index(self, role: str) -> int:
        """Give the largest n for which the code says bottom[n] or top[n], or -1."""
        return max(map(int, re.findall(rf"\b{role}\s*\[(\d+)\]", self.origin.code)), default=-1)

    @property
    def bottom_counts(self) -> range:
        """The numbers of bottoms to try: those that the layer allows, and that its code may use."""
        least, most = count_range(self.num_bottoms)
        used = self.highest_index("bottom") + 1
        loops = re.search(
            r"\bbottom\s*\[(?!\d+\])|\b(in|enumerate|zip)\W+bottom\b", self.origin.code
        )
        if loops or not used:
            used = max(used, _MOST_BOTTOMS)
        return range(int(min(max(least, 1), most)), int(min(max(least, used), most)) + 1)

    @property
    def may_use_more_tops(self) -> bool:
        """False if the code names top[0] and no other: a second would be left unwritten."""
        loops = re.search(r"\btop\s*\[(?!\d+\])|\b(in|enumerate|zip)\W+top\b", self.origin.code)
        return bool(loops) or self.highest_index("top") != 0

    def ignores_diff_of(self, name: str) -> bool:
        """Whether that is a later top, and the code shows a use of no top's diff but the first."""
        code = self.origin.code
        read = set(re.findall(r"\b(top\s*\[\w+\])\s*(?:->|\.)\s*\w*diff", code))
        hands_on = re.search(r"\b(in|enumerate|zip)\W+top\b|[>:]\s*Backward\w*\s*\(\s*top\b", code)
        return name != "top[0]" and read == {"top[0]"} and not hands_on

    def is_called_constant(self, i: int) -> bool:
        """Whether the code or a prototxt calls bottom `i` a label, a target, a mask or the like."""
        return any(map(_CONSTANT.search, self._mentions(i)))

    def is_called_boxes(self, i: int) -> bool:
        return any(map(_BOXES.search, self._mentions(i)))

    def _mentions(self, i: int) -> list[str]:
        """List bottom `i`'s names in nets, and the lines of code up to where they use it."""
        lines = re.findall(rf"(?m)^.*\bbottom\s*\[{i}\]", self.origin.code)
        return [*lines, *(each.bottoms[i] for each in self.examples if len(each.bottoms) > i)]


def leader(pair: Sequence[Target]) -> Target:
    """Choose the one of two compared layers to search for: a function follows the other's lead."""
    return min(pair, key=lambda each: each.is_function)
