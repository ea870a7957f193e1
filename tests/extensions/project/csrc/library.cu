// An operator with TORCH_LIBRARY, in a module that has nothing else.
#include <Python.h>
#include <torch/all.h>
#include <torch/library.h>

extern "C" PyObject* PyInit__library() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_library", nullptr, -1};
  return PyModule_Create(&module);
}

__global__ void cube_kernel(const double* x, double* y) { y[blockIdx.x] = pow(x[blockIdx.x], 3); }

at::Tensor cube(const at::Tensor& x) {
  torch::OrderedDict<std::string, at::Tensor> tensors;  // which the precompiled headers lack
  at::Tensor in = tensors.insert("in", x.contiguous()), out = at::empty_like(in);
  cube_kernel<<<in.numel(), 1>>>(in.data_ptr<double>(), out.data_ptr<double>());
  return out;
}

TORCH_LIBRARY(squares, m) {
  m.def("cube(Tensor x) -> Tensor");
  m.def("cube_on_cpu(Tensor x) -> Tensor");
}
TORCH_LIBRARY_IMPL(squares, CUDA, m) { m.impl("cube", cube); }
TORCH_LIBRARY_IMPL(squares, CPU, m) {
  m.impl("cube_on_cpu", [](const at::Tensor& x) { return x.pow(3); });
}
