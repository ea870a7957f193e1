"""One torch forward, and the backward of it, as training would run them.

Each input is a leaf, at which its gradient is read. The function gets a copy of that leaf, as it
would get an activation in training: it may work on it in place, and the copy can have any strides.
Only a Parameter is passed as itself. Both passes run inside one `Borrowing`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import torch

from ...blob import Array
from ...support.wording import counted, listed
from ..call import FIXED_SEED, Output, Request, VariantKind, Way
from .borrowing import Borrowing, default_generators, with_gradients
from .dual import batched_jvp, jvp
from .feed import Feed
from .graph import Graph, added
from .tensors import format_of, laid_out, real_tensors, scattered, to_array

if TYPE_CHECKING:
    from .call import TorchCall

_BACKWARDS = {
    VariantKind.UNDEFINED: Graph.undefined_backward,
    VariantKind.BATCHED: Graph.batched_backward,
    VariantKind.CREATE_GRAPH: Graph.recorded_backward,
}


class TorchTape:
    """A `Tape`. Making one runs the forward."""

    _known_graph: Graph | None = None

    def __init__(
        self, call: TorchCall, request: Request, feeds: list[Feed], arrays: list[Array], seed: int
    ) -> None:
        self._call, self._request, self._feeds = call, request, feeds
        self._arrays, self._seed, self.way = arrays, seed, request.way
        self._borrowing, self._leaves = self._borrow()
        self._borrowing.run(seed, self._forward)

    def _borrow(self) -> tuple[Borrowing, list[torch.Tensor]]:
        """Prepare the substitutions of one forward, and give them with the inputs' leaves."""
        borrowing, leaves = Borrowing(self._call.generators()), []
        for feed, array in zip(self._feeds, self._arrays, strict=True):
            if feed.owner is None:
                leaves.append(feed.tensor(array).requires_grad_(feed.wanted))
            else:
                leaves.append(feed.owner)
                borrowing.substitute(feed.owner, feed.substitute(array), feed.wanted)
        self._call.borrow_the_rest(borrowing, self._request)
        return borrowing, leaves

    def _forward(self) -> None:
        self._passed = self._arguments(self._leaves)
        count = len(self._passed)
        self._histories = [(x, x.grad_fn) for x in self._passed + self._leaves[count:]]
        self._names, results = self._apply(self._leaves, self._passed)
        # A borrowed tensor loses its history when the pass ends.
        self._results = [y.clone() if self._borrowing.holds(y) else y for y in results]
        if self._seed != FIXED_SEED:
            self._drawn = [generator.get_state() for generator in default_generators()]
        self.values = list(map(to_array, self._results))

    def _arguments(self, leaves: list[torch.Tensor]) -> list[torch.Tensor]:
        count = len(leaves) - len(self._call.parameters)
        return list(map(Feed.argument, self._feeds, leaves[:count]))

    def _apply(
        self, leaves: list[torch.Tensor], passed: list[torch.Tensor]
    ) -> tuple[list[str], list[torch.Tensor]]:
        """Give the outputs and their names. At order 2 they are a recorded backward's gradients."""
        call, wanted = self._call, self._request.wanted
        names, results = real_tensors(call.apply(passed))
        if call.order == 1:
            return names, results
        inputs = [i for i, flag in enumerate(wanted) if flag and i not in call.grad_outputs]
        gradients = torch.autograd.grad(
            [results[k] for k in call.grad_outputs.values()],
            [leaves[i] for i in inputs],
            [passed[i] for i in call.grad_outputs],
            create_graph=True,
            materialize_grads=True,
        )
        return [call.gradient_name(i) for i in inputs], real_tensors(gradients)[1]

    def push_forward(self, tangents: Mapping[int, Array]) -> list[Array]:
        return with_gradients(self._push_forward, tangents)

    def _push_forward(self, tangents: Mapping[int, Array]) -> list[Array]:
        """Run the forward again, since torch carries tangents along with the values."""
        borrowing, leaves = self._borrow()

        def forward() -> list[torch.Tensor]:
            return self._apply(leaves, self._arguments(leaves))[1]

        def work() -> list[Array]:
            run = batched_jvp if self.way.kind is VariantKind.BATCHED else jvp
            given = [self._feeds[i].tensor(np.array(u)) for i, u in tangents.items()]
            return list(map(to_array, run(forward, [leaves[i] for i in tangents], *given)))

        return borrowing.run(self._seed, work)

    def pull_back(self, grad_outputs: Mapping[int, Array], seed: int) -> list[Array | None]:
        return with_gradients(self._pull_back, grad_outputs, seed)

    def _pull_back(self, grad_outputs: Mapping[int, Array], seed: int) -> list[Array | None]:
        used = {k: array for k, array in grad_outputs.items() if self._results[k].requires_grad}
        kind = self.way.kind
        if not (used and any(self._request.wanted)):
            return [None] * len(self._leaves)
        if kind is VariantKind.ONE_OUTPUT:  # the VJP is linear: the sum of one for each output
            return _sum([self._as_usual({k: used[k]}, seed) for k in used])
        run, graph = self._borrowing.run, self._graph
        if kind is VariantKind.UNDEFINED:  # which stands for zeros, and so must add nothing
            return _sum([self._as_usual(used, seed), run(seed, self._backward, graph, used, kind)])
        if kind is VariantKind.TWICE:
            run(seed, self._backward, graph, {k: used[k].copy() for k in used}, kind)
        return run(seed, self._backward, graph, used, kind)

    def _as_usual(self, used: Mapping[int, Array], seed: int) -> list[Array | None]:
        """Pull back in the usual way, on a graph of its own if this one might be spent."""
        if self.is_reusable():
            return self._borrowing.run(seed, self._backward, self._graph, used, VariantKind.USUAL)
        again = self._call.caller(self._request._replace(way=Way()))(self._arrays, self._seed)
        return again.pull_back(used, seed)

    def _backward(
        self, graph: Graph, used: Mapping[int, Array], kind: VariantKind
    ) -> list[Array | None]:
        results, passed, converted = [], [], []
        for k, array in used.items():
            y, given = self._results[k], torch.from_numpy(array)
            v = given if y.dtype is given.dtype and y.is_cpu else given.to(y)
            if kind is VariantKind.SCATTERED_GRAD:
                v = laid_out(v, scattered(v.shape))
            if v is not given:
                converted.append((given, v))
            results.append(y)
            passed.append(v)
        gradients = _BACKWARDS.get(kind, Graph.backward)(graph, results, passed)
        # If backward wrote to a converted grad_output, the checks must see it in the array.
        for before, after in converted:
            if not torch.equal(before.to(after), after):
                before.copy_(after)
        return [None if x is None else to_array(x) for x in gradients]

    @property
    def _graph(self) -> Graph:
        if self._known_graph is None:
            self._known_graph = Graph(self._results, self._leaves)
            for leaf in self._known_graph.other_leaves:  # their `grad` must stay as it is
                self._borrowing.substitute(leaf, leaf.data, leaf.requires_grad)
        return self._known_graph

    def outputs(self) -> list[Output]:
        # As in torch: outputs with no gradient are meant so, unless all are like that.
        has_any = self._call.order == 1 and any(y.requires_grad for y in self._results)
        outputs = []
        for name, y in zip(self._names, self._results, strict=True):
            is_differentiable = y.requires_grad if has_any else y.is_floating_point()
            outputs.append(Output(name, tuple(y.shape), format_of(y), is_differentiable))
        return outputs

    def formats(self) -> set[str]:
        inputs = (feed for feed in self._feeds if feed.wanted)
        return {*map(format_of, (*inputs, *self._results)), *self._graph.formats()}

    def overwritten(self) -> Iterator[tuple[int, Array]]:
        """Give the inputs that changed without autograd's knowledge.

        A change that autograd knows of gives the tensor a new `grad_fn`, and is no fault.
        """
        for i, (x, history) in enumerate(self._histories):
            if self._feeds[i].wanted and x.grad_fn is history:
                now = self._borrowing.data_of(x)
                if not torch.equal(now, self._feeds[i].tensor(self._arrays[i])):
                    yield i, to_array(now)

    def separable(self) -> list[int]:
        """List the inputs that the graph reaches, or none behind a reentrant checkpoint.

        There, a parameter gets a gradient only if the checkpoint's inputs need one too.
        """
        graph = self._graph
        return [] if graph.is_reentrant else sorted(graph.edges)

    def is_random(self) -> bool:
        """Say whether forward left a global generator in another state than its seed gives."""
        unused = (torch.Generator(g.device).manual_seed(self._seed) for g in default_generators())
        return not all(map(torch.equal, self._drawn, (g.get_state() for g in unused)))

    def is_reusable(self) -> bool:
        return not self._graph.has_custom_function

    def ways(self) -> Iterator[Way]:
        feeds = list(enumerate(self._feeds[: len(self._passed)]))
        if strided := [i for i, feed in feeds if feed.strides]:
            yield Way(VariantKind.CONTIGUOUS, tuple(strided), keeps_outputs=False)
        # as_strided is about the layout. At order 2 the outputs are gradients, judged at order 1.
        keeps_outputs = self._call.order == 1 and not self._graph.has_node("AsStrided")
        kind = (
            VariantKind.SCATTERED
            if self._graph.has_custom_function
            else VariantKind.SCATTERED_IN_TORCH
        )
        for i, feed in feeds:
            if feed.wanted and self._arrays[i].size > 1:
                yield Way(kind, (i,), keeps_outputs)
        results = [y for y in self._results if y.requires_grad]
        of_backward = {
            VariantKind.SCATTERED_GRAD: any(y.numel() > 1 for y in results),
            VariantKind.ONE_OUTPUT: len(results) > 1,
            VariantKind.TWICE: not self.is_reusable(),  # or the check has done that already
            VariantKind.UNDEFINED: self._call.extras.undefined,
            VariantKind.BATCHED: self._call.extras.batched,
            VariantKind.CREATE_GRAPH: self._call.will_differentiate,
        }
        for kind, is_wanted in of_backward.items():
            if is_wanted:
                yield Way(kind, is_of_backward=self.is_reusable())

    def remarks(self) -> Iterator[str]:
        if names := self._call.changed_constants():
            yield f"It changes {listed(names)} in place. The check puts the values back."
        if count := len(self._graph.other_leaves):
            yield (
                f"Not checked: {counted(count, 'other tensor')} with requires_grad that the "
                "function uses. Add such a tensor, or its Module, to args."
            )


def _sum(parts: list[list[Array | None]]) -> list[Array | None]:
    """Add the gradients of several pull-backs, input by input."""
    return [reduce(added, each) for each in zip(*parts, strict=True)]
