"""The built-in layers. A class has Caffe's type name, and its keywords are Caffe's fields."""

from .chamfer import ChamferDistanceLoss
from .earth_mover import EarthMoverDistance
from .euclidean_loss import EuclideanLoss
from .inner_product import InnerProduct
from .rectifiers import ReLU
from .softmax_loss import SoftmaxWithLoss

__all__ = [
    "ChamferDistanceLoss",
    "EarthMoverDistance",
    "EuclideanLoss",
    "InnerProduct",
    "ReLU",
    "SoftmaxWithLoss",
]
