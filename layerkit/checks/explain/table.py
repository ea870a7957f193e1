"""The entries of one blob's Jacobian that an explanation rests on, and the values around them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..flat import Array, FlatBlob, FlatLayout

SHARP = 16  # an entry tells two values apart if they differ by this many times its slack
_CANCELLED = 2**-40  # of the true entry: a value below this counts as zero
_MOST_ENTRIES = 2**15  # of the wrong ones, and of the others: more would only take time


@dataclass(frozen=True)
class Scene:
    """The blob whose gradient is wrong, and all that the function read and gave."""

    blob: FlatBlob
    values: Mapping[str, Array]  # every bottom and parameter by name, labels too
    outputs: FlatLayout
    y: Array
    top: FlatBlob | None = None  # the one from which all rows come, if there is one

    @property
    def x(self) -> Array:
        return self.values[self.blob.name]


@dataclass(frozen=True)
class Table:
    """Entries that are wrong or not zero. Each array has one element for each.

    Attributes:
        rows: positions in the flat tops.
        columns: offsets in the blob.
        bound: the error bound of `true`.
        slack: how far a right value may lie from `true`: that, and backward's tolerance.
        is_sample: there are other entries, which the table lacks.
        quiet: the offsets of the inputs that were measured, and have only zeros on both sides.
    """

    scene: Scene
    rows: Array
    columns: Array
    computed: Array
    true: Array
    bound: Array
    slack: Array
    wrong: Array
    is_sample: bool
    quiet: Array

    @classmethod
    def of_grid(
        cls, scene: Scene, rows: Array, columns: Array, *grids: Array, is_sample: bool = False
    ) -> "Table":
        """Take the arrays from `computed` to `wrong` as (rows, columns). NaN is unknown."""
        computed, true, bound, slack, wrong = np.broadcast_arrays(*grids)
        # A huge entry widens the tolerance of all. One that is seen to be closer counts as that.
        slack = np.where(wrong, slack, np.minimum(slack, bound + 2 * np.abs(computed - true)))
        known = np.isfinite(computed + true + slack)
        quiet = columns[(known & (computed == 0) & ~wrong & (np.abs(true) <= bound)).all(axis=0)]
        kept = [np.flatnonzero(known & each) for each in (wrong, ~wrong & (np.abs(true) > slack))]
        for k, entries in enumerate(kept):
            if len(entries) > _MOST_ENTRIES:
                is_sample = True
                kept[k] = np.random.default_rng(0).choice(entries, _MOST_ENTRIES, replace=False)
        i, j = np.unravel_index(np.sort(np.concatenate(kept)), computed.shape)
        slack = np.maximum(slack[i, j], np.finfo(np.float32).tiny ** 2)
        computed, true, bound = (each[i, j].astype(float) for each in (computed, true, bound))
        values = computed, true, bound, slack, wrong[i, j]
        return cls(scene, rows[i], columns[j], *values, is_sample, quiet)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array) -> "Table":
        names = "rows", "columns", "computed", "true", "bound", "slack", "wrong"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def of_the_wrong_top(self) -> "Table":
        """Keep only the entries of one top, if all the wrong ones come from it."""
        for top in self.scene.outputs:
            within = (top.span.start <= self.rows) & (self.rows < top.span.stop)
            if within[self.wrong].all():
                return replace(self[within], scene=replace(self.scene, top=top))
        return self

    @cached_property
    def error(self) -> Array:
        return np.asarray(self.computed - self.true)

    @cached_property
    def is_zero(self) -> Array:
        """Marks the entries for which backward gives zero, or as good as zero."""
        return np.asarray(np.abs(self.computed) <= _CANCELLED * np.abs(self.true))

    @cached_property
    def right(self) -> Array:
        """Marks the entries that would have shown even the slightest of the errors, and do not.

        An error that fades into the noise leaves none, and so is never taken to end somewhere.
        """
        size = np.maximum(np.abs(self.true), np.abs(self.computed))
        slightest = (np.abs(self.error) / size)[self.wrong].min(initial=1)
        is_off = np.abs(self.error) > np.maximum(2 * self.bound, slightest * size / SHARP**2)
        if (is_off & ~self.wrong).any():
            return np.zeros(len(self), bool)
        return np.asarray(~self.wrong & (SHARP * self.slack < slightest * size))

    @cached_property
    def on_diagonal(self) -> Array | None:
        """Marks the entries between an input and its own output, if inputs have their own."""
        top = self.scene.top
        if top is None or not top.count == self.scene.blob.count > 1:
            return None
        return np.asarray(self.rows - top.span.start == self.columns)
