"""Changing an old file's tree, and giving it the names, so that it means what it meant."""

import ast
import copy
from collections.abc import Callable
from typing import Any

from . import old_numpy
from . import python2_runtime as python2
from .dialect import future_features, imported_modules, unbound_names
from .removed_names import BUILTINS_IN_NUMPY, OLD_NAMES

Note = Callable[[str], None]


def restore_numpy(
    tree: ast.Module, namespace: dict[str, Any], note: Callable[[str, int], None]
) -> None:
    """Send indexing, `%` and the calls that take sizes or numbers through `OldNumpy`."""
    numpy = old_numpy.OldNumpy(note)
    for name in ("item", "target", "modulo", "call"):
        namespace[f"__old_{name}__"] = getattr(numpy, name)
    ast.fix_missing_locations(_OldNumpy(tree).visit(tree))


def restore_libraries(tree: ast.Module, namespace: dict[str, Any], note: Note) -> None:
    """Turn `np.float` and its kin into globals. The libraries themselves stay as they are."""
    modules = {"np": "numpy"} | {name: name for name in OLD_NAMES}  # these may come by `import *`
    used = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom) and node.module in OLD_NAMES:
            names = {alias.name for alias in node.names}
            used |= {f"{node.module}.{name}" for name in names & OLD_NAMES[node.module].keys()}
            if node.module == "numpy" and "*" in names:
                if hidden := sorted(unbound_names(tree) & BUILTINS_IN_NUMPY):
                    note(f"'from numpy import *' leaves Python's own {', '.join(hidden)}")

    class OldNames(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            if isinstance(node.value, ast.Name) and isinstance(node.ctx, ast.Load):
                module = modules.get(node.value.id, "")
                if node.attr in OLD_NAMES.get(module, ()):
                    name = f"__{module}_{node.attr}__"
                    namespace[name] = OLD_NAMES[module][node.attr]
                    used.add(f"{module}.{node.attr}")
                    return ast.copy_location(ast.Name(name, ast.Load()), node)
            return self.generic_visit(node)

    OldNames().visit(tree)
    if "yaml.load" in used:
        note("yaml.load uses the safe loader unless it is given one")
    if used := used - {"yaml.load"}:
        note(f"supplied {', '.join(sorted(used))}")


def restore_python2(
    tree: ast.Module, namespace: dict[str, Any], note: Note, on_rounding: Callable[[int], None]
) -> None:
    names = unbound_names(tree)
    namespace["__builtins__"].update(python2.REMOVED_BUILTINS | python2.CHANGED_BUILTINS)
    if "xrange" in names:
        namespace["xrange"] = range  # numba looks in the globals, and then in the true builtins
    division = python2.Division(on_rounding)
    namespace["__divide__"] = division.divide
    namespace["__divide_in_place__"] = division.divide_in_place
    namespace["__method__"] = python2.method
    rewriter = _Python2("division" not in future_features(tree), note)
    ast.fix_missing_locations(rewriter.visit(tree))
    builtins = names & {*python2.REMOVED_BUILTINS, *python2.CHANGED_BUILTINS}
    if used := sorted(builtins | rewriter.methods):
        note(f"used Python 2's {', '.join(used)}")


class _OldNumpy(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        self._has_numba = "numba" in imported_modules(tree)
        fields = ("annotation", "returns")
        self._types = {getattr(node, field, None) for node in ast.walk(tree) for field in fields}

    def visit(self, node: ast.AST) -> Any:
        return node if node in self._types else super().visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        is_method = [argument.arg for argument in node.args.args[:1]] == ["self"]
        may_be_compiled = _is_compiled(node) or (self._has_numba and not is_method)  # by jit(f)
        return node if may_be_compiled else self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        line = ast.Constant(node.lineno)
        if isinstance(node.ctx, ast.Store):
            node.value = _call("__old_target__", node, line, node.value)
        elif isinstance(node.ctx, ast.Load) and not ast.unparse(node.slice).isdecimal():
            return _call("__old_item__", node, line, node.value, node.slice)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod):
            return _call("__old_modulo__", node, ast.Constant(node.lineno), node.left, node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        module, _, name = ast.unparse(node.func).rpartition(".")
        is_math = module not in ("np", "numpy") and name in old_numpy.MATH_FUNCTIONS
        if is_math or name in old_numpy.FUNCTIONS:
            node.args[:0] = ast.Constant(node.lineno), ast.Constant(name), node.func
            node.func = ast.Name("__old_call__", ast.Load())
        return node


class _Python2(ast.NodeTransformer):
    def __init__(self, floors: bool, note: Note) -> None:
        self.methods: set[str] = set()
        self._floors, self._note = floors, note

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if not _is_compiled(node):
            return self.generic_visit(node)
        if self._floors and any(isinstance(inner, ast.Div) for inner in ast.walk(node)):
            self._note(f"{node.name} is compiled, so its / is Python 3's, even between integers")
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        function = node.func
        if isinstance(function, ast.Attribute) and function.attr in (*python2.DICT_METHODS, "next"):
            self.methods.add(f".{function.attr}()")
            node.func = _call("__method__", function, function.value, ast.Constant(function.attr))
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if self._floors and isinstance(node.op, ast.Div):
            return _call("__divide__", node, node.left, node.right, ast.Constant(node.lineno))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.AST]:
        self.generic_visit(node)
        if not (self._floors and isinstance(node.op, ast.Div)):
            return node
        # In `a[f()] /= b`, a and f() are evaluated once, so they are kept in variables.
        kept: dict[str, ast.expr] = {}
        target = node.target
        if not isinstance(target, ast.Name):
            kept["__owner__"], target.value = target.value, ast.Name("__owner__", ast.Load())
        if isinstance(target, ast.Subscript):
            kept["__key__"] = target.slice
            target.slice = ast.Name("__key__", ast.Load())
        current = copy.copy(target)
        current.ctx = ast.Load()
        result = _call("__divide_in_place__", node, current, node.value, ast.Constant(node.lineno))
        steps = [ast.Assign([ast.Name(name, ast.Store())], value) for name, value in kept.items()]
        return [ast.copy_location(step, node) for step in (*steps, ast.Assign([target], result))]


def _is_compiled(function: ast.FunctionDef) -> bool:
    """A compiler could not follow the calls that are put in."""
    names = (ast.unparse(decorator).partition("(")[0] for decorator in function.decorator_list)
    return any(name.endswith(("jit", "vectorize")) for name in names)


def _call(name: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), list(arguments), []), place)
