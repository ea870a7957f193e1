"""Another Net as a port."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..blob import Array
from ..checks import Options, Trace, borrowed_net
from ..net import Net
from ..net.flow import input_tops
from ..net.sharing import sharers
from ..net.wiring import Top
from .side import Side
from .values import PortGradients, Recording, Value, own_names


class NetPort:
    """A `Port` whose values are its tops. `skip` leaves out its layers of those names too."""

    def __init__(self, net: Net, options: Options) -> None:
        self.name, self.dtype = f"Net {net.name}".strip(), next(iter(net.blobs.values())).dtype
        self._net = net
        skip = [name for name in options.skipped if name in net.layers]
        self._options = replace(options, skip=skip, device=None)

    def forward(self, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Recording:
        self._names = own_names(inputs, self._net.inputs, "the other")
        self._inputs = {self._names[name]: array for name, array in inputs.items()}
        self._options, trace = replace(self._options, dtype=dtype), Trace()
        with self._side() as side:
            side.rig.run(trace.note_tops)
            groups = sharers(side.rig.steps)
            self._parameters = [Value(name, blobs[0].data.copy()) for name, blobs in groups.items()]
        values: dict[Top, Value] = {}
        for top, array in trace.tops.items():
            step = side.step_of(top)
            reads = tuple(values[source] for source in step.sources)
            values[top] = Value(step.name, array, step.spec.type.lower(), reads)
        self._outputs = {Value(top[0], trace.tops[top]): top for top in side.outputs}
        return Recording(
            list(values.values()), list(self._outputs), self._parameters, backward=self._backward
        )

    def _backward(self, top_diffs: Mapping[Value, Array]) -> PortGradients:
        with self._side() as side:
            tops = {
                self._outputs[value]: x.reshape(value.array.shape) for value, x in top_diffs.items()
            }
            side.plan(tops)
            diffs, parameters = side.gradients(tops)
        sources = input_tops(side.rig.net)
        return PortGradients(
            {
                name: diffs.get(sources[own], np.zeros_like(self._inputs[own]))
                for name, own in self._names.items()
                if own in sources
            },
            {
                value: parameters[value.name]
                for value in self._parameters
                if value.name in parameters
            },
            [Value(top[0], array) for top, array in diffs.items()],
        )

    @contextmanager
    def _side(self) -> Iterator[Side]:
        """Borrow the net for one pass."""
        with borrowed_net(self._net):
            yield Side(self._net, self._inputs, self._options)
