// Caffe's fillers, for a layer that comes without a Caffe tree.
#pragma once
#include "caffe/blob.hpp"
#include "caffe/util/math_functions.hpp"

namespace caffe {

template <typename Dtype>
class Filler {
 public:
  explicit Filler(const FillerParameter& param) : filler_param_(param) {}
  virtual ~Filler() {}
  virtual void Fill(Blob<Dtype>* blob) = 0;

 protected:
  // The count that Xavier and MSRA divide their variance by.
  Dtype fan(const Blob<Dtype>& blob) const {
    Dtype in = blob.count(1), out = blob.count() / (blob.num_axes() > 1 ? blob.shape(1) : 1);
    if (filler_param_.variance_norm() == FillerParameter::AVERAGE) return (in + out) / 2;
    return filler_param_.variance_norm() == FillerParameter::FAN_OUT ? out : in;
  }

  FillerParameter filler_param_;
};

// The body that follows fills the `n` `values` of `blob`.
#define LAYERKIT_FILLER(Name)                                                    \
  template <typename Dtype>                                                      \
  struct Name : Filler<Dtype> {                                                  \
    using Filler<Dtype>::Filler;                                                 \
    void Fill(Blob<Dtype>* blob) override {                                      \
      fill(this->filler_param_, *blob, blob->count(), blob->mutable_cpu_data()); \
    }                                                                            \
    void fill(const FillerParameter&, Blob<Dtype>&, int, Dtype*);                \
  };                                                                             \
  template <typename Dtype>                                                      \
  void Name<Dtype>::fill([[maybe_unused]] const FillerParameter& param,          \
                         [[maybe_unused]] Blob<Dtype>& blob, int n, Dtype* values)

LAYERKIT_FILLER(ConstantFiller) { caffe_set<Dtype>(n, param.value(), values); }

LAYERKIT_FILLER(UniformFiller) { caffe_rng_uniform<Dtype>(n, param.min(), param.max(), values); }

LAYERKIT_FILLER(GaussianFiller) {
  caffe_rng_gaussian<Dtype>(n, param.mean(), param.std(), values);
  if (param.sparse() < 0) return;
  vector<int> kept(n);
  caffe_rng_bernoulli(n, Dtype(param.sparse()) / blob.shape(0), kept.data());
  for (int i = 0; i < n; ++i) values[i] *= kept[i];
}

LAYERKIT_FILLER(PositiveUnitballFiller) {
  caffe_rng_uniform<Dtype>(n, 0, 1, values);
  for (int start = 0, size = blob.count(1); start < n; start += size)
    caffe_scal(size, 1 / caffe_cpu_asum(size, values + start), values + start);
}

LAYERKIT_FILLER(XavierFiller) {
  Dtype limit = std::sqrt(3 / this->fan(blob));
  caffe_rng_uniform(n, -limit, limit, values);
}

LAYERKIT_FILLER(MSRAFiller) {
  caffe_rng_gaussian<Dtype>(n, 0, std::sqrt(2 / this->fan(blob)), values);
}

LAYERKIT_FILLER(BilinearFiller) {
  int size = blob.width(), factor = (size + 1) / 2;
  CHECK(blob.num_axes() == 4 && blob.height() == size) << "a bilinear filler needs square kernels";
  auto tent = [&](int place) { return 1 - std::fabs(place - (size - 1) / 2.0) / factor; };
  for (int i = 0; i < n; ++i) values[i] = tent(i % size) * tent(i / size % size);
}

template <typename Dtype>
Filler<Dtype>* GetFiller(const FillerParameter& param) {
  const string& type = param.type();
  if (type == "constant") return new ConstantFiller<Dtype>(param);
  if (type == "uniform") return new UniformFiller<Dtype>(param);
  if (type == "gaussian") return new GaussianFiller<Dtype>(param);
  if (type == "positive_unitball") return new PositiveUnitballFiller<Dtype>(param);
  if (type == "xavier") return new XavierFiller<Dtype>(param);
  if (type == "msra") return new MSRAFiller<Dtype>(param);
  if (type == "bilinear") return new BilinearFiller<Dtype>(param);
  LOG(FATAL) << "there is no filler of type '" << type << "'";
}

}  // namespace caffe
