#include "caffe/vision_layers.hpp"

namespace caffe {

template <typename Dtype>
void CubeLayer<Dtype>::LayerSetUp(BLOBS bottom, BLOBS) {
  LayerParameter param;
  param.set_type("ReLU");
  param.mutable_relu_param()->set_ceiling(100);
  relu_ = LayerRegistry<Dtype>::CreateLayer(param);
  relu_->set_phase(TEST);
  relu_->SetUp(bottom, vector<Blob<Dtype>*>(1, &positive_));
}

template <typename Dtype>
void CubeLayer<Dtype>::Forward_cpu(BLOBS bottom, BLOBS top) {
  relu_->Forward(bottom, vector<Blob<Dtype>*>(1, &positive_));
  caffe_cube(top[0]->count(), positive_.cpu_data_at(0), top[0]->mutable_cpu_data());
  top[0]->Negate();
}

template <typename Dtype>
void CubeLayer<Dtype>::Backward_cpu(BLOBS top, const vector<bool>& propagate_down, BLOBS bottom) {
  const Dtype factor = this->layer_param_.cube_param().factor() * rounds();
  const Dtype* x = positive_.cpu_data();
  for (int i = 0; i < top[0]->count(); ++i)
    positive_.mutable_cpu_diff()[i] = -factor * x[i] * x[i] * top[0]->cpu_diff()[i];
  relu_->Backward(vector<Blob<Dtype>*>(1, &positive_), propagate_down, bottom);
}

INSTANTIATE_CLASS(CubeLayer);
REGISTER_LAYER_CLASS(Cube);

}  // namespace caffe
