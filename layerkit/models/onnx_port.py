"""An ONNX file as a port, run by onnxruntime on the CPU.

Every node's result is made an output of a copy of the graph, and the runtime's optimiser is off,
so all the values can be seen. Those inside a loop or a branch cannot.
"""

import os
from bisect import bisect_left
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..blob import Array
from ..prototxt.binary import MAX_BYTES
from ..prototxt.other_files import HEAD, refuse_other_kinds
from ..support.attempt import Refusal, attempt
from .values import Recording, Value, as_floats, own_names

_ONLY_FATAL = 4  # the runtime's log level: its errors come as exceptions too
_FUNCTIONS_OF_ONNX = ("", "ai.onnx")  # the domains whose operators are known to do one thing


class OnnxPort:
    """A `Port` with no gradients. Its parameters are the values that depend on no input."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self._model = Path(path).name, _read(path)
        graph = self._model.graph
        stored = {it.name: _onnx().numpy_helper.to_array(it) for it in graph.initializer}
        self._stored = {name: _value(name, array) for name, array in stored.items()}
        self._inputs = {it.name: it.type.tensor_type for it in graph.input if it.name not in stored}
        self._nodes, self._outputs = list(graph.node), [it.name for it in graph.output]
        self._formats = {str(_dtype_of(declared)) for declared in self._inputs.values()}
        self.dtype = np.dtype(np.float64 if "float64" in self._formats else np.float32)
        self._sessions: dict[int, Any] = {}  # by the number of nodes

    def forward(self, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Recording:
        if "float16" in self._formats:
            raise ValueError(f"{self.name} takes float16; compare the model before it is narrowed")
        if dtype.itemsize > self.dtype.itemsize:
            raise ValueError(f"{self.name} takes float32, so it cannot be compared in {dtype}")
        names = own_names(inputs, self._inputs, self.name)
        if unfed := self._inputs.keys() - names.values():
            raise ValueError(f"{self.name} takes {min(unfed)!r}, which no layer of the net reads")
        feeds = {own: self._fed(own, inputs[name]) for name, own in names.items()}
        results = attempt(self._run, len(self._nodes), feeds)
        if not isinstance(results, Refusal):
            return self._recording(feeds, results)
        # A wrong shape makes a later node fail. The nodes before that one can still show why.
        counts = range(1, len(self._nodes))
        count = bisect_left(counts, True, key=lambda n: self._fails(n, feeds))
        recording = self._recording(feeds, self._run(count, feeds) if count else {})
        node = self._nodes[count]
        error = ValueError(f"onnxruntime cannot run {_title(node)} of {self.name}: {results.error}")
        recording.refusal = Refusal(error)
        return recording

    def _fed(self, name: str, array: Array) -> Array:
        """Give an input the graph's type for it, if it has the graph's shape."""
        declared = self._inputs[name]
        shape = [size.dim_value if size.dim_value > 0 else None for size in declared.shape.dim]
        pairs = zip(shape, array.shape, strict=False)
        fits = len(shape) == array.ndim and all(size in (None, ours) for size, ours in pairs)
        if declared.HasField("shape") and not fits:
            raise ValueError(
                f"{self.name} takes {name!r} in the shape {tuple(shape)}, and the net in "
                f"{array.shape}. Give the net an input of that shape, or for another order of axes "
                "wrap the graph in a function that transposes."
            )
        return np.asarray(array, _dtype_of(declared), order="C")

    def _fails(self, count: int, feeds: dict[str, Array]) -> bool:
        fails = isinstance(attempt(self._run, count, feeds), Refusal)
        self._sessions.pop(count, None)
        return fails

    def _run(self, count: int, feeds: dict[str, Array]) -> dict[str, Any]:
        """Run the first `count` nodes, and give all their results by name."""
        nodes = self._nodes[:count]
        names = [name for node in nodes for name in node.output if name]
        if count not in self._sessions:
            self._sessions[count] = _session(self._model, nodes, names)
        return dict(zip(names, self._sessions[count].run(names, feeds), strict=True))

    def _recording(self, feeds: dict[str, Array], results: dict[str, Any]) -> Recording:
        constants = {name: value for name, value in self._stored.items() if value}
        varying = {name: value for name, x in feeds.items() if (value := _value(name, x))}
        live = set(feeds)  # also has what is no array, such as a sequence
        for node in self._nodes:
            has_body = any(it.HasField("g") for it in node.attribute)  # which may read anything
            is_constant = live.isdisjoint(node.input) and not has_body
            is_seen_into = node.domain in _FUNCTIONS_OF_ONNX and not has_body
            operator = node.op_type.lower() if is_seen_into else ""
            reads = tuple(varying[name] for name in node.input if name in varying)
            if not is_constant:
                live.update(filter(None, node.output))
            for name in node.output:
                if value := _value(_title(node), results.get(name), operator, reads):
                    (constants if is_constant else varying)[name] = value
        known = constants | varying
        outputs = [Value(name, known[name].array) for name in self._outputs if name in known]
        return Recording(list(varying.values()), outputs, list(constants.values()))


def _value(
    name: str, result: Any, operator: str = "", reads: tuple[Value, ...] = ()
) -> Value | None:
    array = as_floats(result) if isinstance(result, np.ndarray) else None
    return None if array is None else Value(name, array, operator, reads)


def _title(node: Any) -> str:
    return f"{node.name or node.output[0]} ({node.op_type})"


def _dtype_of(declared: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = _onnx().helper.tensor_dtype_to_np_dtype(declared.elem_type)
    return dtype


def _session(model: Any, nodes: list[Any], outputs: list[str]) -> Any:
    """Start the runtime on a copy of the model that has only these nodes and outputs."""
    copy = type(model)()
    copy.CopyFrom(model)
    graph = copy.graph
    del graph.node[len(nodes) :], graph.output[:]
    del graph.value_info[:]  # shapes that an edit of the graph may have outdated
    for name in outputs:
        graph.output.add(name=name)
    runtime = _imported("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _ONLY_FATAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the net runs next
    return runtime.InferenceSession(copy.SerializeToString(), options, ["CPUExecutionProvider"])


def _read(path: str | os.PathLike[str]) -> Any:
    """Load a model with its external data, and put its functions' nodes in place of their calls."""
    from google.protobuf.message import DecodeError

    too_large = f"{path} is larger than the limit of 2 GiB; pass a function that runs it instead"
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise ValueError(too_large)
        refuse_other_kinds(path, file.read(HEAD))
    onnx = _onnx()
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        model = None
    if model is None or not model.graph.node:
        raise ValueError(f"{path} is cut short, damaged or no ONNX file")
    external = (it for tensor in model.graph.initializer for it in tensor.external_data)
    if model.ByteSize() + sum(int(it.value) for it in external if it.key == "length") > MAX_BYTES:
        raise ValueError(too_large)
    try:
        onnx.load_external_data_for_model(model, str(Path(path).parent))
    except onnx.checker.ValidationError as error:
        raise ValueError(f"{path} keeps its weights in a file beside it: {error}") from None
    if model.functions:
        return _imported("onnx.inliner").inline_local_functions(model)
    return model


def _onnx() -> Any:
    return _imported("onnx")


def _imported(name: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or the runtime reports to its makers
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"an ONNX file needs {error.name}: pip install 'layerkit[onnx]'"
        ) from None
