"""A Function made of two formulas, with no Layer and no Blob behind it."""

import numpy as np

from layerkit.checks.flat import FlatLayout, Slot
from layerkit.checks.judge.entries import Judge
from layerkit.checks.measure.differences import Differences
from layerkit.checks.measure.gradients import Gradients
from layerkit.checks.precision import FLOAT64
from layerkit.checks.run.function import OneAtATime, OneHot


class ClosedForm:
    precision, seed, refusal = FLOAT64, 0, None

    def __init__(self, forward, x, backward=None):
        self.forward, self.backward = forward, backward
        self.x = np.array(x, float)
        self.y = self.evaluate([self.x])[0]
        self.inputs = FlatLayout([(Slot("x", "bottom", 0), 0, self.x.shape)])
        self.outputs = FlatLayout([(Slot("y", "top", 0), 0, self.y.shape)])

    def evaluate(self, points):
        if isinstance(points, OneAtATime):
            places = np.arange(len(self.x)) == points.columns[:, None]
            points = np.where(places, points.values[:, None], self.x)
        with np.errstate(all="ignore"):
            return np.array([np.ravel(self.forward(x)) for x in points], float)

    def pull_back(self, top_diffs, at=None):
        if isinstance(top_diffs, OneHot):
            top_diffs = top_diffs.weight * np.eye(len(self.y))[top_diffs.rows]
        with np.errstate(all="ignore"):
            return np.array([self.backward(v, self.x if at is None else at) for v in top_diffs])


def judge_of(forward, x, backward):
    differences = Differences(ClosedForm(forward, x, backward))
    return Judge(differences, Gradients(differences, None, None))
