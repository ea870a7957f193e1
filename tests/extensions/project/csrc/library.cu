// An operator with TORCH_LIBRARY, in a module that has nothing else.
#include <Python.h>
#include <torch/all.h>
#include <torch/library.h>

extern "C" PyObject* PyInit__library() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_library", nullptr, -1};
  return PyModule_Create(&module);
}

__global__ void cube_kernel(const double* x, double* y) { y[blockIdx.x] = pow(x[blockIdx.x], 3); }

at::Tensor cube(const at::Tensor& x, int64_t surplus) {
  at::Tensor in = x.contiguous(), out = at::empty_like(in);
  cube_kernel<<<in.numel() + surplus, 1>>>(in.data_ptr<double>(), out.data_ptr<double>());
  return out;
}

struct Cube : torch::autograd::Function<Cube> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, at::Tensor x, int64_t more) {
    context->save_for_backward({x});
    context->saved_data["surplus"] = more;
    return cube(x, 0);
  }
  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list grads) {
    at::Tensor x = context->get_saved_variables()[0];
    return {3 * cube(x, context->saved_data["surplus"].toInt()) / x * grads[0], {}};
  }
};

TORCH_LIBRARY(squares, m) {
  m.def("cube(Tensor x, int surplus) -> Tensor");
  m.def("cube_with_backward", [](at::Tensor x, int64_t surplus) { return Cube::apply(x, surplus); });
  m.def("cube_on_cpu(Tensor x) -> Tensor");
}
TORCH_LIBRARY_IMPL(squares, CUDA, m) { m.impl("cube", cube); }
TORCH_LIBRARY_IMPL(squares, CPU, m) {
  m.impl("cube_on_cpu", [](const at::Tensor& x) { return x.pow(3); });
}
