"""The pointers that a fork's own Net or Solver hands to its layers. Here nothing sets them."""

import re

from .fork_additions import added_members
from .layer_class import LayerClass

_TO_A_NET = re.compile(r"\b(?:Net|Solver)\s*<\s*\w+\s*>\s*(?:const\s*)?\*\s*(\w+)\s*[;(=]")
_TO_ANYTHING = re.compile(r"(?:\*|\bshared_ptr\s*<[^;(){}]*>)\s*&?\s*(\w+)\s*[;(=]")


def net_pointer(layer_class: LayerClass) -> str:
    """Name such a pointer that the class uses, or its accessor. Empty if there is none.

    It is one that the fork has added to Layer, or a member that points to a Net or a Solver.
    """
    tree = layer_class.tree
    names = [name for each in layer_class.lineage for name in _TO_A_NET.findall(each.members)]
    if core := tree.header("caffe/layer.hpp", by_base_name=False):
        names += _TO_ANYTHING.findall(added_members(tree.file(core)).code)
    return next(filter(layer_class.mentions, names), "")
