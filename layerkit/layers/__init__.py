"""The built-in layers. A class has Caffe's type name, and its keywords are Caffe's fields."""

from .losses.class_losses import HingeLoss, MultinomialLogisticLoss
from .losses.contrastive_loss import ContrastiveLoss
from .losses.euclidean_loss import EuclideanLoss
from .losses.sigmoid_loss import SigmoidCrossEntropyLoss
from .losses.softmax_loss import InfogainLoss, SoftmaxWithLoss
from .moving.concat import Concat, Slice
from .moving.copies import Silence, Split, Tile
from .moving.gather import BatchReindex, Embed, Filter
from .moving.reshape import Flatten, Reshape
from .neurons.dropout import Dropout
from .neurons.piecewise import ELU, AbsVal, Clip, ReLU, Threshold
from .neurons.powers import Exp, Log, Power
from .neurons.prelu import PReLU
from .neurons.sigmoids import BNLL, Sigmoid, Swish, TanH
from .normalisation.batch_norm_mvn import MVN, BatchNorm
from .normalisation.lrn import LRN
from .normalisation.softmax import Softmax
from .point_clouds.chamfer import ChamferDistanceLoss
from .point_clouds.earth_mover import EarthMoverDistance
from .products.eltwise import Eltwise
from .products.inner_product import InnerProduct
from .products.reduction import Reduction
from .products.scale import Bias, Scale
from .ranking import Accuracy, ArgMax
from .recurrent.lstm_unit import LSTMUnit
from .recurrent.rnn_lstm import LSTM, RNN
from .sources import DummyData, Input, Parameter
from .vision.convolution import Convolution, Deconvolution
from .vision.crop import Crop
from .vision.im2col import Im2col
from .vision.pooling import SPP, Pooling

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
