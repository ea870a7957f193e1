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
    Dtype in = blob.count() / blob.shape(0);
    Dtype out = blob.count() / (blob.num_axes() > 1 ? blob.shape(1) : 1);
    if (filler_param_.variance_norm() == FillerParameter::AVERAGE) return (in + out) / 2;
    return filler_param_.variance_norm() == FillerParameter::FAN_OUT ? out : in;
  }

  FillerParameter filler_param_;
};

// The body that follows fills the `n` `values` of `blob`. Only a Gaussian can be sparse.
#define LAYERKIT_FILLER(Name, is_dense)                                                      \
  template <typename Dtype>                                                                  \
  struct Name : Filler<Dtype> {                                                              \
    using Filler<Dtype>::Filler;                                                             \
    void Fill(Blob<Dtype>* blob) override {                                                  \
      CHECK(blob->count()) << "there is nothing to fill";                                    \
      fill(this->filler_param_, blob, blob->count(), blob->mutable_cpu_data());              \
      if (is_dense) CHECK_EQ(this->filler_param_.sparse(), -1) << #Name " cannot be sparse"; \
    }                                                                                        \
    void fill(const FillerParameter&, Blob<Dtype>*, int, Dtype*);                            \
  };                                                                                         \
  template <typename Dtype>                                                                  \
  void Name<Dtype>::fill([[maybe_unused]] const FillerParameter& param,                      \
                         [[maybe_unused]] Blob<Dtype>* blob, int n, Dtype* values)

LAYERKIT_FILLER(ConstantFiller, true) { std::fill_n(values, n, Dtype(param.value())); }

LAYERKIT_FILLER(UniformFiller, true) {
  caffe_rng_uniform<Dtype>(n, param.min(), param.max(), values);
}

LAYERKIT_FILLER(GaussianFiller, false) {
  caffe_rng_gaussian<Dtype>(n, param.mean(), param.std(), values);
  int sparse = param.sparse();
  CHECK_GE(sparse, -1);
  if (sparse < 0) return;
  CHECK_GE(blob->num_axes(), 1);
  vector<int> kept(n);
  caffe_rng_bernoulli(n, Dtype(sparse) / blob->shape(0), kept.data());
  for (int i = 0; i < n; ++i) values[i] *= kept[i];
}

LAYERKIT_FILLER(PositiveUnitballFiller, true) {
  caffe_rng_uniform<Dtype>(n, 0, 1, values);
  int size = n / blob->shape(0);
  for (Dtype* row = values; row < values + n; row += size) {
    Dtype sum = std::accumulate(row, row + size, Dtype(0));
    for (int i = 0; i < size; ++i) row[i] /= sum;
  }
}

LAYERKIT_FILLER(XavierFiller, true) {
  Dtype limit = std::sqrt(3 / this->fan(*blob));
  caffe_rng_uniform(n, -limit, limit, values);
}

LAYERKIT_FILLER(MSRAFiller, true) {
  caffe_rng_gaussian<Dtype>(n, 0, std::sqrt(2 / this->fan(*blob)), values);
}

LAYERKIT_FILLER(BilinearFiller, true) {
  CHECK_EQ(blob->num_axes(), 4) << "a bilinear filler needs the four axes of a kernel";
  CHECK_EQ(blob->width(), blob->height()) << "a bilinear filler needs square kernels";
  int size = blob->width(), factor = (size + 1) / 2;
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
