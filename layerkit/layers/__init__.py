"""The built-in layers. A class has Caffe's type name, and its keywords are Caffe's fields."""

from .cells import LSTM, RNN
from .chamfer import ChamferDistanceLoss
from .class_losses import HingeLoss, MultinomialLogisticLoss
from .concat import Concat, Slice
from .contrastive_loss import ContrastiveLoss
from .convolution import Convolution, Deconvolution
from .copies import Silence, Split, Tile
from .crop import Crop
from .dropout import Dropout
from .earth_mover import EarthMoverDistance
from .eltwise import Eltwise
from .euclidean_loss import EuclideanLoss
from .im2col import Im2col
from .inner_product import InnerProduct
from .lrn import LRN
from .lstm_unit import LSTMUnit
from .normalisation import MVN, BatchNorm
from .piecewise import ELU, AbsVal, Clip, ReLU, Threshold
from .pooling import SPP, Pooling
from .powers import Exp, Log, Power
from .prelu import PReLU
from .ranking import Accuracy, ArgMax
from .reduction import Reduction
from .reshape import Flatten, Reshape
from .rows import BatchReindex, Embed, Filter
from .scale import Bias, Scale
from .sigmoid_loss import SigmoidCrossEntropyLoss
from .sigmoids import BNLL, Sigmoid, Swish, TanH
from .softmax import Softmax
from .softmax_loss import InfogainLoss, SoftmaxWithLoss
from .sources import DummyData, Input, Parameter

__all__ = [
    "BNLL",
    "ELU",
    "LRN",
    "LSTM",
    "MVN",
    "RNN",
    "SPP",
    "AbsVal",
    "Accuracy",
    "ArgMax",
    "BatchNorm",
    "BatchReindex",
    "Bias",
    "ChamferDistanceLoss",
    "Clip",
    "Concat",
    "ContrastiveLoss",
    "Convolution",
    "Crop",
    "Deconvolution",
    "Dropout",
    "DummyData",
    "EarthMoverDistance",
    "Eltwise",
    "Embed",
    "EuclideanLoss",
    "Exp",
    "Filter",
    "Flatten",
    "HingeLoss",
    "Im2col",
    "InfogainLoss",
    "InnerProduct",
    "Input",
    "LSTMUnit",
    "Log",
    "MultinomialLogisticLoss",
    "PReLU",
    "Parameter",
    "Pooling",
    "Power",
    "ReLU",
    "Reduction",
    "Reshape",
    "Scale",
    "Sigmoid",
    "SigmoidCrossEntropyLoss",
    "Silence",
    "Slice",
    "Softmax",
    "SoftmaxWithLoss",
    "Split",
    "Swish",
    "TanH",
    "Threshold",
    "Tile",
]
