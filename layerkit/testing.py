"""A declarative test of a layer, for pytest."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
import pytest

from .adapters import FunctionLayer
from .api.check import check
from .api.compare import compare
from .checks import Case, Options, Report, as_checked, first_forward, lacks_backward
from .layer import Layer
from .sweeps.bottoms import Bottoms
from .sweeps.making import takes
from .sweeps.plan import ascending
from .sweeps.space import Space, choices_of
from .traits import traits_of

__all__ = ["LayerTest"]

Result = TypeVar("Result")
_FOR_COMPARE = ("params", "tops", "skip", "seed", "allow")


class LayerTest:
    """Define `layer` and `bottom`, and inherit forward and gradient tests on each dtype and device.

    `layer`, `bottom` and `expected` each get those values of `pytest.mark.parametrize` that they
    have arguments for.

    expected: an optional method, which gives the tops from the bottoms' arrays and then, if it
        takes them, the parameters'. Without it, forward must be finite and the same on each device.
    options: keywords of `check`, such as tops, skip or in_place.
    sweep: keywords of `lk.sweep`: bottom, options, sizes and cases. It adds a test that sweeps the
        layer, and may stand in for the method `bottom`.
    """

    options: ClassVar[Mapping[str, Any]] = {}
    sweep: ClassVar[Mapping[str, Any]] = {}
    expected: Callable[..., Any]
    _parameters: Mapping[str, Any] = {}

    def __init_subclass__(cls) -> None:
        has_bottom = cls.bottom is not LayerTest.bottom or bool(cls.sweep)
        if "__test__" not in vars(cls):  # collect it whatever its name, unless it is a base class
            cls.__test__ = cls.layer is not LayerTest.layer and has_bottom  # type: ignore[attr-defined]
        if cls.sweep and not (isinstance(cls.sweep, Mapping) and "bottom" in cls.sweep):
            raise TypeError(f'{cls.__name__}.sweep must be a dict, as in {{"bottom": ["NxC"]}}')
        if getattr(cls, "test_sweep", None) in (None, LayerTest._test_sweep):
            cls.test_sweep = LayerTest._test_sweep if cls.sweep else None  # type: ignore[attr-defined]

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Let pytest take a parameter that only `layer`, `bottom` or `expected` asks for."""
        methods = self.layer, self.bottom, getattr(self, "expected", None)
        for mark in metafunc.definition.iter_markers("parametrize"):
            names = mark.args[0] if mark.args else mark.kwargs["argnames"]
            for name in names.replace(",", " ").split() if isinstance(names, str) else names:
                is_taken = any(takes(method, name) for method in methods if method)
                if is_taken and name not in metafunc.fixturenames:
                    metafunc.fixturenames.append(name)

    @pytest.fixture(autouse=True)
    def _note_parameters(self, request: pytest.FixtureRequest) -> None:
        names = request.node.callspec.params if hasattr(request.node, "callspec") else {}
        own = (name for name in names if name not in ("layer_dtype", "layer_device"))
        self._parameters = {name: request.getfixturevalue(name) for name in own}

    def layer(self) -> Layer:
        """A new layer."""
        raise NotImplementedError(f"{type(self).__name__} needs layer(self)")

    def bottom(self, rng: np.random.Generator) -> Sequence[Any]:
        """Arrays or shapes, as for `check`. They are cast to the test's dtype."""
        if not self.sweep:
            raise NotImplementedError(f"{type(self).__name__} needs bottom(self, rng)")
        bottoms = Bottoms(self.sweep["bottom"], None)
        space = Space(bottoms, self.sweep.get("sizes") or {}, {}, self.options.get("seed", 1701))
        return space.arrays_at(space.smallest.but(ascending(space)))

    def test_forward(self, layer_dtype: Any, layer_device: str) -> None:
        """Compare forward with `expected`, or else with forward on the CPU."""
        __tracebackhide__ = True
        options = {name: self.options[name] for name in _FOR_COMPARE if name in self.options}
        bottom, layer = self._bottom(), self._layer()
        _require_code(layer, layer_device)
        home = "cpu" if traits_of(layer).has_code_for("cpu") else layer_device
        expected = (given := getattr(self, "expected", None)) and self._bound(given)
        case = Case.of(bottom, Options(dtype=layer_dtype, device=home, **options))
        in_place = replace(case.options, in_place=self.options.get("in_place", False))
        layer = as_checked(layer, replace(case, options=in_place))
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
        """Run `check`."""
        __tracebackhide__ = True
        options = {**self.options, "dtype": layer_dtype, "device": layer_device}
        layer = self._layer()
        _require_code(layer, layer_device)
        bottom = self._bottom()
        report = check(layer, bottom, raise_exception=False, **options)
        is_declared = all(f"bottom[{i}]" in layer.no_gradient for i in range(len(bottom)))
        if is_declared and report.verdict == "inconclusive" and lacks_backward(report):
            pytest.skip(f"{layer._name} has no parameter, and lists every bottom in no_gradient")
        _require_pass(report)

    def _test_sweep(self, layer_dtype: Any, layer_device: str) -> None:
        __tracebackhide__ = True
        from .api.sweep import sweep  # and coverage.py with it, which the other tests do without

        _require_code(self._layer(), layer_device)
        keywords = {**self.options, **self.sweep, "dtype": layer_dtype, "device": layer_device}
        _require_pass(sweep(self._bound(self.layer), **keywords, raise_exception=False))

    def _layer(self) -> Layer:
        """An option that is swept has its first choice."""
        options = self.sweep.get("options") or {}
        return self._bound(self.layer)(**{k: choices_of(k, x)[0] for k, x in options.items()})

    def _bottom(self) -> Sequence[Any]:
        return self._bound(self.bottom)(np.random.default_rng(self.options.get("seed", 1701)))

    def _bound(self, method: Callable[..., Result]) -> Callable[..., Result]:
        return partial(method, **{k: x for k, x in self._parameters.items() if takes(method, k)})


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
