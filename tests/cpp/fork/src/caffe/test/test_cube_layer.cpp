#include "caffe/filler.hpp"
#include "caffe/test/test_caffe_main.hpp"
#include "caffe/test/test_gradient_check_util.hpp"
#include "caffe/vision_layers.hpp"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace caffe {

extern cudaDeviceProp CAFFE_TEST_CUDA_PROP;

template <typename TypeParam>
class CubeTest : public MultiDeviceTest<TypeParam> {
 protected:
  typedef typename TypeParam::Dtype Dtype;

  virtual void SetUp() {
    int size = 0;
    std::ifstream file("src/caffe/test/size.txt");
    size = *std::istream_iterator<int>(file);  // without <iterator>, as Boost allows
    x_.Reshape(2, size, 1, 1);
    FillerParameter param;
    param.set_min(0.5);
    RampFiller<Dtype>(param).Fill(&x_);
  }

  Blob<Dtype> x_, y_;
  vector<Blob<Dtype>*> bottom_{&x_}, top_{&y_};
};

TYPED_TEST_CASE(CubeTest, TestDtypesAndDevices);

TYPED_TEST(CubeTest, Right) {
  typedef typename TypeParam::Dtype Dtype;
  CubeLayer<Dtype> layer((LayerParameter()));
  const Dtype first = this->x_.cpu_data()[0];
  GradientChecker<Dtype> checker(1e-2, 1e-2);
  checker.CheckGradientEltwise(&layer, this->bottom_, this->top_);
  checker.CheckGradient(&layer, this->bottom_, this->top_);
  layer.Forward(this->bottom_, this->top_);
  ASSERT_EQ(this->y_.count(), 6);
  EXPECT_FLOAT_EQ(this->y_.data_at(0, 0, 0, 0), -first * first * first);
  EXPECT_GE(CAFFE_TEST_CUDA_PROP.major, 2);
}

TYPED_TEST(CubeTest, Wrong) {
  typedef typename TypeParam::Dtype Dtype;
  LayerParameter param;
  CHECK(google::protobuf::TextFormat::ParseFromString("cube_param { factor: 2 }", &param));
  CubeLayer<Dtype> layer(param);
  GradientChecker<Dtype>(1e-2, 1e-2).CheckGradientExhaustive(&layer, this->bottom_, this->top_);
}

TYPED_TEST(CubeTest, OnlyOnTheGpu) {
  typedef typename TypeParam::Dtype Dtype;
  TwiceLayer<Dtype> layer((LayerParameter()));
  GradientChecker<Dtype>(1e-2, 1e-2).CheckGradientExhaustive(&layer, this->bottom_, this->top_);
}

TEST(Plain, Crashes) { Blob<float>(1, 1, 1, 1).mutable_cpu_data()[1] = 0; }

TEST(Plain, Expects) {
  for (int i = 0; i < 12; ++i) EXPECT_NEAR(i + 1.5, 1, 0.25) << "at " << i;
  ASSERT_TRUE(false);
  printf("not reached\n");
}

TEST(Plain, DISABLED_Later) { FAIL(); }

}  // namespace caffe
