"""Autograd's graph between some results and some leaves."""

from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import GradientEdge, _engine_run_backward

from .tensors import format_of


class Graph:
    """The nodes behind `results`, found breadth first, and the backward through them.

    Gradients are asked for by the graph's own edges, not by the leaves: a leaf gets a new node when
    its dtype changes, as it does between the passes of a check.
    """

    def __init__(self, results: list[torch.Tensor], leaves: list[torch.Tensor]) -> None:
        self._leaves, numbers = leaves, {id(leaf): i for i, leaf in enumerate(leaves)}
        self.edges: dict[int, GradientEdge] = {}  # of the leaves that it reaches, by number
        self.other_leaves: list[torch.Tensor] = []  # the other tensors at which it ends
        self._nodes = list(dict.fromkeys(y.grad_fn for y in results if y.requires_grad))
        seen = {None, *self._nodes}
        self.has_custom_function = self.is_reentrant = False
        for node in self._nodes:
            kind = type(node).__name__
            if kind == "AccumulateGrad":
                leaf = node.variable
                if id(leaf) in numbers:
                    self.edges[numbers[id(leaf)]] = GradientEdge(node, 0)
                else:
                    self.other_leaves.append(leaf)
            elif isinstance(node, BackwardCFunction) or kind == "CppFunction":
                self.has_custom_function = True
                self.is_reentrant |= kind.startswith("CheckpointFunction")
            for inner, _ in node.next_functions:
                if inner not in seen:
                    seen.add(inner)
                    self._nodes.append(inner)

    def has_node(self, prefix: str) -> bool:
        """Say whether the name of some node's type starts with `prefix`."""
        return any(type(node).__name__.startswith(prefix) for node in self._nodes)

    def formats(self) -> set[str]:
        """Name the dtypes of the tensors on the way, such as those that autocast chose."""
        return {format_of(each) for node in self._nodes for each in node._input_metadata}

    def backward(self, results: list[Any], grad_outputs: list[Any]) -> list[Any]:
        """Give each leaf's gradient, or None, and keep the graph.

        They are read from `grad`, since a backward within a backward leaves them only there.
        """
        for leaf in self._leaves:
            leaf.grad = None
        if not (self.edges or self.is_reentrant):  # as behind once_differentiable
            return [None] * len(self._leaves)
        # A reentrant checkpoint refuses a backward that is limited to some inputs.
        edges = () if self.is_reentrant else tuple(self.edges.values())
        # torch.autograd.backward, less its checks: they import sympy, and outlast a small pass.
        _engine_run_backward(
            tuple(results),
            tuple(grad_outputs),
            keep_graph=True,
            create_graph=False,
            inputs=edges,
            allow_unreachable=True,
            accumulate_grad=True,
        )
        return [leaf.grad for leaf in self._leaves]

    def recorded_backward(self, results: list[Any], grad_outputs: list[Any]) -> list[Any]:
        """Do as `backward`, but with create_graph=True."""
        edges = list(self.edges.values())
        found = torch.autograd.grad(
            results, edges, grad_outputs, create_graph=True, allow_unused=True
        )
        gradients = dict(zip(self.edges, found, strict=True))
        return [gradients.get(i) for i in range(len(self._leaves))]
