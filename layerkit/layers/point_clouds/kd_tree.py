"""Exact nearest neighbours in three dimensions, from a k-d tree for each cloud of a batch."""

from typing import Any

import numpy as np

from ...blob import Array
from ..support.loops import compiled, threaded

_LEAF = 16  # points, at most
_WORK_PER_POINT = 200  # simple operations, roughly


class Trees:
    """Complete binary trees. Node k has children 2k and 2k + 1, which halve its points."""

    def __init__(self, clouds: Array) -> None:
        batch, count, _ = clouds.shape
        # NaN has no order, so such clouds are one leaf, and are searched in full.
        splits = count > _LEAF and bool(np.isfinite(clouds).all())
        self._leaves = 1 << ((count - 1) // _LEAF).bit_length() if splits else 1
        self._points = clouds.copy()
        self._order = np.empty((batch, count), np.int32)
        self._boxes = np.empty((batch, 2 * self._leaves, 6), clouds.dtype)
        self._work = _WORK_PER_POINT * batch * count
        _build(self._points, self._order, self._boxes, work=self._work)

    def nearest(self, queries: "Trees") -> tuple[float, Array]:
        """The mean squared distance to these clouds, and each query's first nearest point."""
        index = np.empty(queries._order.shape, np.int32)
        distance = np.empty(index.size)
        whole = self._points, self._order, self._boxes, queries._order, index
        # Queries go in their own tree's order, so that one search is much like the last.
        flat = queries._points.reshape(-1, 3)
        _search(flat, np.arange(index.size), distance, whole, work=queries._work)
        return float(distance.sum()) / index.size, index


@compiled
def _range(node: int, first_of_level: int, count: int) -> tuple[int, int]:
    place = node - first_of_level
    return place * count // first_of_level, (place + 1) * count // first_of_level


@threaded
def _build(clouds: Array, orders: Array, boxes: Array) -> None:
    leaves = boxes.shape[1] // 2
    for n in range(len(clouds)):
        points, order = clouds[n], orders[n]
        order[:] = np.arange(len(order))
        first_of_level = 1
        for node in range(1, 2 * leaves):
            first_of_level *= 1 + (node == 2 * first_of_level)
            start, stop = _range(node, first_of_level, len(points))
            box, widest = boxes[n, node], 0
            for axis in range(3):
                low = high = points[start, axis]
                for i in range(start, stop):
                    low, high = min(low, points[i, axis]), max(high, points[i, axis])
                box[axis], box[3 + axis] = low, high
                widest = axis if high - low > box[3 + widest] - box[widest] else widest
            if node < leaves:
                middle = _range(2 * node, 2 * first_of_level, len(points))[1]
                _partition(points, order, widest, start, stop - 1, middle)


@compiled
def _partition(points: Array, order: Array, axis: int, low: int, high: int, middle: int) -> None:
    """Quickselect: move the points that are below the one at `middle` in front of it."""
    while low < high:
        pivot, i, j = points[middle, axis], low, high
        while i <= j:
            while points[i, axis] < pivot:
                i += 1
            while points[j, axis] > pivot:
                j -= 1
            if i <= j:
                for k in range(3):
                    points[i, k], points[j, k] = points[j, k], points[i, k]
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        low, high = (i if j < middle else low), (j if middle < i else high)


@compiled
def _to_box(boxes: Array, n: int, node: int, x: Any, y: Any, z: Any) -> Any:
    """Rounded as a point's distance is, so it never exceeds that of a point inside."""
    u = x - min(max(x, boxes[n, node, 0]), boxes[n, node, 3])
    v = y - min(max(y, boxes[n, node, 1]), boxes[n, node, 4])
    w = z - min(max(z, boxes[n, node, 2]), boxes[n, node, 5])
    return u * u + v * v + w * w


@compiled
def _to_point(points: Array, n: int, i: int, x: Any, y: Any, z: Any) -> Any:
    u, v, w = x - points[n, i, 0], y - points[n, i, 1], z - points[n, i, 2]
    return u * u + v * v + w * w


@threaded
def _search(queries: Array, numbers: Array, distance: Array, whole: tuple[Array, ...]) -> None:
    points, orders, boxes, query_orders, index = whole
    leaves = boxes.shape[1] // 2
    nodes, gaps = np.empty(64, np.int64), np.empty(64, points.dtype)  # a stack of what is left
    for q, number in enumerate(numbers):
        n, own = divmod(number, index.shape[1])
        x, y, z = queries[q, 0], queries[q, 1], queries[q, 2]
        best, nearest = _to_point(points, n, 0, x, y, z), orders[n, 0]
        nodes[0], gaps[0], height = 1, 0, 1
        while height and best == best:
            height -= 1
            node, gap = nodes[height], gaps[height]
            while node < leaves and gap <= best:
                left = _to_box(boxes, n, 2 * node, x, y, z)
                right = _to_box(boxes, n, 2 * node + 1, x, y, z)
                node, gap = 2 * node + (right < left), min(left, right)
                nodes[height], gaps[height] = node ^ 1, max(left, right)
                height += gaps[height] <= best
            if gap <= best:
                start, stop = _range(node, leaves, points.shape[1])
                for i in range(start, stop):
                    squared = _to_point(points, n, i, x, y, z)
                    if squared <= best and (squared < best or orders[n, i] < nearest):
                        best, nearest = squared, orders[n, i]
        distance[q], index[n, query_orders[n, own]] = best, nearest
