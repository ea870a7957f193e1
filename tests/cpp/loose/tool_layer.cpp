// A layer without a header, which does one of several small jobs.
#include "caffe/caffe.hpp"

namespace caffe {

template <typename Dtype>
class ToolLayer : public Layer<Dtype> {
  typedef const vector<Blob<Dtype>*>& Blobs;
  typedef ToolParameter P;

 public:
  explicit ToolLayer(const LayerParameter& param) : Layer<Dtype>(param), p_(param.tool_param()) {}
  int MinBottomBlobs() const { return 1; }
  int ExactNumTopBlobs() const { return 1; }
  bool AllowForceBackward(int bottom) const { return p_.job() != P::LOSS || bottom == 0; }

  void LayerSetUp(Blobs bottom, Blobs top) {
    if (p_.job() == P::LOSS && !this->layer_param_.loss_weight_size())
      this->layer_param_.add_loss_weight(3);
    if (p_.has_filler()) {
      this->blobs_.emplace_back(new Blob<Dtype>(bottom[0]->shape()));
      shared_ptr<Filler<Dtype> >(GetFiller<Dtype>(p_.filler()))->Fill(this->blobs_[0].get());
      this->layer_param_.add_param()->set_lr_mult(0);
    }
    if (p_.job() == P::LOSS) std::cout << "set up" << std::endl;
    top[0]->ReshapeLike(*bottom[0]);
    kept_x_ = bottom[0]->cpu_data(), kept_y_ = top[0]->mutable_cpu_data();
  }

  void Reshape(Blobs bottom, Blobs top) {
    if (p_.job() == P::VIEW) top[0]->Reshape(vector<int>(1, bottom[0]->count()));
    if (is_noise()) top[0]->ReshapeLike(*bottom[0]), noise_.ReshapeLike(*bottom[0]);
    if (p_.job() == P::LOSS) top[0]->Reshape(vector<int>());
    if (p_.job() == P::ARITHMETIC) top[0]->Reshape({12, bottom[0]->count()});
    if (p_.job() == P::PRODUCT)
      top[0]->Reshape({bottom[0]->shape(p_.transpose_a()), bottom[1]->shape(!p_.transpose_b())});
  }

 protected:
  void Forward_cpu(Blobs bottom, Blobs top) {
    const int n = bottom[0]->count();
    if (p_.job() == P::VIEW) return top[0]->ShareData(*bottom[0]);
    if (p_.job() == P::KEPT_POINTER) return caffe_cpu_scale(n, Dtype(2), kept_x_, kept_y_);
    if (p_.job() == P::ECHO) return echo(top[0]);
    const Dtype *a = bottom[0]->cpu_data(), *b = bottom.back()->cpu_data();
    Dtype* y = top[0]->mutable_cpu_data();
    if (p_.job() == P::LOSS) *y = caffe_cpu_dot(n, a, b);
    if (is_noise()) {
      caffe_rng_gaussian(n, Dtype(0), Dtype(1), noise_.mutable_cpu_data());
      noise_.mutable_cpu_data()[0] = rand() % 1000;
      caffe_mul(n, a, noise_.cpu_data(), y);
    }
    if (p_.job() == P::PRODUCT)
      caffe_cpu_gemm<Dtype>(how(p_.transpose_a()), how(p_.transpose_b()), top[0]->shape(0),
                            top[0]->shape(1), bottom[0]->shape(!p_.transpose_a()), 2, a, b, 0, y);
  }

  // Each function of the GPU runs its like of the CPU, so this tries both.
  void Forward_gpu(Blobs bottom, Blobs top) {
    const int n = bottom[0]->count();
    const Dtype *a = bottom[0]->gpu_data(), *b = bottom[1]->gpu_data();
    Dtype *y = top[0]->mutable_gpu_data(), sum;
    for (int row = 0; row < 12; ++row) caffe_copy(n, b, y + row * n);
    caffe_gpu_sub(n, a, b, y);
    caffe_gpu_div(n, a, b, y += n);
    caffe_gpu_axpy<Dtype>(n, 2, a, y += n);
    caffe_gpu_axpby<Dtype>(n, 2, a, 3, y += n);
    caffe_gpu_powx<Dtype>(n, b, 1.5, y += n);
    caffe_gpu_exp(n, a, y += n);
    caffe_gpu_log(n, b, y += n);
    caffe_gpu_sign(n, a, y += n);
    caffe_gpu_asum(n, a, &sum);
    caffe_gpu_add_scalar(n, sum, y += n);
    caffe_gpu_gemv<Dtype>(CblasTrans, 1, n, 1, a, b, 1, y += n);
    caffe_gpu_gemm<Dtype>(CblasNoTrans, CblasTrans, n, 1, 1, 1, a, b, 0, y += n);
    caffe_gpu_dot(n, a, b, &sum);
    caffe_gpu_set(n, sum, y += n);
  }

  void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (p_.job() == P::VIEW) return bottom[0]->ShareDiff(*top[0]);
    if (!propagate_down[0]) return;
    const int n = bottom[0]->count();
    const Dtype* dy = top[0]->cpu_diff();
    Dtype* dx = bottom[0]->mutable_cpu_diff();
    if (p_.job() == P::NOISE_WITH_GPU) noise_.gpu_data();
    if (is_noise()) caffe_mul(n, dy, noise_.cpu_data(), dx);
    if (p_.job() == P::LOSS) caffe_cpu_scale(n, *dy, bottom[1]->cpu_data(), dx);
  }

  void echo(Blob<Dtype>* top) {
    vector<double> values = {double(p_.count()), p_.limit(), double(p_.has_count()),
                             double(p_.lone().text().size()), double(this->phase_ == TEST && Caffe::phase() == Caffe::TEST)};
    for (const P::Inner& inner : p_.inner())
      values.insert(values.end(), inner.numbers().begin(), inner.numbers().end());
    top->Reshape(vector<int>(1, values.size()));
    std::copy(values.begin(), values.end(), top->mutable_cpu_data());
    LOG(INFO) << "never shown";
    LOG(WARNING) << "shown once";
  }

  bool is_noise() { return p_.job() == P::NOISE || p_.job() == P::NOISE_WITH_GPU; }
  static CBLAS_TRANSPOSE how(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }

  const P p_;
  const Dtype* kept_x_;
  Dtype* kept_y_;
  Blob<Dtype> noise_;
};

REGISTER_LAYER_CLASS(Tool);

}  // namespace caffe
