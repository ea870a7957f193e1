"""A layer's class as its source shows it: where it is, what it reads, and which passes it has."""

import re
from dataclasses import dataclass
from functools import cached_property

from ...prototxt.schema import SINK_TYPE
from ...support.wording import listed, suggestion
from .outline import Declaration, Source
from .tree import HEADERS, Tree

_PASSES = ("LayerSetUp", "Reshape", "Forward_cpu", "Backward_cpu", "Forward_gpu", "Backward_gpu")
_REFUSAL = r"\b(?:NOT_IMPLEMENTED|NO_GPU|LOG\s*\(\s*FATAL\s*\)|CHECK\s*\(\s*(?:false|0)\s*\))[^;]*;"
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_NO_WORK = (
    rf"{_REFUSAL}|\bD?LOG\b[^;]*;|\b(?:if|for)\s*{_PARENTHESES}|\b(?:else|return)\b|[\s;{{}}]"
)


@dataclass(frozen=True)
class LayerClass:
    tree: Tree
    name: str

    @cached_property
    def _parts(self) -> list[tuple[Source, Declaration]]:
        """The class itself, the definitions of its methods, and its instantiation."""
        return [
            (source, each)
            for source, each in self.tree.declarations(self.name)
            if (each.kind, self.name) in (("class", each.name), ("function", each.owner))
            or re.match(rf"INSTANTIATE_CLASS\W+{self.name}\b", source.code[each.span])
        ]

    @property
    def declaration(self) -> Declaration | None:
        return next((each for _, each in self._parts if each.kind == "class"), None)

    @property
    def full_name(self) -> str:
        return "::".join(["", *(self.declaration or self._parts[0][1]).namespaces, self.name])

    @property
    def main(self) -> Source:
        """The file to compile first: a .cpp, else a .cu, else the header."""
        ranks = {**dict.fromkeys(HEADERS, 2), ".cu": 1}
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

    @cached_property
    def _methods(self) -> dict[tuple[str, str], tuple[str, str]]:
        """By class and name: the whole code of each method of the lineage, and its body."""
        methods: dict[tuple[str, str], tuple[str, str]] = {}
        for each in self.lineage:
            for source, part in each._parts:
                if part.kind == "function":
                    code = source.code[part.span], source.code[part.body]
                    methods.setdefault((each.name, part.name), code)
        return methods

    def _method(self, name: str) -> tuple[str, str]:
        found = (code for (_, each), code in self._methods.items() if each == name)
        return next(found, ("", ""))

    @cached_property
    def blocks(self) -> list[str]:
        """The `*_param` fields that it reads."""
        code = " ".join(whole for whole, _ in self._methods.values())
        names = re.findall(r"\b(?:has_)?(?!mutable_)(\w+_param)\s*\(\s*\)", code)
        return [name for name in dict.fromkeys(names) if name != "layer_param"]

    def refuses(self, method: str) -> bool:
        """Whether it can only fail, as one that says NOT_IMPLEMENTED does."""
        body = self._method(method)[1]
        outermost = body
        while (shorter := re.sub(r"\{[^{}]*\}", ";", outermost)) != outermost:
            outermost = shorter
        if re.search(rf"(?:^|;)\s*{_REFUSAL}", outermost) and not re.search(r"\breturn\b", body):
            return True
        return bool(re.search(_REFUSAL, body)) and not re.sub(_NO_WORK, "", body)

    def implements(self, method: str) -> bool:
        """Whether it does work of its own: it is not absent or empty, and passes nothing on."""
        passing_on = r"(?<![>.:])(this\s*->\s*)?\b(For|Back)ward_[cg]pu\b[^;]*;"
        work = re.sub(f"{passing_on}|{_NO_WORK}", "", self._method(method)[1])
        return bool(work) and not self.refuses(method)

    @cached_property
    def gpu_only_passes(self) -> list[str]:
        return [
            name.lower()
            for name in ("Forward", "Backward")
            if self.implements(f"{name}_gpu") and not self.implements(f"{name}_cpu")
        ]

    def may_write_diff(self, bottom: int) -> bool:
        """False only if backward plainly refuses that bottom's gradient, or leaves it alone."""
        for method in filter(self.implements, ("Backward_cpu", "Backward_gpu")):
            whole, body = self._method(method)
            parameters = re.findall(r"(\w+)\s*[,)]", whole.partition("{")[0])
            if re.search(rf"\[\s*{bottom}\s*\]\s*\)[\s{{]*{_REFUSAL}", body):
                continue
            other = rf"\s*\[\s*(?!{bottom}\b)\d+\s*\]"
            harmless = r"\s*(\.\s*size|\[[^\]]+\]\s*->\s*(?!\w*[dD]iff)\w)"
            if not parameters or re.search(rf"\b{parameters[-1]}\b(?!{other}|{harmless})", body):
                return True
        return False


def is_left_to_the_net(type_name: str) -> bool:
    """A data layer's tops are inputs there, and Python layers and HDF5Output are layerkit's own."""
    return type_name.endswith("Data") or type_name in ("Python", SINK_TYPE)


def class_of_type(tree: Tree, type_name: str) -> LayerClass | None:
    found = LayerClass(tree, f"{type_name}Layer")
    return found if found.declaration else None


def classes_in(source: Source) -> list[str]:
    """The layers that a file declares or defines."""
    names = [
        each.name if each.kind == "class" else each.owner
        for each in source.declarations
        if (each.kind == "class" and any(base.endswith("Layer") for base in each.bases))
        or (each.kind == "function" and each.owner and each.name in _PASSES)
    ]
    registered = re.findall(r"\bREGISTER_LAYER_CLASS\s*\(\s*(\w+)\s*\)", source.code)
    names += [f"{name}Layer" for name in registered]
    return [name for name in dict.fromkeys(names) if name not in ("Layer", "Blob")]


def unless_a_flag(source: Source) -> str:
    """The end of a sentence that says what a file lacks, which an #ifdef may be hiding."""
    flags = re.findall(r"#\s*ifdef\s+((?:USE|WITH)_\w+)", source.text)
    return f", unless LAYERKIT_CXXFLAGS has -D{flags[0]}" if flags else ""


def chosen_class(tree: Tree, wanted: str | None) -> LayerClass:
    """The layer in the tree's own file. Of several, the one that the others are bases of."""
    if tree.path.is_dir():
        if found := class_of_type(tree, wanted or ""):
            return found
        raise ValueError(f"{tree.path} has no class {wanted}Layer")
    classes = [LayerClass(tree, name) for name in classes_in(tree.source(tree.path))]
    names = [each.name for each in classes]
    if not classes:
        raise ValueError(f"{tree.path} has no Caffe layer{unless_a_flag(tree.source(tree.path))}")
    if wanted is not None:
        for each in classes:
            if wanted in (each.name, each.type_name):
                return each
        hint = suggestion(wanted, names) or f" It has {listed(names)}."
        raise ValueError(f"{tree.path} has no layer {wanted!r}.{hint}")
    bases = {base.name for each in classes for base in each.lineage[1:]}
    first, *others = [each for each in classes if each.name not in bases] or classes
    if others:
        raise ValueError(
            f"{tree.path} has several layers: {listed(names)}. Name one with class_name, or as in "
            f"{tree.path.name}:{first.name}"
        )
    return first
