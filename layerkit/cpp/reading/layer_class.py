"""A layer's class as its source shows it: where it is, what it reads, and which passes it has.

The answers come from patterns over the outline. Once a class is built, they are read from the files
that were built, after the compiler's own preprocessor. A method *refuses* if it can
only abort, and is *implemented* if anything is left of its body once refusals, logging, control
flow and calls of its own other passes are struck out.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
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
_EXIT = r"\breturn\b|(\)|\belse)\s*$"  # code that what follows may not come after
CPU_PASSES = ("LayerSetUp", "Reshape", "Forward_cpu", "Backward_cpu")


class _Method(NamedTuple):
    name: str
    whole: str  # its code, from its head on
    body: str


@dataclass(frozen=True)
class LayerClass:
    """The class of this `name`, which may be spread over several files of `tree`."""

    tree: Tree
    name: str
    compiled: tuple[CppFile, ...] = ()  # if given, these files are read and not the tree's
    compiled_for_gpu: tuple[CppFile, ...] = ()  # those of a GPU build, for the GPU's passes

    @cached_property
    def _parts(self) -> list[tuple[CppFile, Declaration]]:
        """The class itself, the definitions of its methods, and its instantiation."""
        return self._parts_in(self.compiled or self.tree.files_with(self.name))

    @cached_property
    def _parts_in_any_branch(self) -> list[tuple[CppFile, Declaration]]:
        if self.compiled:
            return self._parts_in([*self.compiled, *self.compiled_for_gpu])
        return self._parts_in(file.in_any_branch for file in self.tree.files_with(self.name))

    def _parts_in(self, files: Iterable[CppFile]) -> list[tuple[CppFile, Declaration]]:
        return [
            (source, each)
            for source in files
            if self.name in source.text
            for each in source.declarations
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
        part = self.declaration or next((each for _, each in self._parts), None)
        return "::".join(["", *(part.namespaces if part else ["caffe"]), self.name])

    @property
    def sources(self) -> list[CppFile]:
        """The files with parts of it: .cpp before .cu before headers, its header's stem first."""
        ranks = {**dict.fromkeys(HEADER_SUFFIXES, 2), ".cu": 1}
        paths = dict.fromkeys(file.path for file, _ in self._parts or self._parts_in_any_branch)
        stems = [path.stem for path in paths if path.suffix.lower() in HEADER_SUFFIXES][:1]

        def rank(path: Path) -> tuple[int, bool, bool]:
            return ranks.get(path.suffix.lower(), 0), path != self.tree.path, path.stem not in stems

        return [self.tree.file(path) for path in sorted(paths, key=rank)]

    @property
    def main(self) -> CppFile:
        """The first of its `sources`, or the named file if only a macro there defines it."""
        return next(iter(self.sources), None) or self.tree.file(self.tree.path)

    @property
    def members(self) -> str:
        """The code within the class's braces."""
        return next(
            (file.code[each.body] for file, each in self._parts if each.kind == "class"), ""
        )

    @property
    def declaring_file(self) -> Path | None:
        return next((file.path for file, each in self._parts if each.kind == "class"), None)

    def files_defining(self, method: str) -> list[Path]:
        parts = ((file, each) for file, each in self._parts if each.kind == "function")
        return list(dict.fromkeys(file.path for file, each in parts if each.name == method))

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
            classes += [replace(self, name=base) for base in bases if base not in known]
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
        found = next((each for each in self._methods if each.name == name), _Method(name, "", ""))
        needs_a_gpu = name.endswith("_gpu") or "NO_GPU" in found.body
        return self._on_gpu._method(name) if needs_a_gpu and self.compiled_for_gpu else found

    @cached_property
    def _on_gpu(self) -> "LayerClass":
        return LayerClass(self.tree, self.name, self.compiled_for_gpu or self.compiled)

    def mentions(self, word: str) -> bool:
        """Whether the body of any of its methods has that word."""
        methods = *self._methods, *self._on_gpu._methods
        return any(re.search(rf"\b{word}\b", each.body) for each in methods)

    @cached_property
    def code(self) -> str:
        """The code of its methods and its bases', without comments and literals."""
        return "\n".join(method.whole for method in (*self._methods, *self._on_gpu._methods))

    @cached_property
    def blocks(self) -> list[str]:
        """The `*_param` fields of LayerParameter that its methods read."""
        parts = (
            part for each in self.lineage for part in (*each._parts, *each._parts_in_any_branch)
        )
        code = " ".join(file.code[each.span] for file, each in parts)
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
        passes = [self._method(name) for name in names]
        aliases = [name for each in self._methods for name in _aliases(each, bottom)]
        return any(_may_write_diff(each, bottom, aliases) for each in passes)


def _parameters(method: _Method) -> list[str]:
    return re.findall(r"(\w+)\s*[,)]", method.whole.partition("{")[0])


def _aliases(method: _Method, bottom: int) -> list[str]:
    """Name what a method before backward gives that bottom, or its diff, to keep."""
    if method.name.startswith("Backward") or len(_parameters(method)) < 2:
        return []
    blob = rf"\b{_parameters(method)[-2]}\b(?:\s*\[\s*(?:{bottom}|[a-z]\w*)\s*\])?"
    kept = rf"{blob}(?:\s*[;)]|\s*->\s*mutable_\w+_diff)"
    given = r"(?:\s*\[[^\]]*\])?\s*(?:=|(?:\.|->)\s*(?:push_back|ShareDiff)\s*\(\s*\*?)\s*"
    return re.findall(rf"(\w+){given}{kept}", method.body)


def _may_write_diff(backward: _Method, bottom: int, aliases: list[str]) -> bool:
    """False if `backward` refuses that gradient, or if each use of its bottoms is harmless."""
    if not _parameters(backward):
        return True
    bottoms, body = _parameters(backward)[-1], backward.body
    another_bottom = rf"\s*\[\s*(?!{bottom}\b)\d+\s*\]"
    # As in `if (propagate_down[1]) { LOG(FATAL) << ...; }`. Some refuse under an option alone.
    refusal = re.search(rf"\bif\s*\(([^;{{}}]*)\[\s*{bottom}\s*\]\s*\)[\s{{]*{_REFUSAL}", body)
    if refusal:
        before = body[: refusal.start()]
        is_plain = re.fullmatch(r"\s*\w+\s*|.*\|\|\s*\w+\s*", refusal[1], re.S)
        if is_plain and before.count("{") == before.count("}") and not re.search(_EXIT, before):
            return False
        return bool(re.search(rf"\b{bottoms}\b(?!{another_bottom})[^;,]*mutable_\w+_diff", body))
    not_a_diff = r"\s*(\.\s*size|\[[^\]]+\]\s*->\s*(?!\w*[dD]iff)\w)"
    uses = [rf"\b{bottoms}\b(?!{another_bottom}|{not_a_diff})"]
    uses += [rf"\b{name}\b(?!{not_a_diff}|\s*->\s*(?!\w*[dD]iff)\w)" for name in aliases]
    return bool(re.search("|".join(uses), body))
