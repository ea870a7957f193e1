"""From one source file to a library, with whatever else of its tree it turns out to need."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...cuda.errors import CompileError
from ..messages.accessors import generated_header
from ..messages.schema import Schema
from ..reading.layer_class import class_of_type, is_left_to_the_net
from ..reading.outline import Declaration, Source, without_template_arguments
from ..reading.tree import SOURCES, Tree
from .compile_errors import explained
from .compiling import Toolchain
from .prebuilt import in_parallel
from .unit import Unit

# Caffe's sources that the stand-in replaces, or that are all about files, threads and solvers.
_LEFT_OUT = re.compile(
    r"/src/caffe/(syncedmem|layer_factory|internal_thread|parallel|solver|solvers/\w+"
    r"|util/(benchmark|blocking_queue|db\w*|hdf5|io|signal_handler|upgrade_proto))\.cpp$"
)
# As code names a type for LayerRegistry or for a Net: in a call, or in a prototxt.
_TYPE_NAME = re.compile(r"""\b(?:set_type\(\s*|type: *\\?)['"]([A-Z]\w*)""")
_STUBS_START = (
    'extern "C" void layerkit_no_gpu_pass(), layerkit_needs_gpu(...), layerkit_refuse(...);\n'
)


@dataclass(frozen=True)
class Project:
    """`tail` is C++ to add after `main`."""

    tree: Tree
    schema: Schema
    main: Source
    tail: str = ""

    def build(self, toolchain: Toolchain, *prebuilt: Path) -> Path:
        """Link, add the sources of what is undefined, and link again, until nothing is added."""
        messages = generated_header(self.schema)

        @cache
        def compiled(source_and_tail: tuple[Source, str]) -> Path:
            unit = Unit(self.tree, *source_and_tail, messages)
            try:
                return toolchain.compile(unit)
            except CompileError as error:
                raise explained(error, unit, self.tree, self.schema) from None

        tails = {self.main: self.tail}
        linked_tails: dict[Source, str] = {}
        while self._add_named_types(tails) != linked_tails:
            linked_tails = dict(tails)
            # Kernels first: of a template that several units have, theirs is the instrumented one.
            units = sorted(tails.items(), key=lambda unit: not unit[0].is_cuda)
            objects = [*in_parallel(compiled, units), *prebuilt]
            uses_cuda = toolchain.device != "cpu" or units[0][0].is_cuda
            undefined = toolchain.link(objects, uses_cuda).undefined
            for symbol in undefined.values():
                if toolchain.device != "cpu" or not _is_for_a_gpu(symbol):
                    untried = (
                        each for each in self._sources_of(symbol) if each not in linked_tails
                    )
                    tails.setdefault(next(untried, self.main), "")
        stubs = "".join(self._stub(*pair, toolchain.device) for pair in undefined.items())
        return toolchain.link(objects, uses_cuda, stubs and _STUBS_START + stubs).library

    def _add_named_types(self, tails: dict[Source, str]) -> dict[Source, str]:
        """They are registered here, since Caffe registers some in its layer_factory.cpp."""
        for name in sorted(
            {name for source in tails for name in _TYPE_NAME.findall(source.active)}
        ):
            if not is_left_to_the_net(name) and (found := class_of_type(self.tree, name)):
                line = f'LAYERKIT_REGISTER(layerkit_also_{name}, "{name}", {found.full_name});\n'
                tails[found.main] = tails.get(found.main, "").replace(line, "") + line
        return tails

    def _sources_of(self, symbol: str, left_out: bool = False) -> Iterator[Source]:
        *scopes, name = _name_of(symbol).split("::")
        for source, each in self.tree.declarations(name):
            if " for " in symbol:  # a class's vtable or typeinfo
                fits = each.owner == name
            else:
                fits = each.name == name and each.owner in ("", *scopes[-1:])
            is_source = source.path.suffix.lower() in SOURCES
            if fits and is_source and _defines(source, each):
                if bool(_LEFT_OUT.search(str(source.path))) == left_out:
                    yield source

    def _stub(self, mangled: str, symbol: str, device: str) -> str:
        """A function that nothing defines is refused if it is called: most never are."""
        name, source = _name_of(symbol), next(self._sources_of(symbol), None)
        reason = (
            f"which no source that can be built from {self.tree.root} defines. If a Caffe tree has "
            "it, name that with caffe_root (--caffe-root); if a library does, link it with "
            "LAYERKIT_LDFLAGS"
        )
        if unbuilt := next(self._sources_of(symbol, left_out=True), None):
            reason = (
                f"of {unbuilt.path}, and layerkit leaves out Caffe's files, threads and solvers"
            )
        calls = (re.search(rf"\b{name}\s*\(", self.tree.text(f)) for f in self.tree.code_files)
        is_function = "(" in symbol or symbol.startswith("cuda") or any(calls)  # C's have no "("
        if not is_function:
            raise CompileError(f"{self.main.path} needs {symbol}, {reason}.")
        if source:
            reason = f"which {source.path} defines, but not for these types. Instantiate it there"
        call = f"layerkit_refuse({json.dumps(f'it calls {name}, {reason}', ensure_ascii=False)})"
        if name.endswith(("::Forward_gpu", "::Backward_gpu")) and (device == "cpu" or not source):
            call = "layerkit_no_gpu_pass()"
        elif device == "cpu" and _is_for_a_gpu(symbol):
            call = f'layerkit_needs_gpu("it calls {name}")'
        return f'extern "C" void {mangled}() {{ {call}; }}\n'


def _defines(source: Source, declaration: Declaration) -> bool:
    """Whether it is a function with its body, or a variable."""
    code = source.code[declaration.span]
    return declaration.kind == "function" or not ("(" in code or code.startswith("extern"))


def _name_of(symbol: str) -> str:
    """`caffe::Blob::Reshape`, for all that c++filt says of it."""
    head = re.sub(r"\[abi:\w+\]|~|(?<=operator)\W.*", "", symbol)
    return without_template_arguments(head).partition("(")[0].split()[-1]


def _is_for_a_gpu(symbol: str) -> bool:
    return bool(re.search("gpu|cuda", _name_of(symbol).rpartition("::")[2], re.I))
