// Caffe registers some types here, beside cuDNN and Python. This file is never compiled.
#error

REGISTER_LAYER_CREATOR(ReLU, GetReLULayer);
REGISTER_LAYER_CLASS(LabelData);
