"""Any function of numpy arrays as a port. Only its outputs can be seen."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..adapters.function import name_of
from ..adapters.trees import leaves
from ..blob import Array
from ..support.wording import add_context
from .values import Recording, Value, as_floats, called_with


class FunctionPort:
    """A `Port` with no gradients. By default it runs in float32, as runtimes do."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.name, self.dtype = function, name_of(function), np.dtype(np.float32)

    def forward(self, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Recording:
        copies = {name: x.copy() for name, x in inputs.items()}  # it may work in place
        try:
            result = called_with(self._function, copies, self._function)
        except Exception as error:
            given = ", ".join(f"{name} ({x.dtype}, {x.shape})" for name, x in inputs.items())
            add_context(error, f"{self.name} was called with numpy arrays: {given}.")
            raise
        arrays = [as_floats(leaf) for _, leaf in leaves("", result)]
        outputs = [Value(f"output {i}", y) for i, y in enumerate(arrays) if y is not None]
        if not outputs:
            raise TypeError(f"{self.name} must return arrays, not {type(result).__name__}")
        return Recording([Value(name, x) for name, x in inputs.items()], outputs)
