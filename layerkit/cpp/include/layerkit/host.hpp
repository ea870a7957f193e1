// What the runtime offers to the stand-in's headers.
#pragma once
#include <cudart/properties.h>

#include <random>

#include "layer_base.hpp"

namespace layerkit {

// Makes a layer of one class in either dtype.
using Maker = LayerBase* (*)(bool is_double, const google::protobuf::Message& param);
int add_maker(Maker maker);  // gives its number
void* zeroed(size_t size);   // for `delete`
void keep_malloc_alignment();

// What Caffe's elementwise functions on the CPU CHECK: that n > 0, and that no array is null.
void check_arrays(int n, const char* input_name, const void* input, const char* output_name,
                  const void* output);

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
std::vector<std::string> creator_types(size_t dtype_size);

[[noreturn]] void refuse_here(const char* text);  // in place of what repairs.py leaves out
[[noreturn]] void refuse_without_gpu(const std::string& deed);

bool on_gpu();
void set_on_gpu(bool value);
bool& is_testing();   // the phase, which until February 2015 was global
struct NoGpuPass {};  // thrown in place of a Forward_gpu or Backward_gpu that nothing defines

std::mt19937& generator();
void seed(unsigned value);

// A whole number below `count`, from the same draws of a 32-bit generator as Boost would use.
template <class Generator>
uint32_t draw_below(uint64_t count, Generator& generator) {
  for (uint64_t share = (uint64_t(1) << 32) / count;;)
    if (uint64_t drawn = generator() / share; drawn < count) return drawn;
}

}  // namespace layerkit

#define LAYERKIT_EXPORT(Kind) \
  static int layerkit_maker = ::layerkit::add_maker(::layerkit::make<Kind, ::caffe::LayerParameter>)
