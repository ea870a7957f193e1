// Caffe's global state and macros.
#pragma once
#include "caffe/util/device_alternate.hpp"
#include "third_party/hdf5.h"  // which net.cpp needs even without USE_HDF5

#define STRINGIFY(text) #text
#define AS_STRING(text) STRINGIFY(text)
#define NOT_IMPLEMENTED LOG(FATAL) << "Not implemented"

#define DISABLE_COPY_AND_ASSIGN(Class) \
 private:                              \
  Class(const Class&) = delete;        \
  Class& operator=(const Class&) = delete

#define INSTANTIATE_CLASS(Class) \
  template class Class<float>;   \
  template class Class<double>

#define LAYERKIT_BLOBS(Dtype) const ::std::vector<::caffe::Blob<Dtype>*>&
#define LAYERKIT_FORWARD(Class, Dtype) \
  template void Class<Dtype>::Forward_gpu(LAYERKIT_BLOBS(Dtype), LAYERKIT_BLOBS(Dtype))
#define LAYERKIT_BACKWARD(Class, Dtype)                                                       \
  template void Class<Dtype>::Backward_gpu(LAYERKIT_BLOBS(Dtype), const ::std::vector<bool>&, \
                                           LAYERKIT_BLOBS(Dtype))
#define INSTANTIATE_LAYER_GPU_FORWARD(Class) \
  LAYERKIT_FORWARD(Class, float);            \
  LAYERKIT_FORWARD(Class, double);
#define INSTANTIATE_LAYER_GPU_BACKWARD(Class) \
  LAYERKIT_BACKWARD(Class, float);            \
  LAYERKIT_BACKWARD(Class, double)
#define INSTANTIATE_LAYER_GPU_FUNCS(Class) \
  INSTANTIATE_LAYER_GPU_FORWARD(Class)     \
  INSTANTIATE_LAYER_GPU_BACKWARD(Class)

namespace cv {
class Mat;
#if !__has_include(<opencv2/core/core.hpp>)
class Mat {};  // enough for headers that only pass one on
#endif
}  // namespace cv

namespace caffe {

using std::fstream, std::ios, std::ostringstream, std::stringstream;
using std::isinf, std::isnan, std::iterator, std::make_pair, std::pair;
using std::map, std::set, std::shared_ptr, std::string, std::vector;

inline void GlobalInit(int*, char***) {}

class Caffe {
 public:
  enum Brew { CPU, GPU };
  enum Phase { TRAIN, TEST };

  class RNG {
   public:
    RNG() : RNG(layerkit::generator()()) {}
    explicit RNG(unsigned value) : own_(new std::mt19937(value)) {}
    explicit RNG(std::nullptr_t) {}  // the one that every pass seeds
    void* generator() { return own_ ? own_.get() : &layerkit::generator(); }

   private:
    shared_ptr<std::mt19937> own_;
  };

  static Caffe& Get() {
    static Caffe only;
    return only;
  }
  static RNG& rng_stream() {
    static RNG only(nullptr);
    return only;
  }
  static void set_random_seed(unsigned value) { layerkit::seed(value); }
  static Brew mode() { return layerkit::on_gpu() ? GPU : CPU; }
  static void set_mode(Brew mode) { layerkit::set_on_gpu(mode == GPU); }
  static Phase phase() { return layerkit::is_testing() ? TEST : TRAIN; }
  static void set_phase(Phase phase) { layerkit::is_testing() = phase == TEST; }

  // There is one device.
  static void SetDevice(int) {}
  static void DeviceQuery() {}
  static bool CheckDevice(int device) { return device == 0; }
  static int FindDevice(int first = 0) { return first == 0 ? 0 : -1; }

  static int solver_count() { return layerkit_solver_count; }
  static int solver_rank() { return layerkit_solver_rank; }
  static bool root_solver() { return layerkit_solver_rank == 0; }
  static bool multiprocess() { return layerkit_multiprocess; }
  static void set_solver_count(int count) { layerkit_solver_count = count; }
  static void set_solver_rank(int rank) { layerkit_solver_rank = rank; }
  static void set_root_solver(bool is_root) { layerkit_solver_rank = !is_root; }
  static void set_multiprocess(bool value) { layerkit_multiprocess = value; }
  static inline int layerkit_solver_count = 1;
  static inline int layerkit_solver_rank = 0;
  static inline bool layerkit_multiprocess = false;

#include "carried/common.hpp"
};

}  // namespace caffe
