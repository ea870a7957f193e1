"""From one source file to a library, with whatever else of its tree it turns out to need.

A fork has hundreds of sources, of which a layer needs a few. The linker is asked which:

1. Compile the sources chosen so far, at first only the layer's own, and link them. Unreachable
   code is dropped, so the symbols that are left undefined are those that the layer may use.
2. For each such symbol, choose the first source that definitions.py finds for it and that has
   not been tried. Choose also the layers that the code names in strings, which no symbol shows.
3. Repeat until nothing is added. Sources are only ever added, so this ends.
4. Define each function that is still missing as a stub, which says what is missing if it is called.
   Most never are.

A build for the CPU defines CPU_ONLY, as Caffe's does. If that does not compile, or its code needs
a .cu file, it is a GPU build of Caffe that runs in CPU mode.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...native.errors import CompileError
from ...native.gcc import in_parallel
from ..messages.accessors import generated_header
from ..messages.schema import Schema, used_by
from ..reading.finding import class_of_type, is_left_to_the_net
from ..reading.outline import CppFile
from ..reading.tree import Tree
from .compile_errors import explained
from .compiling import Toolchain
from .definitions import Definitions, name_of, owner_of
from .preprocessing import Preprocessor
from .unit import Unit

# The chosen sources, each with the C++ to add at its end.
Tails = dict[CppFile, str]

# Caffe's sources that the stand-in replaces, or that are all about files, threads and solvers.
_LEFT_OUT = re.compile(
    r"/src/caffe/(syncedmem|layer_factory|internal_thread|parallel|solver|solvers/\w+"
    r"|util/(benchmark|blocking_queue|db\w*|hdf5|io|signal_handler|upgrade_proto))\.cpp$"
)
# As code names a type for LayerRegistry or for a Net: in a call, or in a prototxt.
_TYPE_NAME = re.compile(r"""\b(?:set_type\(\s*|type: *\\?)['"]([A-Z]\w*)""")
_PASTED_NAME = re.compile(r"##\s*(_param|Parameter)\b")  # of a message, which only a macro spells
# What the stubs call, in runtime/faults.cpp.
_STUBS_START = (
    'extern "C" void layerkit_no_gpu_pass(), layerkit_needs_gpu(...), layerkit_refuse(...);\n'
)


@dataclass(frozen=True)
class Library:
    """A shared library, and what it was built from."""

    path: Path
    sources: list[CppFile]
    is_cpu_only: bool
    cpu_only_error: str = ""  # the compiler's first, if that is why it is not


class _NeedsGpuBuild(Exception):
    """A build with CPU_ONLY needs a .cu file, or else has this compile error."""


@dataclass(frozen=True)
class LibraryBuilder:
    """Builds the source `main`, with the C++ in `tail` added at its end."""

    preprocessor: Preprocessor
    schema: Schema
    main: CppFile
    tail: str = ""
    cpu_only: bool = False  # `build` chooses

    @property
    def tree(self) -> Tree:
        return self.preprocessor.tree

    @property
    def definitions(self) -> Definitions:
        return Definitions(self.preprocessor, self.main, self.cpu_only)

    def build(self, toolchain: Toolchain, *prebuilt: Path) -> Path:
        """Give the shared library, which also has the object files in `prebuilt`."""
        return self.library(toolchain, *prebuilt).path

    def library(self, toolchain: Toolchain, *prebuilt: Path) -> Library:
        error = ""
        if toolchain.device == "cpu":
            try:
                return replace(self, cpu_only=True)._linked(toolchain, prebuilt)
            except _NeedsGpuBuild as reason:
                error = str(reason)
        return replace(self._linked(toolchain, prebuilt), cpu_only_error=error)

    def _linked(self, toolchain: Toolchain, prebuilt: Iterable[Path]) -> Library:
        units: dict[tuple[CppFile, str], Unit] = {}

        def compiled(source_and_tail: tuple[CppFile, str]) -> Path:
            if source_and_tail not in units:
                units[source_and_tail] = self._unit(*source_and_tail)
            return self._compiled(toolchain, units[source_and_tail])

        tails = {self.main: self.tail}
        if toolchain.device != "cpu" and self.tree.path.suffix.lower() == ".cu":
            tails.setdefault(self.tree.file(self.tree.path), "")  # whoever else has its passes
        tails = self._with_named_types(tails)
        while True:
            uses_cuda = toolchain.device != "cpu" or any(source.is_cuda for source in tails)
            if uses_cuda and self.cpu_only:
                raise _NeedsGpuBuild
            # Kernels first: of a template that several units have, theirs is the instrumented one.
            in_order = sorted(tails.items(), key=lambda unit: not unit[0].is_cuda)
            objects = [*in_parallel(compiled, in_order), *prebuilt]
            undefined = toolchain.link(objects, uses_cuda).undefined
            extended = self._with_definitions(tails, undefined.values(), toolchain.device)
            extended = self._with_named_types(extended)
            if extended == tails:
                break
            tails = extended
        stubs = "".join(self._stub(*pair, toolchain.device) for pair in undefined.items())
        path = toolchain.link(objects, uses_cuda, _STUBS_START + stubs if stubs else "").library
        return Library(path, list(tails), self.cpu_only)

    def _unit(self, source: CppFile, tail: str) -> Unit:
        """Give a unit only the messages that it may use, or each would compile all of a fork's."""
        bare = Unit(self.tree, source, tail, "", self.cpu_only)
        pastes_names = any(_PASTED_NAME.search(file.text) for file in bare.sources)
        schema = (
            self.schema if pastes_names else used_by(self.schema, " ".join(bare.files.values()))
        )
        return Unit(self.tree, source, tail, generated_header(schema), self.cpu_only)

    def _compiled(self, toolchain: Toolchain, unit: Unit) -> Path:
        try:
            return toolchain.compile(unit)
        except CompileError as error:
            if unit.is_cpu_only:
                first = re.search(r".*error: .*", str(error))
                raise _NeedsGpuBuild(first[0] if first else error) from None
            raise explained(error, unit, self.tree, self.schema) from None

    def _with_definitions(self, tails: Tails, symbols: Iterable[str], device: str) -> Tails:
        """Add an untried source for each symbol. For the CPU, GPU code is left to the stubs."""
        extended = dict(tails)
        for symbol in symbols:
            if device == "cpu" and _is_for_a_gpu(symbol):
                continue
            untried = (each for each in self._sources_of(symbol) if each not in tails)
            source = next(untried, None)
            if source:
                extended[source] = ""
        return extended

    def _with_named_types(self, tails: Tails) -> Tails:
        """Add the layers that the sources name in strings, each with a line that registers it.

        Their own files may not, since Caffe registers some types in its layer_factory.cpp.
        """
        extended = dict(tails)
        seen = (self.preprocessor.files(source, self.cpu_only)[0] for source in tails)
        names = {name for source in seen for name in _TYPE_NAME.findall(source.text)}
        for name in sorted(names):
            found = None if is_left_to_the_net(name) else class_of_type(self.tree, name)
            if found:
                line = f'LAYERKIT_REGISTER(layerkit_also_{name}, "{name}", {found.full_name});\n'
                extended[found.main] = extended.get(found.main, "").replace(line, "") + line
        return extended

    def _sources_of(self, symbol: str) -> Iterator[CppFile]:
        return self.definitions.sources_of(symbol, but_not=_LEFT_OUT)

    def _stub(self, mangled: str, symbol: str, device: str) -> str:
        """Write a function that nothing defines. A variable can have no stub, and is an error."""
        name = name_of(symbol)
        is_for_the_gpu = device == "cpu" and _is_for_a_gpu(symbol)
        source = None if is_for_the_gpu else next(self._sources_of(symbol), None)
        if not self._is_function(symbol):
            raise CompileError(f"{self.main.path} needs {symbol}, {self._why_absent(symbol)}.")
        if name.endswith(("::Forward_gpu", "::Backward_gpu")) and not source:
            call = "layerkit_no_gpu_pass()"  # Layer then falls back to the CPU's, as in Caffe
        elif is_for_the_gpu:
            call = f'layerkit_needs_gpu("it calls {name}")'
        else:
            if source:
                why = f"which {source.path} defines, but not for these types. Instantiate it there"
            else:
                why = self._why_absent(symbol)
            call = f"layerkit_refuse({json.dumps(f'it calls {name}, {why}', ensure_ascii=False)})"
        return f'extern "C" void {mangled}() {{ {call}; }}\n'

    def _is_function(self, symbol: str) -> bool:
        """Tell a function from a variable. A C function's symbol has no "(", so look for a call."""
        if "(" in symbol or symbol.startswith("cuda"):
            return True
        call = re.compile(rf"\b{re.escape(name_of(symbol))}\s*\(")
        return any(call.search(self.tree.text(path)) for path in self.tree.code_files)

    def _why_absent(self, symbol: str) -> str:
        """End a sentence that names a symbol which no source of the library defines."""
        for source in self.definitions.candidates(symbol):
            if _LEFT_OUT.search(str(source.path)):
                return (
                    f"of {source.path}, and layerkit leaves out Caffe's files, threads and solvers"
                )
            if not self.definitions.agrees(source, owner_of(symbol)):
                return f"which {source.path} defines only for another class of that name"
        return (
            f"which no source that can be built from {self.tree.root} defines. If a Caffe tree has "
            "it, name that with caffe_root (--caffe-root); if a library does, link it with "
            "LAYERKIT_LDFLAGS"
        )


def _is_for_a_gpu(symbol: str) -> bool:
    return bool(re.search("gpu|cuda", name_of(symbol).rpartition("::")[2], re.I))
