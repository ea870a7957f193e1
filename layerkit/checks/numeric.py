"""The numeric side of a check: derivatives of forward, with steps that suit each input."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..blob import Array
from .harness import Harness
from .inputs import looks_like_labels
from .ladder import Ladder, Slopes
from .noise import EPS32, Noise, measure_noise
from .ports import Ports


class Numeric:
    """Differences of a harness's forward around its inputs."""

    def __init__(self, harness: Harness) -> None:
        self.harness, self.x, self.y = harness, harness.x, harness.y
        self.eps = float(np.finfo(harness.dtype).eps)
        self.errors: list[Exception] = []  # the latest that a moved input caused
        ports = harness.inputs
        self.typical = ports.per_element(_typical(self.x[port.span]) for port in ports)
        size = np.where(np.isfinite(self.x), np.abs(self.x), 0)
        self.scale = np.where(size > 0, np.maximum(size, self.typical * 2**-50), self.typical)

    @cached_property
    def noise(self) -> Noise:
        return self.noise_of(lambda t, x: self.forward(x), self.y, self.harness.outputs)

    def noise_of(
        self, function: Callable[[float, Array], Array], origin: Array, ports: Ports
    ) -> Noise:
        # Zeros move up, since a layer's domain often ends there.
        direction = self.scale * np.where(self.x == 0, 1, signed(self.rng(0), len(self.x)) / 2)
        return measure_noise(
            lambda t: function(t, self.x + t * direction), origin, ports, self.eps, len(self.x)
        )

    @cached_property
    def step(self) -> float:
        """A first step, relative to the input, that balances rounding against truncation."""
        return 2**-9 if (self.noise.eps == EPS32).any() else 2**-17

    @cached_property
    def reach(self) -> Array:
        """How far each input may move. Labels must not become indices out of range."""
        ports = self.harness.inputs
        labels = ports.per_element(looks_like_labels(self.x[port.span]) for port in ports)
        return np.where(labels, 0.5, np.maximum(np.maximum(self.scale, self.typical), 1))

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.harness.seed, 2, purpose])

    def forward(self, x: Array) -> Array:
        """The tops, or NaN. A step that makes the layer raise is unusable, and no more."""
        try:
            return self.harness.forward(x)
        except Exception as error:
            self.errors[:] = [error]
            return np.full(len(self.y), np.nan)

    def moved(self, columns: Array, steps: Array) -> tuple[Array, Array]:
        """The steps as they were really stored, and the tops with each input moved alone."""
        values = self.harness.rounded(self.x[columns] + steps)
        tops = self.harness.forward_each(columns, values, self.errors)
        # A mask of NaN or infinity stays what it is under any step, so its slope is zero.
        return np.where(np.isfinite(values), values - self.x[columns], steps)[:, None], tops

    def columns(self, columns: Array, wanted: Array, noise: Noise | None = None) -> Slopes:
        """Columns of the Jacobian, as rows."""
        scale = self.scale[columns]
        return Ladder(
            sample=lambda lines, steps: self.moved(columns[lines], steps),
            origin=self.y,
            noise=noise or self.noise,
            start=np.minimum(scale * self.step, self.reach[columns] / 64),
            smallest=scale * self.eps * 4,
            largest=self.reach[columns],
            wanted=wanted.reshape(-1, 1),
        ).measure()

    def along(
        self,
        direction: Array,
        wanted: float = np.inf,
        step: float | None = None,
        around: Array | None = None,
        rungs_down: int = 20,
        patience: float = 0,
        rows: Array | slice = slice(None),
    ) -> Slopes:
        """The slopes of `rows` along `direction`, whose elements have about the inputs' sizes."""
        x = self.x if around is None else around
        largest = 1 / max(float(np.max(np.abs(direction) / self.reach)), 2**-40)
        start = min(step or self.step, largest / 16)
        return Ladder(
            sample=lambda _, h: (h[:, None], self.forward(x + h * direction)[None, rows]),
            origin=(self.y if around is None else self.forward(around))[rows],
            noise=Noise(self.noise.level[rows], self.noise.eps[rows], []),
            start=np.array([start]),
            smallest=np.array([max(self.eps * 16, start / 4**rungs_down)]),
            largest=np.array([largest]),
            wanted=np.array([[wanted]]),
            patience=patience,
        ).measure()[0]


def signed(rng: np.random.Generator, count: int) -> Array:
    """Random numbers of either sign and sizes from 1 to 2, so that none hides its element."""
    values = rng.uniform(-1, 1, count)
    return np.asarray(values + np.copysign(1, values))


def _typical(values: Array) -> float:
    sizes = np.abs(values[(values != 0) & np.isfinite(values)])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if len(sizes) else 1.0
