"""Finding the layers in Python files by their syntax trees, so that no file is run."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..cpp.stock import Changes, is_stock_script
from ..native.lexer import decode
from ..pycaffe.errors import LoadError
from ..pycaffe.legacy.source import read
from .rows import Found

_BASE = re.compile(r"(caffe|layerkit)(\.\w+)*\.(Loss)?Layer")
_BUILT_IN = re.compile(r"layerkit\.layers\.\w+")
_DECLARED = re.compile(r"(?m)^class\s+(\w+)\s*\(\s*(?:caffe|lk|layerkit)\.(?:Loss)?Layer\b")
_PYCAFFE_HOOKS = {"setup", "reshape", "forward"}  # with which a class needs no base


@dataclass(frozen=True)
class _Class:
    path: Path
    name: str
    bases: tuple[str, ...]  # with the modules that they were imported from
    members: dict[str, bool]  # whether each does any work


def python_layers(files: Iterable[Path]) -> Iterator[Found]:
    """Yield each class that is a layer with a forward. Its bases may be in the other files."""
    classes: dict[str, list[_Class]] = {}
    stock = set()
    for path in files:
        text = decode(path.read_bytes())
        if not re.search(r"(?m)^\s*class\s", text):
            continue
        if is_stock_script(text):
            stock.add(path)
        try:
            for each in _classes(path, read(path).tree):
                classes.setdefault(each.name, []).append(each)
        except LoadError:  # the check of such a layer says what is wrong with its file
            yield from (Found(name, name, path) for name in _DECLARED.findall(text))
    for each in (each for namesakes in classes.values() for each in namesakes):
        if layer := _as_layer(each, classes, each.path in stock):
            yield layer


def _as_layer(own: _Class, classes: dict[str, list[_Class]], is_stock: bool) -> Found | None:
    lineage, foreign = [own], []
    for each in lineage:
        for base in each.bases:
            known = _class_named(base, each, classes)
            if known is None:
                foreign.append(base)
            elif known not in lineage:
                lineage.append(known)
    members = {name: works for each in lineage[::-1] for name, works in each.members.items()}
    inherits = any(map(_BUILT_IN.fullmatch, foreign))
    unread = [base for base in foreign if base != "object" and not _BASE.fullmatch(base)]

    def does(stage: str) -> bool:
        return any(members.get(stage + ending) for ending in ("", "_cpu", "_gpu"))

    is_layer = any(map(_BASE.fullmatch, foreign)) or members.keys() >= _PYCAFFE_HOOKS
    if not (inherits or (is_layer and (does("forward") or "setup" in own.members))):
        return None
    if not (inherits or does("forward")) and _is_a_base(own, classes):
        return None
    has_backward = does("backward") or (bool(unread) and "backward" not in members)
    changes = Changes((), (), ()) if is_stock else None
    return Found(own.name, own.name, own.path, has_backward, "forward_gpu" in members, changes)


def _class_named(base: str, child: _Class, classes: dict[str, list[_Class]]) -> _Class | None:
    """Find a base class in the child's own file, or in a module of the name that it imports."""
    *modules, name = base.split(".")
    if _BASE.fullmatch(base):
        return None
    candidates = [each for each in classes.get(name, ()) if each is not child]
    if modules:  # a package may pass on the class of one of its modules
        homes = [each for each in candidates if modules[-1] in (each.path.stem, *each.path.parts)]
    else:  # without one in this file, it came by `import *`
        homes = [each for each in candidates if each.path == child.path] or candidates
    return min(homes, key=lambda each: each.path.parent != child.path.parent, default=None)


def _is_a_base(own: _Class, classes: dict[str, list[_Class]]) -> bool:
    bases = (base for group in classes.values() for each in group for base in each.bases)
    return any(base.rpartition(".")[2] == own.name for base in bases)


def _classes(path: Path, tree: ast.Module) -> Iterator[_Class]:
    origins, has_star = dict[str, str](), False
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            origins |= {each.asname: each.name for each in node.names if each.asname}
        elif isinstance(node, ast.ImportFrom) and node.module:
            origins |= {n.asname or n.name: f"{node.module}.{n.name}" for n in node.names}
            has_star |= node.module == "caffe" and node.names[0].name == "*"
    if has_star:
        origins.setdefault("Layer", "caffe.Layer")

    def full_name(base: ast.expr) -> str:
        first, dot, rest = ast.unparse(base).partition(".")
        return origins.get(first, first) + dot + rest

    for each in _top_level_classes(tree):
        yield _Class(path, each.name, tuple(map(full_name, each.bases)), _members(each))


def _top_level_classes(node: ast.AST) -> Iterator[ast.ClassDef]:
    """Yield the classes that become names of the module, also from within `if` and `try`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield child
        elif isinstance(child, (ast.If, ast.Try, ast.ExceptHandler, ast.With)):
            yield from _top_level_classes(child)


def _members(node: ast.ClassDef) -> dict[str, bool]:
    members = {}
    for each in node.body:
        if isinstance(each, ast.FunctionDef):
            members[each.name] = not all(map(_is_idle, each.body))
        elif isinstance(each, ast.Assign):
            members |= dict.fromkeys(map(ast.unparse, each.targets), True)
    return members


def _is_idle(statement: ast.stmt) -> bool:
    if isinstance(statement, (ast.Expr, ast.Return)):
        return statement.value is None or isinstance(statement.value, ast.Constant)
    return isinstance(statement, (ast.Pass, ast.Raise))
