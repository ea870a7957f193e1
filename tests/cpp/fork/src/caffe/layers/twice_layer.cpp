#include "caffe/vision_layers.hpp"

namespace caffe {

INSTANTIATE_CLASS(TwiceLayer);
REGISTER_LAYER_CLASS(Twice);

}  // namespace caffe
