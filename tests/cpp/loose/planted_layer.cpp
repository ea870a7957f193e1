#include <opencv2/core/core.hpp>  // included for nothing, as in many forks

#include <thread>

#include "boost/shared_ptr.hpp"
#include "caffe/filler.hpp"
#include "caffe/layers/Planted_Layer.hpp"

namespace caffe {

volatile int zero = 0, sink;  // what the compiler cannot see through

int deeper(int depth) { return depth < zero ? 0 : sink + deeper(depth + 1); }  // RECURSES

template <typename Dtype>
void PlantedLayer<Dtype>::LayerSetUp(Blobs bottom, Blobs) {
  const PlantedParameter& param = this->layer_param_.planted_param();
  scale_ = param.scale();
  this->blobs_.resize(1);
  this->blobs_[0].reset(new Blob<Dtype>(vector<int>(1, 1)));
  boost::shared_ptr<Filler<Dtype> > filler(GetFiller<Dtype>(param.weight_filler()));
  filler->Fill(this->blobs_[0].get());
  squares_.ReshapeLike(*bottom[0]);
}

template <typename Dtype>
void PlantedLayer<Dtype>::Reshape(Blobs bottom, Blobs top) {
  NeuronLayer<Dtype>::Reshape(bottom, top);
  if (!HAS(SIZED_ONCE)) squares_.ReshapeLike(*bottom[0]);
}

template <typename Dtype>
void PlantedLayer<Dtype>::Forward_cpu(Blobs bottom, Blobs top) {
  const int n = bottom[0]->count();
  const Dtype* x = bottom[0]->cpu_data();
  Dtype* y = top[0]->mutable_cpu_data();
  caffe_sqr(n, x, squares_.mutable_cpu_data());  // SIZED_ONCE
  const Dtype factor = scale_ * this->blobs_[0]->cpu_data()[0];
  caffe_cpu_scale(n - HAS(SKIPS_LAST), factor, squares_.cpu_data(), y);

  vector<int> values(3);
  int local[3] = {zero, zero, zero};
  int* volatile heap = static_cast<int*>(malloc(12));
  if (HAS(OVERRUNS_TOP)) y[n] = 0;
  if (HAS(READS_BEFORE_START)) sink = x[-1];
  if (HAS(OVERRUNS_VECTOR)) sink = values[3 + zero];
  if (HAS(OVERRUNS_MALLOC)) heap[3] = 1;
  if (HAS(OVERRUNS_LOCAL)) sink = local[3 + zero];
  free(heap);
  if (HAS(FREES_TWICE)) free(heap);
  if (HAS(DIVIDES)) sink = n / zero;
  if (HAS(EXITS)) exit(0);
  if (HAS(RECURSES)) sink = deeper(0);
  if (HAS(REFUSES)) CHECK_LT(n, 2) << "too many";
  if (HAS(ASSERTS)) assert(n < 2);
  if (HAS(THROWS)) sink = values.at(n);
  if (HAS(CHANGES_BOTTOM)) const_cast<Dtype*>(x)[0] = 7;
  if (HAS(WRITES_DIFF_IN_FORWARD)) bottom[0]->mutable_cpu_diff()[0] = 7;
  if (HAS(FAILS_IN_THREAD)) std::thread([=] { CHECK_LT(n, 2) << "too many"; }).join();
  if (HAS(LEAKS)) for (int i = 0; i < 800; ++i) sink = (new vector<char>(1 << 20, 1))->back();
  if (HAS(ASKS_TOO_MUCH)) heap = static_cast<int*>(malloc(size_t(1) << (60 + zero)));
  if (HAS(PRINTS_AND_DIES)) {
    printf("pass %d\n", ++passes_);
    if (passes_ == 2) { LOG(WARNING) << "last words"; sink = n / zero; }
  }
  if (HAS(ENDLESS)) { fprintf(stderr, "looping\n"); while (!zero) continue; }
}

template <typename Dtype>
void PlantedLayer<Dtype>::Backward_cpu(Blobs top, const vector<bool>& propagate_down,
                                       Blobs bottom) {
  const int n = bottom[0]->count();
  const Dtype* dy = top[0]->cpu_diff();
  if (HAS(NULL_POINTER)) sink = reinterpret_cast<int*>(long(zero))[0];
  if (this->param_propagate_down_[0]) {
    Dtype* dw = this->blobs_[0]->mutable_cpu_diff();
    if (HAS(OVERWRITES_PARAM_DIFF)) *dw = 0;
    *dw += scale_ * caffe_cpu_dot(n, dy, squares_.cpu_data());
  }
  if (propagate_down[0]) {
    caffe_mul(n, dy, bottom[0]->cpu_data(), bottom[0]->mutable_cpu_diff());
    caffe_scal(n, 2 * scale_ * this->blobs_[0]->cpu_data()[0], bottom[0]->mutable_cpu_diff());
  }
}

#ifdef CPU_ONLY
STUB_GPU(AnotherLayer);  // which would not compile
#endif

INSTANTIATE_CLASS(PlantedLayer);
REGISTER_LAYER_CLASS(Planted);

}  // namespace caffe
