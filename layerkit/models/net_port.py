"""Another Net as a port."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..blob import Array
from ..checks import Options, Trace, borrowed_net
from ..net import Net
from ..net.flow import input_tops
from ..net.sharing import sharers
from ..support.wording import counted, listed
from .side import Side
from .values import PortGradients, Recording, Value


class NetPort:
    """A `Port` whose values are its tops. `skip` leaves out its layers of those names too."""

    def __init__(self, net: Net, options: Options) -> None:
        self.name, self.dtype = f"Net {net.name}".strip(), next(iter(net.blobs.values())).dtype
        self._net = net
        skip = [name for name in options.skipped if name in net.layers]
        self._options = replace(options, skip=skip, device=None)

    def forward(self, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Recording:
        self._names = self._own_names(inputs)
        self._inputs = {self._names[name]: array for name, array in inputs.items()}
        self._options, trace = replace(self._options, dtype=dtype), Trace()
        with self._side() as side:
            side.rig.run(trace.note_tops)
            groups = sharers(side.rig.steps)
            self._parameters = [Value(name, blobs[0].data.copy()) for name, blobs in groups.items()]
        values = {top: Value(top[0], array) for top, array in trace.tops.items()}
        self._outputs = {Value(top[0], trace.tops[top]): top for top in side.outputs}
        return Recording(list(values.values()), list(self._outputs), self._parameters)

    def backward(self, top_diffs: Mapping[Value, Array]) -> PortGradients:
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

    def _own_names(self, names: Collection[str]) -> dict[str, str]:
        """Map the other net's input names to this one's: the same names, or else in order."""
        own = self._net.inputs
        if set(names) <= set(own):
            return {name: name for name in names}
        if len(names) != len(own):
            raise ValueError(
                f"one net has {counted(len(names), 'input')} ({listed(names)}) and the other "
                f"{len(own)}; give them the same names"
            )
        return dict(zip(names, own, strict=True))
