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
        self._nodes = list({y.grad_fn: None for y in results if y.requires_grad})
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

        A backward within a backward leaves its share in `grad`, so that is taken too.
        """
        gradients = [None] * len(self._leaves)
        if self.is_reentrant:  # such a checkpoint refuses a backward that is limited to some inputs
            _run(results, grad_outputs, ())
        elif self.edges:  # there are none behind once_differentiable
            found = _run(results, grad_outputs, tuple(self.edges.values()))
            for k, i in enumerate(self.edges):
                gradients[i] = found[k]
        for i, leaf in enumerate(self._leaves):
            if leaf.grad is not None:
                gradients[i], leaf.grad = added(gradients[i], leaf.grad), None
        return gradients

    def undefined_backward(self, results: list[Any], grad_outputs: list[Any]) -> list[Any]:
        """Do as `backward`, but each of the results hands on an undefined grad_output."""
        cut_off = [torch._C._functions.UndefinedGrad()(y) for y in results]
        return self.backward(cut_off, grad_outputs)

    def recorded_backward(self, results: list[Any], grad_outputs: list[Any]) -> list[Any]:
        """Do as `backward`, but with create_graph=True."""
        return self._grad(results, grad_outputs, create_graph=True)

    def batched_backward(self, results: list[Any], grad_outputs: list[Any]) -> list[Any]:
        """Do as `backward`, as the gradient for 2 v less that for v, from one call under vmap."""
        batch = [torch.stack([2 * v, v]) for v in grad_outputs]
        found = self._grad(results, batch, is_grads_batched=True, retain_graph=True)
        return [g if g is None else g[0] - g[1] for g in found]

    def _grad(self, results: list[Any], grad_outputs: list[Any], **options: bool) -> list[Any]:
        gradients = {}
        if edges := list(self.edges.values()):
            found = torch.autograd.grad(results, edges, grad_outputs, allow_unused=True, **options)
            gradients = dict(zip(self.edges, found, strict=True))
        return [gradients.get(i) for i in range(len(self._leaves))]


def added(first: Any, second: Any) -> Any:
    """Add two gradients, either of which may be None."""
    if first is None or second is None:
        return second if first is None else first
    return first + second


def _run(results: list[Any], grad_outputs: list[Any], edges: tuple[GradientEdge, ...]) -> Any:
    """Give the gradients at `edges`. With none, add to `grad` at every leaf.

    It is torch.autograd.grad less its checks, which import sympy, and outlast a small pass.
    """
    return _engine_run_backward(
        tuple(results),
        tuple(grad_outputs),
        keep_graph=True,
        create_graph=False,
        inputs=edges,
        allow_unreachable=True,
        accumulate_grad=not edges,
    )
