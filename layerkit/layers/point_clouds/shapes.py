"""The bottoms of the point cloud distances."""

from ...blob import Array
from ...layer import Blobs
from ..support.base import BuiltinLayer


def check_clouds(layer: BuiltinLayer, bottom: Blobs) -> None:
    for i, blob in enumerate(bottom):
        if blob.shape[2:] not in ((3,), (3, 1)):
            raise layer._shape_error(bottom, i, "point clouds have shape (batch, points, 3)")
        if not blob.count:
            raise layer._shape_error(bottom, i, "it needs at least one cloud of one point")
    if bottom[0].shape[0] != bottom[1].shape[0]:
        raise layer._shape_error(bottom, 1, "both need the same batch size")


def points(array: Array) -> Array:
    """A view of shape (batch, points, 3), without the trailing axis of 1 that Caffe users add."""
    return array.reshape(array.shape[:3])
