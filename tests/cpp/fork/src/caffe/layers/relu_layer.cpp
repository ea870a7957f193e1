#include "caffe/vision_layers.hpp"

namespace caffe {

template <typename Dtype>
void ReLULayer<Dtype>::Forward_cpu(BLOBS bottom, BLOBS top) {
  const Dtype ceiling = this->layer_param_.relu_param().ceiling();
  for (int i = 0; i < top[0]->count(); ++i)
    top[0]->mutable_cpu_data()[i] = std::min(std::max(bottom[0]->cpu_data()[i], Dtype(0)), ceiling);
}

template <typename Dtype>
void ReLULayer<Dtype>::Backward_cpu(BLOBS top, const vector<bool>& propagate_down, BLOBS bottom) {
  for (int i = 0; propagate_down[0] && i < top[0]->count(); ++i)
    bottom[0]->mutable_cpu_diff()[i] =
        top[0]->cpu_diff()[i] * (top[0]->cpu_data()[i] == bottom[0]->cpu_data()[i]);
}

INSTANTIATE_CLASS(ReLULayer);

}  // namespace caffe
