"""The few facts of Caffe's schema that the layers' own options do not tell."""

import re

LAYER_FIELDS = (
    *("name", "type", "bottom", "top", "phase", "include", "exclude"),
    *("loss_weight", "propagate_down", "param", "blobs"),
)
V1_PARAM_FIELDS = ("blobs_lr", "weight_decay", "blob_share_mode")
LOSS_FIELDS = ("ignore_label", "normalization", "normalize")
DATA_TYPES = ("Data", "HDF5Data", "ImageData", "MemoryData", "WindowData")
SINK_TYPE = "HDF5Output"
IMAGE_AXES = ("num", "channels", "height", "width")

# Caffe lets any layer have any of its blocks, and reads only those of the layer's type.
BLOCKS = tuple(
    f"{stem}_param"
    for stem in """accuracy argmax batch_norm bias clip concat contrastive_loss convolution crop
    data dropout dummy_data eltwise elu embed exp flatten hdf5_data hdf5_output hinge_loss
    image_data infogain_loss inner_product input log loss lrn memory_data mvn parameter pooling
    power prelu python recurrent reduction relu reshape scale sigmoid slice softmax spp swish tanh
    threshold tile transform window_data""".split()  # noqa: SIM905
)

# A type reads the block that is named after it in snake case, except for these.
_BLOCKS = {
    "ArgMax": ("argmax_param",),
    "Deconvolution": ("convolution_param",),
    "Im2col": ("convolution_param",),
    "InfogainLoss": ("infogain_loss_param", "loss_param"),
    "LSTM": ("recurrent_param",),
    "PReLU": ("prelu_param",),
    "RNN": ("recurrent_param",),
    "ReLU": ("relu_param",),
    "SigmoidCrossEntropyLoss": ("loss_param",),
    "SoftmaxWithLoss": ("softmax_param", "loss_param"),
    "TanH": ("tanh_param",),
}


def blocks_of(type_name: str) -> tuple[str, ...]:
    snake_case = re.sub("(?<=[a-z])(?=[A-Z])", "_", type_name).lower()
    return _BLOCKS.get(type_name, (f"{snake_case}_param",))


def _numbered(names: str, first: int = 0) -> dict[int, str]:
    return dict(enumerate(names.split(), first))


PHASES = _numbered("TRAIN TEST")
SHARE_MODES = _numbered("STRICT PERMISSIVE")

# By field, or by block and field where one name has two meanings.
ENUMS = {
    "eltwise_param.operation": _numbered("PROD SUM MAX"),
    "engine": _numbered("DEFAULT CAFFE CUDNN"),
    "norm": _numbered("L1 L2", first=1),
    "norm_region": _numbered("ACROSS_CHANNELS WITHIN_CHANNEL"),
    "normalization": _numbered("FULL VALID BATCH_SIZE NONE"),
    "pool": _numbered("MAX AVE STOCHASTIC"),
    "reduction_param.operation": _numbered("SUM ASUM SUMSQ MEAN", first=1),
    "round_mode": _numbered("CEIL FLOOR"),
    "variance_norm": _numbered("FAN_IN FAN_OUT AVERAGE"),
}

V1_TYPES = _numbered(
    """ACCURACY BNLL CONCAT CONVOLUTION DATA DROPOUT EUCLIDEAN_LOSS FLATTEN HDF5_DATA HDF5_OUTPUT
    IM2COL IMAGE_DATA INFOGAIN_LOSS INNER_PRODUCT LRN MULTINOMIAL_LOGISTIC_LOSS POOLING RELU
    SIGMOID SOFTMAX SOFTMAX_LOSS SPLIT TANH WINDOW_DATA ELTWISE POWER SIGMOID_CROSS_ENTROPY_LOSS
    HINGE_LOSS MEMORY_DATA ARGMAX THRESHOLD DUMMY_DATA SLICE MVN ABSVAL SILENCE CONTRASTIVE_LOSS
    EXP DECONVOLUTION""",
    first=1,
)
