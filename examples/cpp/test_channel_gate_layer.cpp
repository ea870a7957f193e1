// A test as Caffe's are written. `layerkit test` runs it, and it fails on the layer's two bugs.
#include "caffe/filler.hpp"
#include "caffe/layers/channel_gate_layer.hpp"
#include "caffe/test/test_caffe_main.hpp"
#include "caffe/test/test_gradient_check_util.hpp"

namespace caffe {

template <typename TypeParam>
class ChannelGateTest : public MultiDeviceTest<TypeParam> {};

TYPED_TEST_CASE(ChannelGateTest, TestDtypesAndDevices);

TYPED_TEST(ChannelGateTest, Gradient) {
  typedef typename TypeParam::Dtype Dtype;
  Blob<Dtype> x(2, 3, 2, 2), y;
  GaussianFiller<Dtype>((FillerParameter())).Fill(&x);
  ChannelGateLayer<Dtype> layer((LayerParameter()));
  GradientChecker<Dtype>(1e-2, 1e-3).CheckGradientExhaustive(&layer, {&x}, {&y});
}

}  // namespace caffe
