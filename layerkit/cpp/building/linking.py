"""From one source file to a library, with whatever else of its tree it turns out to need.

A fork has hundreds of sources, of which a layer needs a few. The linker is asked which:

1. Compile the sources chosen so far, at first only the layer's own, and link them. Unreachable
   code is dropped, so the symbols that are left undefined are those that the layer may use.
2. For each such symbol, choose the first source in reading/tree.py's order that defines it and has
   not been tried. Choose also the layers that the code names in strings, which no symbol shows.
3. Repeat until nothing is added. Sources are only ever added, so this ends.
4. Define each function that is still missing as a stub, which says what is missing if it is called.
   Most never are.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...native.errors import CompileError
from ...native.gcc import in_parallel
from ...native.lexer import without_template_arguments
from ..messages.accessors import generated_header
from ..messages.schema import Schema
from ..reading.finding import class_of_type, is_left_to_the_net
from ..reading.outline import CppFile, Declaration
from ..reading.tree import SOURCE_SUFFIXES, Tree
from .compile_errors import explained
from .compiling import Toolchain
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
# What the stubs call, in runtime/faults.cpp.
_STUBS_START = (
    'extern "C" void layerkit_no_gpu_pass(), layerkit_needs_gpu(...), layerkit_refuse(...);\n'
)


@dataclass(frozen=True)
class LibraryBuilder:
    """Builds the source `main`, with the C++ in `tail` added at its end."""

    tree: Tree
    schema: Schema
    main: CppFile
    tail: str = ""

    def build(self, toolchain: Toolchain, *prebuilt: Path) -> Path:
        """Give the shared library, which also has the object files in `prebuilt`."""
        messages = generated_header(self.schema)

        @cache
        def compiled(source_and_tail: tuple[CppFile, str]) -> Path:
            unit = Unit(self.tree, *source_and_tail, messages)
            try:
                return toolchain.compile(unit)
            except CompileError as error:
                raise explained(error, unit, self.tree, self.schema) from None

        tails = self._with_named_types({self.main: self.tail})
        while True:
            # Kernels first: of a template that several units have, theirs is the instrumented one.
            units = sorted(tails.items(), key=lambda unit: not unit[0].is_cuda)
            objects = [*in_parallel(compiled, units), *prebuilt]
            uses_cuda = toolchain.device != "cpu" or any(source.is_cuda for source in tails)
            undefined = toolchain.link(objects, uses_cuda).undefined
            extended = self._with_definitions(tails, undefined.values(), toolchain.device)
            extended = self._with_named_types(extended)
            if extended == tails:
                break
            tails = extended
        stubs = "".join(self._stub(*pair, toolchain.device) for pair in undefined.items())
        return toolchain.link(objects, uses_cuda, _STUBS_START + stubs if stubs else "").library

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
        names = {name for source in tails for name in _TYPE_NAME.findall(source.active)}
        for name in sorted(names):
            found = None if is_left_to_the_net(name) else class_of_type(self.tree, name)
            if found:
                line = f'LAYERKIT_REGISTER(layerkit_also_{name}, "{name}", {found.full_name});\n'
                extended[found.main] = extended.get(found.main, "").replace(line, "") + line
        return extended

    def _sources_of(self, symbol: str, left_out: bool = False) -> Iterator[CppFile]:
        """Find the sources that seem to define a symbol, or those of `_LEFT_OUT` that do."""
        *scopes, name = _name_of(symbol).split("::")
        for file, each in self.tree.declarations(name):
            if " for " in symbol:  # a class's vtable or typeinfo, which lie with its methods
                fits = each.owner == name
            else:
                fits = each.name == name and each.owner in ("", *scopes[-1:])
            is_source = file.path.suffix.lower() in SOURCE_SUFFIXES
            if fits and is_source and _is_definition(file, each):
                if bool(_LEFT_OUT.search(str(file.path))) == left_out:
                    yield file

    def _stub(self, mangled: str, symbol: str, device: str) -> str:
        """Write a function that nothing defines. A variable can have no stub, and is an error."""
        name, source = _name_of(symbol), next(self._sources_of(symbol), None)
        if not self._is_function(symbol):
            raise CompileError(f"{self.main.path} needs {symbol}, {self._why_absent(symbol)}.")
        if name.endswith(("::Forward_gpu", "::Backward_gpu")) and (device == "cpu" or not source):
            call = "layerkit_no_gpu_pass()"  # Layer then falls back to the CPU's, as in Caffe
        elif device == "cpu" and _is_for_a_gpu(symbol):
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
        call = re.compile(rf"\b{_name_of(symbol)}\s*\(")
        return any(call.search(self.tree.text(path)) for path in self.tree.code_files)

    def _why_absent(self, symbol: str) -> str:
        """End a sentence that names a symbol which no source of the library defines."""
        unbuilt = next(self._sources_of(symbol, left_out=True), None)
        if unbuilt:
            return f"of {unbuilt.path}, and layerkit leaves out Caffe's files, threads and solvers"
        return (
            f"which no source that can be built from {self.tree.root} defines. If a Caffe tree has "
            "it, name that with caffe_root (--caffe-root); if a library does, link it with "
            "LAYERKIT_LDFLAGS"
        )


def _is_definition(file: CppFile, declaration: Declaration) -> bool:
    """Whether it is a function with its body, or a variable that is not `extern`."""
    code = file.code[declaration.span]
    return declaration.kind == "function" or not ("(" in code or code.startswith("extern"))


def _name_of(symbol: str) -> str:
    """Cut a demangled symbol down to its qualified name, such as `caffe::Blob::Reshape`."""
    head = re.sub(r"\[abi:\w+\]|~|(?<=operator)\W.*", "", symbol)
    return without_template_arguments(head).partition("(")[0].split()[-1]


def _is_for_a_gpu(symbol: str) -> bool:
    return bool(re.search("gpu|cuda", _name_of(symbol).rpartition("::")[2], re.I))
