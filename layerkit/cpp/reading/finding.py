"""Which layers a file or a folder has, and which of them the user means."""

import re
from collections.abc import Sequence

from ...prototxt.schema import SINK_TYPE
from ...support.wording import listed, suggestion
from .layer_class import CPU_PASSES, LayerClass
from .outline import CppFile
from .tree import Tree

_PASSES = (*CPU_PASSES, "Forward_gpu", "Backward_gpu")
_REGISTRATION = re.compile(
    r"(?m)^\s*REGISTER_LAYER_(?:CLASS|CREATOR)\s*\(\s*([A-Z]\w*)(?:\s*,\s*(?:Get)?(\w+)Layer)?"
)


def layer_classes(tree: Tree, compiled: Sequence[CppFile] = ()) -> list[LayerClass]:
    """List the layer classes of the tree's own file, or of all files under its root.

    `compiled`, here and below, is that file as the compiler sees it, for one or more builds.
    """
    if not tree.path.is_dir():
        found = (name for file in compiled or [tree.file(tree.path)] for name in _class_names(file))
        return [LayerClass(tree, name) for name in dict.fromkeys(found)]
    names: set[str] = set()
    for path in tree.own_code_files:
        if "Layer" in tree.text(path):
            names.update(_class_names(tree.file(path)))
    classes = (LayerClass(tree, name) for name in sorted(names))
    # Net and other classes have a Reshape too.
    return [each for each in classes if each.name.endswith("Layer") or each.derives_from_a_layer]


def type_names(tree: Tree, compiled: Sequence[CppFile] = ()) -> list[str]:
    """List the prototxt types of a file's layers, or those that a folder's files register."""
    if not tree.path.is_dir():
        return sorted({each.type_name for each in layer_classes(tree, compiled)})
    names = set()
    for text in map(tree.text, tree.own_code_files):
        if "REGISTER_" in text:
            for first, second in _REGISTRATION.findall(text):
                # Until January 2015 the first was an enum in capitals, and the second had the name.
                names.add(second if first.isupper() and second else first)
    return sorted(name for name in names if not is_left_to_the_net(name))


def is_left_to_the_net(type_name: str) -> bool:
    """Whether a Net never runs a fork's C++ for this type.

    A data layer's tops are inputs there, and Python layers and HDF5Output are layerkit's own.
    """
    return type_name.endswith("Data") or type_name in ("Python", SINK_TYPE)


def class_of_type(tree: Tree, type_name: str) -> LayerClass | None:
    """Find the class of a prototxt's type, by Caffe's rule that "ReLU" is ReLULayer."""
    found = LayerClass(tree, f"{type_name}Layer")
    return found if found.declaration else None


def chosen_class(tree: Tree, wanted: str | None, compiled: Sequence[CppFile] = ()) -> LayerClass:
    """Find the `wanted` layer. Without a name, that of a file whose other layers are its bases."""
    if tree.path.is_dir():
        found = class_of_type(tree, wanted or "")
        if found is None:
            raise ValueError(f"{tree.path} has no class {wanted}Layer")
        return found
    classes = layer_classes(tree, compiled)
    names = [each.name for each in classes]
    if not classes:
        raise ValueError(f"{tree.path} has no Caffe layer{unless_a_flag(tree.file(tree.path))}")
    if wanted is not None:
        for each in classes:
            if wanted in (each.name, each.type_name):
                return each
        hint = suggestion(wanted, names) or f" It has {listed(names)}."
        raise ValueError(f"{tree.path} has no layer {wanted!r}.{hint}")
    bases = {base.name for each in classes for base in each.lineage[1:]}
    first, *others = [each for each in classes if each.name not in bases] or classes
    if others:
        raise ValueError(
            f"{tree.path} has several layers: {listed(names)}. Name one with class_name, or as in "
            f"{tree.path.name}:{first.name}"
        )
    return first


def unless_a_flag(file: CppFile) -> str:
    """End a sentence that says what a file lacks with the #ifdef that may be hiding it, if any."""
    flags = re.findall(r"#\s*ifdef\s+((?:USE|WITH)_\w+)", file.text)
    return f", unless LAYERKIT_CXXFLAGS has -D{flags[0]}" if flags else ""


def _class_names(file: CppFile) -> list[str]:
    """Name the classes that a file derives from a layer, defines a pass of, or registers."""
    names = []
    for each in file.declarations:
        if each.kind == "class" and any(base.endswith("Layer") for base in each.bases):
            names.append(each.name)
        elif each.kind == "function" and each.owner and each.name in _PASSES:
            names.append(each.owner)
    registered = re.findall(r"\bREGISTER_LAYER_CLASS\s*\(\s*(\w+)\s*\)", file.code)
    names += [f"{name}Layer" for name in registered]
    return [name for name in dict.fromkeys(names) if name not in ("Layer", "Blob")]
