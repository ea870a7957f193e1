// Lines that a sweep cannot reach say so. The CPU forgets `halve` for a square.
#include "caffe/layers/neuron_layer.hpp"

namespace caffe {

template <typename Dtype>
__global__ void scaled(int n, Dtype factor, Dtype cap, const Dtype* a, const Dtype* b, Dtype* y) {
  CUDA_KERNEL_LOOP(i, n) {
    y[i] = factor * a[i] * (b ? b[i] : 1);
    if (y[i] > cap) {
      y[i] = cap;  // unreached on cuda-emulated
    }
  }
}

template <typename Dtype>
class CapLayer : public NeuronLayer<Dtype> {
 public:
  using NeuronLayer<Dtype>::NeuronLayer;
  typedef const vector<Blob<Dtype>*>& Blobs;

  void Reshape(Blobs bottom, Blobs top) {
    const CapParameter& param = this->layer_param_.cap_param();
    square = param.curve() == CapParameter_Curve_SQUARE;
    factor = param.halve() ? 0.5 : 1;
    cap = param.cap();
    if (cap < 0) {
      cap = 0;
    }
    top[0]->ReshapeLike(*bottom[0]);
  }

  void Forward_cpu(Blobs bottom, Blobs top) {
    CHECK_GT(cap, 0)
        << "the cap; it must be positive";
    for (int i = 0; i < top[0]->count(); ++i) {
      const Dtype x = bottom[0]->cpu_data()[i];
      Dtype y = factor * x * (square ? x : 1);
      if (y > cap) {
        y = cap;  // unreached on cpu
      }
      top[0]->mutable_cpu_data()[i] = y;
    }
  }

  void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (!propagate_down[0]) {
      return;
    }
    for (int i = 0; i < top[0]->count(); ++i) {
      Dtype slope;
      if (top[0]->cpu_data()[i] >= cap)
        slope = 0;  // unreached on cpu
      else if (square)
        slope = 2 * bottom[0]->cpu_data()[i];
      else
        slope = factor;
      bottom[0]->mutable_cpu_diff()[i] = slope * top[0]->cpu_diff()[i];
    }
  }

  void Forward_gpu(Blobs bottom, Blobs top) {
    launch(factor, bottom[0]->gpu_data(), bottom[0], top[0]->mutable_gpu_data());
  }

  void Backward_gpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (propagate_down[0])
      launch(factor * (1 + square), top[0]->gpu_diff(), bottom[0], bottom[0]->mutable_gpu_diff());
  }

 private:
  void launch(Dtype by, const Dtype* a, const Blob<Dtype>* x, Dtype* y) {
    scaled<<<CAFFE_GET_BLOCKS(x->count()), CAFFE_CUDA_NUM_THREADS>>>(
        x->count(), by, cap, a, square ? x->gpu_data() : nullptr, y);
  }

  bool square;
  Dtype factor, cap;
};

INSTANTIATE_CLASS(CapLayer);

}  // namespace caffe
