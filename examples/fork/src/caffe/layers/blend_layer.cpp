#include "caffe/layers/blend_layer.hpp"

namespace caffe {

template <typename Dtype>
void BlendLayer<Dtype>::Reshape(Blobs bottom, Blobs top) {
  CHECK_EQ(bottom[0]->count(), bottom[1]->count());
  top[0]->ReshapeLike(*bottom[0]);
}

template <typename Dtype>
void BlendLayer<Dtype>::Forward_cpu(Blobs bottom, Blobs top) {
  const Dtype *x = bottom[0]->cpu_data(), *share = bottom[1]->cpu_data();
  for (int i = 0; i < top[0]->count(); ++i) top[0]->mutable_cpu_data()[i] = x[i] * (1 - share[i]);
}

template <typename Dtype>
void BlendLayer<Dtype>::Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
  const Dtype *x = bottom[0]->cpu_data(), *share = bottom[1]->cpu_data(), *dy = top[0]->cpu_diff();
  for (int i = 0; i < top[0]->count(); ++i) {
    if (propagate_down[0]) bottom[0]->mutable_cpu_diff()[i] = dy[i] * (1 - share[i]);
    if (propagate_down[1]) bottom[1]->mutable_cpu_diff()[i] = -dy[i] * x[i];
  }
}

#ifdef CPU_ONLY
STUB_GPU(BlendLayer);
#endif

INSTANTIATE_CLASS(BlendLayer);
REGISTER_LAYER_CLASS(Blend);

}  // namespace caffe
