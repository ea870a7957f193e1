#ifndef CAFFE_LAYER_H_
#define CAFFE_LAYER_H_

#include "caffe/blob.hpp"

namespace caffe {

const int kRounds = 2;

template <typename Dtype>
class Layer {
 public:
  explicit Layer(const LayerParameter& param);
  inline Dtype Forward(const vector<Blob<Dtype>*>& bottom, const vector<Blob<Dtype>*>& top);
  virtual const char* type() const { return ""; }
  virtual int rounds() const { return kRounds; }
  inline void set_phase(Phase phase) { phase_ = phase; }

 protected:
  Phase phase_;
  int iteration_;
};

template <typename Dtype>
inline Dtype Layer<Dtype>::Forward(const vector<Blob<Dtype>*>&, const vector<Blob<Dtype>*>&) {
  return this_is_left_out();
}

}  // namespace caffe

#endif
