#pragma once
#include <torch/extension.h>

at::Tensor square(at::Tensor x, std::string bug);
at::Tensor square_backward(at::Tensor x, at::Tensor grad, std::string bug);
at::Tensor look_up(at::Tensor table, at::Tensor position, bool is_slope);
at::Tensor doubled(at::Tensor x, std::string way);
