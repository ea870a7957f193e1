"""A declarative test of a layer, for pytest."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pytest

from .adapters import FunctionLayer
from .checks.case import Case, Options
from .checks.check import check
from .checks.report.report import Report
from .checks.run.subject import first_forward
from .layer import Layer
from .ports.compare import compare
from .traits import traits_of

__all__ = ["LayerTest"]

_FOR_COMPARE = ("params", "tops", "skip", "seed")


class LayerTest:
    """Define `layer` and `bottom`, and inherit forward and gradient tests on each dtype and device.

    `expected(*arrays)`, if defined, gives the tops from the bottoms and then, if it takes them,
    the parameters. Without it, forward must be finite and the same on every device.
    """

    options: ClassVar[Mapping[str, Any]] = {}  # for `check`, such as tops, skip or in_place
    expected: Callable[..., Any]

    def __init_subclass__(cls) -> None:
        if "__test__" not in vars(cls):  # collect it whatever its name, unless it is a base class
            cls.__test__ = cls.layer is not LayerTest.layer and cls.bottom is not LayerTest.bottom  # type: ignore[attr-defined]

    def layer(self) -> Layer:
        """A new layer."""
        raise NotImplementedError(f"{type(self).__name__} needs layer(self)")

    def bottom(self, rng: np.random.Generator) -> Sequence[Any]:
        """Arrays or shapes, as for `check`. They are cast to the test's dtype."""
        raise NotImplementedError(f"{type(self).__name__} needs bottom(self, rng)")

    def test_forward(self, layer_dtype: Any, layer_device: str) -> None:
        __tracebackhide__ = True
        options = {name: self.options[name] for name in _FOR_COMPARE if name in self.options}
        bottom, layer = self._bottom(), self.layer()
        _require_code(layer, layer_device)
        home = "cpu" if traits_of(layer).has_code_for("cpu") else layer_device
        expected = getattr(self, "expected", None)
        case = Case.of(bottom, Options(dtype=layer_dtype, device=home, **options))
        tops, params = first_forward(layer, case, draws_parameters=expected is None)
        if expected is None:
            options["params"], expected = params, lambda *_: tops
        elif not _takes(expected, len(case.arrays) + len(params)):
            # Then it knows the values that setup gives them.
            options["params"], expected = params, _on_first(expected, len(case.arrays))
        report = compare(
            layer,
            _Expected(expected),
            bottom,
            dtype=layer_dtype,
            device=layer_device,
            raise_exception=False,
            **options,
        )
        _require_pass(report)

    def test_gradient(self, layer_dtype: Any, layer_device: str) -> None:
        __tracebackhide__ = True
        options = {**self.options, "dtype": layer_dtype, "device": layer_device}
        layer = self.layer()
        _require_code(layer, layer_device)
        if all(f"bottom[{i}]" in layer.no_gradient for i in range(len(self._bottom()))):
            if not traits_of(layer).defines("layer_setup") and not layer.blobs:
                pytest.skip(
                    f"{layer._name} has no parameter, and lists every bottom in no_gradient"
                )
        _require_pass(check(layer, self._bottom(), raise_exception=False, **options))

    def _bottom(self) -> Sequence[Any]:
        return self.bottom(np.random.default_rng(self.options.get("seed", 1701)))


class _Expected(FunctionLayer):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, function)
        self._name = "the expected output"

    def layer_setup(self, bottom: Any, top: Any) -> None:
        super().layer_setup(bottom, top)
        self.no_gradient = [f"bottom[{i}]" for i in range(len(bottom))]


def _require_code(layer: Layer, device: str) -> None:
    if (
        device == "cpu"
        and traits_of(layer).has_code_for("cuda")
        and not traits_of(layer).has_code_for(device)
    ):
        pytest.skip(f"{layer._name} has GPU code alone")


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _on_first(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    return lambda *arrays: function(*arrays[:count])


def _require_pass(report: Report) -> None:
    __tracebackhide__ = True
    if report.verdict != "pass":
        pytest.fail(str(report), pytrace=False)
    print(report)  # pytest shows it with -rP
