#include <torch/extension.h>

torch::Tensor gate_forward(torch::Tensor x, torch::Tensor gate, double sharpness);
torch::Tensor gate_backward(torch::Tensor x, torch::Tensor gate, double sharpness,
                            torch::Tensor grad);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("forward", &gate_forward);
  m.def("gate_backward", &gate_backward);
}
