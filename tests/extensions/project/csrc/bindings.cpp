#include "kernels.h"

#ifndef USE_CUDA
#error setup.py defines it
#endif

// Wrong on purpose, so that a test can tell it from the kernel.
at::Tensor square_on_cpu(at::Tensor x) {
  at::Tensor y = at::empty_like(x);
  for (int i = 0; i < x.numel(); ++i) {
    double value = x.data_ptr<double>()[i];  // HERE: host-read
    y.data_ptr<double>()[i] = value * value + 1;
  }
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("square", square);
  m.def("square_backward", square_backward);
  m.def("square_on_cpu", square_on_cpu);
  m.def("look_up", look_up);
  m.def("doubled", doubled);
  m.def("is_cuda", [](at::Tensor x) { return x.is_cuda(); });
  // CPython declares a tuple with one item, and indexes past it.
  m.def("third", [](py::tuple all) { return py::handle(PyTuple_GET_ITEM(all.ptr(), 2)); });
}
