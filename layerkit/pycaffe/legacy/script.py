"""One of the user's files as a module, with a record of what was adapted."""

from __future__ import annotations

import builtins
import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from ...support.wording import few
from ..errors import without_exit
from .dialect import Dialect, imported_modules
from .rewrite import restore_libraries, restore_numpy, restore_python2
from .search import dotted_name
from .source import Source, syntax_error


class Script:
    def __init__(self, source: Source, dialect: Dialect, reason: str, python: int | None) -> None:
        self.source, self.path, self.dialect, self.python = source, source.path, dialect, python
        self.imports: list[Script] = []
        self.notes = list(source.notes)
        self._allowed: dict[str, set[int]] = {}  # what only old numpy took, and on which lines
        if dialect is Dialect.PYTHON2 and source.tree.body:
            self.note(f"ran as Python 2, {reason}")
        self.module = ModuleType(self._module_name())
        vars(self.module).update(__file__=str(self.path), __script__=self)
        if self.path.stem == "__init__":
            self.module.__path__ = [str(self.path.parent)]

    def run(self, importer: Callable[..., Any]) -> None:
        namespace, tree, name = vars(self.module), self.source.tree, self.module.__name__
        # The module gets builtins of its own. The usual exit() would close standard input.
        own = {"__import__": importer, "exit": sys.exit, "quit": sys.exit}
        namespace["__builtins__"] = vars(builtins) | own
        if self.dialect is not Dialect.MODERN:
            restore_numpy(tree, namespace, self._note_allowed)
            restore_libraries(tree, namespace, self.note)
        if self.dialect is Dialect.PYTHON2:
            restore_python2(tree, namespace, self.note, self._note_rounding)
        try:
            code = compile(tree, self.path, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise syntax_error(self.path, error) from None
        if name not in sys.modules or script_of(sys.modules[name]):
            sys.modules[name] = self.module  # where pickle and dataclasses look for it
        try:
            without_exit(self.path.name, exec, code, namespace)
        except BaseException:
            if sys.modules.get(name) is self.module:
                del sys.modules[name]
            raise

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def all_notes(self) -> Iterator[str]:
        yield from self.notes
        for what, lines in self._allowed.items():
            numbers = few([str(line) for line in sorted(lines)])
            yield f"allowed {what} on line{'s' * (len(lines) > 1)} {numbers}, as old numpy did"

    def with_imports(self) -> list[Script]:
        found = [self]
        for script in found:
            found += [inner for inner in script.imports if inner not in found]
        return found

    def is_current(self) -> bool:
        """Whether it and the files that it imported are still as they were read."""
        return all(
            script.path.is_file() and script.path.read_bytes() == script.source.content
            for script in self.with_imports()
        )

    def _note_allowed(self, what: str, line: int) -> None:
        self._allowed.setdefault(what, set()).add(line)

    def _note_rounding(self, line: int) -> None:
        self.note(
            f"on line {line}, / between integers dropped a remainder, as in Python 2; "
            "if the file is meant for Python 3, add 'from __future__ import division'"
        )

    def _module_name(self) -> str:
        """A name that no other folder's module has."""
        name = dotted_name(self.path)
        # numba's disk cache records the name, and an ordinary import reads the same cache.
        if "numba" in imported_modules(self.source.tree):
            return name
        identity = f"{self.path} {self.dialect} {self.python}".encode(errors="replace")
        return f"{name.replace('.', '_')}_{hashlib.sha256(identity).hexdigest()[:8]}"


class Adaptations(Sequence[str]):
    """Sentences on what was adapted. They grow as the code runs, divides and imports."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def __getitem__(self, index: Any) -> Any:
        return self._sentences()[index]

    def __len__(self) -> int:
        return len(self._sentences())

    def __repr__(self) -> str:
        return repr(self._sentences())

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._sentences(),)  # a module can be neither copied nor pickled

    def _sentences(self) -> list[str]:
        scripts = self._script.with_imports()
        return [f"{script.path.name}: {note}." for script in scripts for note in script.all_notes()]


def script_of(module: object) -> Script | None:
    script: Script | None = getattr(module, "__dict__", {}).get("__script__")
    return script


def adaptations_of(cls: type) -> Sequence[str]:
    script = script_of(sys.modules.get(cls.__module__))
    return Adaptations(script) if script else ()
