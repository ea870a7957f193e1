"""Which of a tree's sources define a layer, or a symbol that the linker lacks.

The outline gives candidates, from every branch of each #if. The preprocessor then confirms each.
Folders often hold two versions of a class under one name, so a source counts only if its class is
the one that the layer's own file sees.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from ...native.lexer import without_template_arguments
from ..reading.layer_class import CPU_PASSES, LayerClass
from ..reading.outline import CppFile, Declaration
from ..reading.tree import SOURCE_SUFFIXES
from .preprocessing import Preprocessor


def main_source(preprocessor: Preprocessor, layer_class: LayerClass) -> CppFile:
    """Choose the file to compile first. It is the one that the user has named, if that can be.

    A header, or a .cu with only the GPU's passes, gives way to a source of that very class.
    """
    tree, name = layer_class.tree, layer_class.name
    if tree.path.is_dir():
        return layer_class.main
    named = tree.file(tree.path)
    own = preprocessor.files(named)[0].declarations
    has_cpu_pass = any(each.owner == name and each.name in CPU_PASSES for each in own)
    if _is_source(named) and (has_cpu_pass or not named.is_cuda):
        return named
    finder = Definitions(preprocessor, named)
    for source in layer_class.sources:
        if _is_source(source) and finder.agrees(source, name):
            return source
    return named


@dataclass(frozen=True)
class Definitions:
    """Finds the sources that go with `main`, the nearest to it first."""

    preprocessor: Preprocessor
    main: CppFile
    cpu_only: bool = False

    def sources_of(self, symbol: str, but_not: re.Pattern[str] | None = None) -> Iterator[CppFile]:
        """Find those that define a demangled symbol, such as `caffe::A<float>::f(int)`."""
        for source in self.candidates(symbol):
            if but_not and but_not.search(str(source.path)):
                continue
            seen = self.preprocessor.files(source, self.cpu_only)
            if any(_defines(file, symbol) for file in seen) and self.agrees(
                source, owner_of(symbol)
            ):
                yield source

    def candidates(self, symbol: str) -> Iterator[CppFile]:
        """Find those that seem to. A macro may hide it in one that has the stem of `main`."""
        tree, name = self.preprocessor.tree, name_of(symbol).rpartition("::")[2]
        main = self.main.path
        companions = [path for path in tree.source_files if path.stem == main.stem and path != main]
        mentioning = (path for path in tree.source_files if name in tree.text(path))
        for path in tree.nearest_first(dict.fromkeys([*companions, *mentioning]), main):
            file = tree.file(path)
            if path in companions or _defines(file, symbol) or _defines(file.in_any_branch, symbol):
                yield file

    def agrees(self, source: CppFile, class_name: str) -> bool:
        """Whether `source` means by that name the same class as `main` does.

        It must come from the same header, or else be written out alike in both sources.
        """
        ours, theirs = (self._class_in(file, class_name) for file in (self.main, source))
        return ours is None or theirs is None or ours == theirs

    def _class_in(self, source: CppFile, name: str) -> str | None:
        for file in self.preprocessor.files(source, self.cpu_only):
            for each in file.declarations if name and name in file.text else ():
                if each.kind == "class" and each.name == name:
                    words = "".join(file.code[each.span].split())
                    return words if _is_source(file) else str(file.path)
        return None


@lru_cache(maxsize=1024)
def name_of(symbol: str) -> str:
    """Cut a demangled symbol down to its qualified name, such as `caffe::Blob::Reshape`."""
    head = re.sub(r"\[abi:\w+\]|~|(?<=operator)\W.*|\(anonymous namespace\)::", "", symbol)
    return without_template_arguments(head).partition("(")[0].split()[-1]


def owner_of(symbol: str) -> str:
    """Name the class or the namespace that a symbol belongs to."""
    *scopes, name = name_of(symbol).split("::")
    return name if " for " in symbol else "".join(scopes[-1:])


def _defines(file: CppFile, symbol: str) -> bool:
    *scopes, name = name_of(symbol).split("::")
    for each in file.declarations if name in file.text else ():
        if " for " in symbol:  # a class's vtable or typeinfo, which lie with its methods
            fits = each.owner == name
        else:
            fits = each.name == name and each.owner in ("", *scopes[-1:])
        if fits and _is_definition(file, each):
            return True
    return False


def _is_definition(file: CppFile, declaration: Declaration) -> bool:
    """Whether it is a function with its body, or a variable that is not `extern`."""
    code = file.code[declaration.span]
    return declaration.kind == "function" or not ("(" in code or code.startswith("extern"))


def _is_source(file: CppFile) -> bool:
    return file.path.suffix.lower() in SOURCE_SUFFIXES
