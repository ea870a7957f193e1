"""The bottoms that a search starts from.

Their sizes differ, so that an axis which is taken for another shows, and so that a number in a
failed CHECK points to one axis. Six channels can be grouped by two and by three.
"""

from collections.abc import Iterable

from ..inputs.patterns import Pattern

CHANNELS = 6  # of most maps below
# One row for each common kind of layer, the likeliest first.
_TEMPLATES = (
    "2x6x5x7",  # maps of one shape
    "4x3 4:labels=3",  # scores and labels
    "2x6x5x7 2x1x5x7:labels=6",  # the same for each pixel
    "2x6x5x7 4x5:rois",
    "2x6x5x7 2x1x5x7",  # a map and a mask or a gate
    "2x6x5x7 2x2x5x7",  # a map and a flow
    "2x6x5x7 2x6",  # a map and a number for each channel, or an affine transform
    "2x6x1x1 2x6x5x7 2x6x5x7",
    "2x6x5x7 2x6x1x1",
    "2x6x5x7 2x6x3x4",  # a map and a smaller one
    "2x12x6x6",  # for a layer that needs square maps, or sizes that divide
    "4x3",
    "4x3 4x1:labels=3",
    "4x3 3",  # rows and a bias
    "4x3 4",  # rows and a weight for each
    "4x3 4:labels=3 3x3",  # scores, labels and a cost for each pair of classes
    "4x3 3x5",  # the factors of a matrix product
    "2x4x3 2x5x3",  # clouds of points
    "4x2x3 4x2:labels=2",  # sequences, and where they go on
    "2x4x3",
    "5",
)


def templates(count: int, tested: Iterable[tuple[Pattern, ...]] = ()) -> list[tuple[Pattern, ...]]:
    """List the starts with `count` bottoms. Those of the layer's own tests, `tested`, come last.

    A row that is too long is cut. One that is too short gets more of its first bottom, before
    its last and then after it.
    """
    found = []
    for row in _TEMPLATES:
        patterns = tuple(Pattern.parse(text, "a template") for text in row.split())
        more = patterns[:1] * (count - len(patterns))
        found += [(*more, *patterns)[:count], (*patterns, *more)[:count]]
    found += [each for each in tested if len(each) == count]
    return list(dict.fromkeys(found))
