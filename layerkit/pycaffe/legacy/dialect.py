"""Which Python a file was written for, judged by what is in it."""

import ast
import builtins
import re
from collections.abc import Iterator
from enum import Enum

from .python2_runtime import REMOVED_BUILTINS
from .removed_names import RENAMED_MODULES
from .source import Source, syntax_error


class Dialect(Enum):
    MODERN = "runs unchanged"
    OLD_LIBRARIES = "Python 3, with the numpy and yaml of pycaffe's day"
    PYTHON2 = "Python 2, with the same"


_PYTHON3_NODES = (
    *(ast.JoinedStr, ast.AnnAssign, ast.NamedExpr, ast.Nonlocal, ast.MatMult, ast.YieldFrom),
    *(ast.Match, ast.AsyncFunctionDef),
)
_PYTHON3_MODULES = {"layerkit", "dataclasses", "pathlib", "typing", "jax"}


def choose(source: Source, importer: Dialect | None, python: int | None) -> tuple[Dialect, str]:
    """The dialect, and for Python 2 the reason. A file with no sign of its own follows `importer`.

    `python` is the caller's choice. It does not reach imported files that show their own version.
    """
    nodes = list(ast.walk(source.tree))
    is_old = _is_pycaffe(nodes) or importer not in (None, Dialect.MODERN)
    python3 = Dialect.OLD_LIBRARIES if is_old else Dialect.MODERN
    if python == 2 and importer is None:
        return Dialect.PYTHON2, "as asked"
    is_python3 = (python == 3 and importer is None) or _shows_python3(source, nodes)
    if source.python3_error:
        if is_python3:
            raise syntax_error(source.path, source.python3_error)
        return Dialect.PYTHON2, f"for its syntax on line {source.python3_error.lineno}"
    if is_python3:
        return python3, ""
    if line := misread_line(source.tree):
        return Dialect.PYTHON2, f"for its syntax on line {line}"
    if signs := _python2_names(source.tree):
        return Dialect.PYTHON2, f"since it uses {min(signs)}"
    if importer is Dialect.PYTHON2:
        return importer, "like the file that imports it"
    if importer is Dialect.OLD_LIBRARIES or python == 3 or not is_old:
        return python3, ""
    return Dialect.PYTHON2, "as pycaffe's usually was, though it is valid Python 3 too"


def misread_line(tree: ast.Module) -> int | None:
    """Find a line of Python 2's syntax that Python 3 reads too, but as something else."""
    prints = "print_function" not in future_features(tree)
    for node in ast.walk(tree):
        match node:
            # print("%d") % n, print("{}").format(n), print(a)[0]
            case ast.BinOp(left=call) | ast.Attribute(value=call) | ast.Subscript(value=call):
                if prints and isinstance(call, ast.Call) and ast.unparse(call.func) == "print":
                    return node.lineno
            # Since 3.14, `except E, e:` names two types.
            case ast.ExceptHandler(type=ast.Tuple(elts=[_, ast.Name(id=name) as last]) as types):
                is_bare = _end(types) == _end(last)
                is_known = hasattr(builtins, name) or name not in unbound_names(tree)
                if is_bare and not (is_known and name[0].isupper()):
                    return node.lineno
    return None


def _end(node: ast.expr) -> tuple[int | None, int | None]:
    return node.end_lineno, node.end_col_offset


def imported_modules(tree: ast.AST) -> set[str]:
    """Each imported name, and the packages that it is in. "." stands for a relative import."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names.add(".")
    return names | {name[: dot.start()] for name in names for dot in re.finditer(r"\b\.", name)}


def future_features(tree: ast.Module) -> set[str]:
    imports = (node for node in tree.body if isinstance(node, ast.ImportFrom))
    return {alias.name for node in imports if node.module == "__future__" for alias in node.names}


def unbound_names(tree: ast.AST) -> set[str]:
    """The names that are read but defined nowhere in the file: builtins, or from `import *`."""
    read, bound = set[str](), set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            bound.add(node.name)
    return read - bound


def _is_pycaffe(nodes: list[ast.AST]) -> bool:
    """It imports caffe, or has pycaffe's forward under a base class from another file."""
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)) and "caffe" in imported_modules(node):
            return True
        if isinstance(node, ast.FunctionDef) and node.name == "forward":
            if [arg.arg for arg in node.args.args[1:]] == ["bottom", "top"]:
                return True
    return False


def _shows_python3(source: Source, nodes: list[ast.AST]) -> bool:
    first_line = source.text.partition("\n")[0]
    if first_line.startswith("#!") and "python3" in first_line and not source.python3_error:
        return True
    futures = future_features(source.tree)
    if imported_modules(source.tree) & _PYTHON3_MODULES or "annotations" in futures:
        return True
    # Converted print statements have keywords too.
    print_was_a_statement = not source.python3_error and "print_function" not in futures
    return any(_is_python3_only(node, print_was_a_statement) for node in nodes)


def _is_python3_only(node: ast.AST, print_was_a_statement: bool) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="super"), args=[]):
            return True
        case ast.Call(func=ast.Name(id="print"), keywords=[_, *_]):
            return print_was_a_statement
        case ast.Call(args=arguments):
            return any(isinstance(argument, ast.Starred) for argument in arguments[:-1])
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return any(isinstance(item, ast.Starred) for item in items)
        case ast.arguments():
            return bool(node.kwonlyargs or node.posonlyargs)
        case ast.arg(annotation=extra) | ast.FunctionDef(returns=extra) | ast.Raise(cause=extra):
            return extra is not None
    return isinstance(node, _PYTHON3_NODES)


def _python2_names(tree: ast.Module) -> set[str]:
    """The names that Python 3 lacks, outside the places that allow for both versions."""
    removed, signs = unbound_names(tree) & REMOVED_BUILTINS.keys(), set()
    for node in _unguarded(tree):
        match node:
            case ast.Name(id=name) if name in removed:
                signs.add(name)
            case ast.Import() | ast.ImportFrom():
                signs |= imported_modules(node) & RENAMED_MODULES.keys()
            case ast.Call(func=ast.Attribute(attr=name), args=[]):  # not six.iteritems(d)
                signs |= {name} & {"iteritems", "iterkeys", "itervalues"}
    if any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree)):
        signs -= {"long", "reduce", "reload"}  # Python 3's libraries export these
    return signs


def _unguarded(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, (ast.If, ast.IfExp)):
        if re.search(r"version|py(thon)?_?[23]", ast.unparse(node.test), re.IGNORECASE):
            return
    if not isinstance(node, ast.Try):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _unguarded(child)
