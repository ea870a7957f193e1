// Doubles its bottom. Its name says what else it does.
#include "caffe/layers/neuron_layer.hpp"

namespace caffe {

template <typename Dtype>
class ProbeLayer : public NeuronLayer<Dtype> {
  typedef const vector<Blob<Dtype>*>& Blobs;

 public:
  explicit ProbeLayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}
  void LayerSetUp(Blobs bottom, Blobs top);

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) {
    caffe_cpu_scale<Dtype>(top[0]->count(), 2, bottom[0]->cpu_data(), top[0]->mutable_cpu_data());
  }
  void Forward_gpu(Blobs bottom, Blobs top);
  void Backward_cpu(Blobs, const vector<bool>&, Blobs) {}

  // g++ sets these, and nvcc's code reads them.
  cudaDeviceProp gpu_;
  cudaEvent_t event_;
  size_t size_;
};

}  // namespace caffe
