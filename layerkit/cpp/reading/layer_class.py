"""A layer's class as its source shows it: where it is, what it reads, and which passes it has.

The answers come from patterns over the outline, and are heuristics. A method *refuses* if it can
only abort, and is *implemented* if anything is left of its body once refusals, logging, control
flow and calls of its own other passes are struck out.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...native.lexer import PARENTHESES, replace_nested
from .outline import CppFile, Declaration
from .tree import HEADER_SUFFIXES, Tree

_REFUSAL = r"\b(?:NOT_IMPLEMENTED|NO_GPU|LOG\s*\(\s*FATAL\s*\)|CHECK\s*\(\s*(?:false|0)\s*\))[^;]*;"
_FLAG_CHECK = r"\bCHECK\w*\s*\(\s*!?\s*propagate_down\b[^;]*;"
_NO_WORK = rf"{_REFUSAL}|{_FLAG_CHECK}|"
_NO_WORK += rf"\bD?LOG\b[^;]*;|\b(?:if|for)\s*{PARENTHESES}|\b(?:else|return)\b|[\s;{{}}]"
# A call of another pass of the same object, but not of a base class's or an inner layer's.
_OWN_PASS = r"(?<![>.:])(this\s*->\s*)?\b(For|Back)ward_[cg]pu\b[^;]*;"


class _Method(NamedTuple):
    name: str
    whole: str  # its code, from its head on
    body: str


@dataclass(frozen=True)
class LayerClass:
    """The class of this `name`, which may be spread over several files of `tree`."""

    tree: Tree
    name: str

    @cached_property
    def _parts(self) -> list[tuple[CppFile, Declaration]]:
        """The class itself, the definitions of its methods, and its instantiation."""
        return [
            (source, each)
            for source, each in self.tree.declarations(self.name)
            if (each.kind, self.name) in (("class", each.name), ("function", each.owner))
            or re.match(rf"INSTANTIATE_CLASS\W+{self.name}\b", source.code[each.span])
        ]

    @property
    def is_in_tree(self) -> bool:
        return bool(self._parts)

    @property
    def declaration(self) -> Declaration | None:
        """The class with its members, or None if the tree has only definitions of its methods."""
        return next((each for _, each in self._parts if each.kind == "class"), None)

    @property
    def full_name(self) -> str:
        """Its name with its namespaces, such as `::caffe::ReLULayer`."""
        return "::".join(["", *(self.declaration or self._parts[0][1]).namespaces, self.name])

    @property
    def main(self) -> CppFile:
        """The file to compile first: a .cpp, else a .cu, else the header."""
        ranks = {**dict.fromkeys(HEADER_SUFFIXES, 2), ".cu": 1}
        sources = (source for source, _ in self._parts)
        return min(sources, key=lambda source: ranks.get(source.path.suffix.lower(), 0))

    @cached_property
    def type_name(self) -> str:
        """What a prototxt calls it."""
        code, plain = self.main.code, self.name.removesuffix("Layer")
        if re.search(rf"REGISTER_LAYER_CLASS\s*\(\s*{plain}\s*\)", code):
            return plain
        named = re.findall(r"REGISTER_LAYER_CREATOR\s*\(\s*(\w+)", code)
        return named[0] if len(named) == 1 and not named[0].isupper() else plain

    @cached_property
    def lineage(self) -> list["LayerClass"]:
        """This class and its bases in the tree, up to Layer."""
        classes = [self]
        for each in classes:
            bases = each.declaration.bases if each.declaration else ()
            known = ["Layer", *(other.name for other in classes)]
            classes += [LayerClass(self.tree, base) for base in bases if base not in known]
        return classes

    @property
    def derives_from_a_layer(self) -> bool:
        declarations = (each.declaration for each in self.lineage)
        return any(base.endswith("Layer") for each in declarations if each for base in each.bases)

    @cached_property
    def _methods(self) -> list[_Method]:
        """The nearest definition of each method of each class, this class's before its bases'."""
        methods: dict[tuple[str, str], _Method] = {}
        for each in self.lineage:
            for file, part in each._parts:
                if part.kind == "function":
                    method = _Method(part.name, file.code[part.span], file.code[part.body])
                    methods.setdefault((each.name, part.name), method)
        return list(methods.values())

    def _method(self, name: str) -> _Method:
        """Find the method that a call would run. One that is absent is given as empty."""
        return next((each for each in self._methods if each.name == name), _Method(name, "", ""))

    @cached_property
    def blocks(self) -> list[str]:
        """The `*_param` fields of LayerParameter that its methods read."""
        code = " ".join(method.whole for method in self._methods)
        names = re.findall(r"\b(?:has_)?(?!mutable_)(\w+_param)\s*\(\s*\)", code)
        return [name for name in dict.fromkeys(names) if name != "layer_param"]

    def refuses(self, method: str) -> bool:
        """Whether it can only fail, as one that says NOT_IMPLEMENTED does."""
        body = self._method(method).body
        outermost = replace_nested(r"\{[^{}]*\}", ";", body)
        if re.search(rf"(?:^|;)\s*{_REFUSAL}", outermost) and not re.search(r"\breturn\b", body):
            return True  # every path meets that refusal
        return bool(re.search(_REFUSAL, body)) and not re.sub(_NO_WORK, "", body)

    def implements(self, method: str) -> bool:
        """Whether it does work of its own: it is not absent or empty, and passes nothing on."""
        work = re.sub(f"{_OWN_PASS}|{_NO_WORK}", "", self._method(method).body)
        return bool(work) and not self.refuses(method)

    @cached_property
    def gpu_only_passes(self) -> list[str]:
        """Those of "forward" and "backward" that it implements for the GPU and not the CPU."""
        return [
            name.lower()
            for name in ("Forward", "Backward")
            if self.implements(f"{name}_gpu") and not self.implements(f"{name}_cpu")
        ]

    def may_write_diff(self, bottom: int) -> bool:
        """Whether backward may give that bottom a gradient. In doubt, it may."""
        names = filter(self.implements, ("Backward_cpu", "Backward_gpu"))
        return any(_may_write_diff(self._method(name), bottom) for name in names)


def _may_write_diff(backward: _Method, bottom: int) -> bool:
    """False if `backward` refuses that gradient, or if each use of its bottoms is harmless."""
    # As in `if (propagate_down[1]) { LOG(FATAL) << ...; }`.
    if re.search(rf"\[\s*{bottom}\s*\]\s*\)[\s{{]*{_REFUSAL}", backward.body):
        return False
    parameters = re.findall(r"(\w+)\s*[,)]", backward.whole.partition("{")[0])
    if not parameters:
        return True
    bottoms = parameters[-1]
    another_bottom = rf"\s*\[\s*(?!{bottom}\b)\d+\s*\]"
    not_a_diff = r"\s*(\.\s*size|\[[^\]]+\]\s*->\s*(?!\w*[dD]iff)\w)"
    return bool(re.search(rf"\b{bottoms}\b(?!{another_bottom}|{not_a_diff})", backward.body))
