"""From one source file to a library, with whatever else of its tree it turns out to need."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..cuda.errors import CompileError
from .accessors import generated_header
from .advice import explained
from .layer_class import layer_classes
from .schema import Schema
from .source import Source, without_template_arguments
from .toolchain import Toolchain
from .toolkit import in_parallel
from .tree import SOURCES, Tree
from .unit import Unit

# Caffe's sources that the stand-in replaces, or that are all about files, threads and solvers.
_LEFT_OUT = re.compile(
    r"/src/caffe/(syncedmem|layer_factory|internal_thread|parallel|solver|solvers/\w+"
    r"|util/(benchmark|blocking_queue|db\w*|hdf5|io|signal_handler|upgrade_proto))\.cpp$"
)
_NEEDS_A_GPU = "so it needs the device cuda or cuda-emulated"


@dataclass(frozen=True)
class Project:
    """`main` with `tail` after it is the first unit."""

    tree: Tree
    schema: Schema
    main: Source
    tail: str = ""

    def build(self, toolchain: Toolchain, *prebuilt: Path) -> Path:
        units: dict[Path, Unit] = {}
        objects: dict[Path, Path] = {}
        wanted = [self._unit(self.main, self.tail)]

        def compile_unit(unit: Unit) -> None:
            try:
                objects[unit.path] = toolchain.compile(unit)
            except CompileError as error:
                raise explained(error, unit, self.tree, self.schema) from None

        while wanted:
            units |= {unit.path: unit for unit in wanted}
            in_parallel(compile_unit, wanted)
            # Kernels first: of a template that several units have, theirs is the instrumented one.
            ordered = [objects[path] for path in sorted(units, key=lambda p: not units[p].is_cuda)]
            ordered += prebuilt
            uses_cuda = toolchain.device != "cpu" or any(unit.is_cuda for unit in units.values())
            linked = toolchain.link(ordered, uses_cuda)
            found = dict(pair for unit in wanted for pair in self._registered_sources(unit))
            for symbol in linked.undefined.values():
                if toolchain.device != "cpu" or not _is_for_a_gpu(symbol):
                    source = next(
                        (s for s in self._definitions(symbol) if s.path not in units), None
                    )
                    found |= {source: found.get(source, "")} if source else {}
            wanted = [self._unit(s, tail) for s, tail in found.items() if s.path not in units]
        stubs = (self._stub(*pair, uses_cuda) for pair in linked.undefined.items())
        return toolchain.link(ordered, uses_cuda, "".join(stubs)).library

    @cached_property
    def _messages(self) -> str:
        return generated_header(self.schema)

    def _unit(self, source: Source, tail: str) -> Unit:
        return Unit(self.tree, source, self._messages, tail)

    def _registered_sources(self, unit: Unit) -> Iterator[tuple[Source, str]]:
        """Those of the types that the unit names, as it would for LayerRegistry or a Net."""
        for name in re.findall(
            r"""set_type\(\s*"([A-Z]\w*)|type: *\\?['"]([A-Z]\w*)""", unit.sources[0].active
        ):
            type_name = "".join(name)
            for found in layer_classes(self.tree, type_name):
                tail = f'LAYERKIT_REGISTER(layerkit_also, "{type_name}", {found.full_name});'
                yield found.main, tail

    def _definitions(self, symbol: str) -> Iterator[Source]:
        *scopes, name = _name_of(symbol).split("::")
        is_of_a_class = " for " in symbol  # a vtable or a typeinfo
        owners = ("", *scopes[-1:])
        for source, each in self.tree.declarations(name):
            if source.path.suffix.lower() in SOURCES and not _LEFT_OUT.search(str(source.path)):
                is_defined = each.kind == "function" or "(" not in source.code[each.span]
                is_defined &= not source.code.startswith("extern", each.span.start) or bool(
                    each.body.start
                )
                if is_defined and (
                    each.owner == name
                    if is_of_a_class
                    else each.name == name and each.owner in owners
                ):
                    yield source

    def _stub(self, mangled: str, symbol: str, uses_cuda: bool) -> str:
        """A function that nothing defines is refused if it is called: most never are."""
        name, source = _name_of(symbol), next(self._definitions(symbol), None)
        if "(" not in symbol and not re.match("cuda|H5", symbol):
            raise CompileError(f"{self.main.path} needs {symbol}, {self._nowhere}")
        if name.endswith(("::Forward_gpu", "::Backward_gpu")) and not (uses_cuda and source):
            call = "layerkit_no_gpu_pass()"
        else:
            reason = self._nowhere
            if _is_for_a_gpu(symbol) and not uses_cuda:
                reason = _NEEDS_A_GPU
            elif source:
                reason = (
                    f"which {source.path} defines, but not for these types. Instantiate it there"
                )
            call = f"layerkit_refuse({json.dumps(f'it calls {name}, {reason}')})"
        return (
            'extern "C" void layerkit_no_gpu_pass(), layerkit_refuse(const char*);\n'
            f'extern "C" void {mangled}() {{ {call}; }}\n'
        )

    @property
    def _nowhere(self) -> str:
        return (
            f"which no source that can be built from {self.tree.root} defines. If a Caffe tree has "
            "it, name that with caffe_root (--caffe-root); if a library does, link it with "
            "LAYERKIT_LDFLAGS"
        )


def _name_of(symbol: str) -> str:
    """`caffe::Blob::Reshape`, for all that c++filt says of it."""
    head = re.sub(r"\[abi:\w+\]|~|(?<=operator)\W.*", "", symbol)
    return without_template_arguments(head).partition("(")[0].split()[-1]


def _is_for_a_gpu(symbol: str) -> bool:
    return bool(re.search("gpu|cuda", _name_of(symbol).rpartition("::")[2], re.I))
