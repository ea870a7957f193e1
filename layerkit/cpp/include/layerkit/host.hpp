// What the runtime offers to the stand-in's headers.
#pragma once
#include <random>

#include "layer_base.hpp"

namespace layerkit {

// Makes a layer of one class in either dtype.
using Maker = LayerBase* (*)(bool is_double, const google::protobuf::Message& param);
int add_maker(Maker maker);  // gives its number
void* zeroed(size_t size);   // for `delete`
void keep_malloc_alignment();

// In zeroed memory, since a destructor may free what only LayerSetUp would have set.
template <template <class> class Kind, class Param>
LayerBase* make(bool is_double, const google::protobuf::Message& fields) {
  auto& param = static_cast<const Param&>(fields);
  if (is_double) return new (zeroed(sizeof(Kind<double>))) Kind<double>(param);
  return new (zeroed(sizeof(Kind<float>))) Kind<float>(param);
}

// The registry's creators, with their type erased so that no layer has to compile a map of them.
using AnyCreator = void (*)();
void add_creator(const char* type, size_t dtype_size, AnyCreator creator);
AnyCreator find_creator(const google::protobuf::Message& param, size_t dtype_size);

bool on_gpu();
void set_on_gpu(bool value);
bool& is_testing();   // the phase, which until February 2015 was global
struct NoGpuPass {};  // thrown in place of a Forward_gpu or Backward_gpu that nothing defines

std::mt19937& generator();
void seed(unsigned value);

}  // namespace layerkit

#define LAYERKIT_EXPORT(Kind) \
  static int layerkit_maker = ::layerkit::add_maker(::layerkit::make<Kind, ::caffe::LayerParameter>)
