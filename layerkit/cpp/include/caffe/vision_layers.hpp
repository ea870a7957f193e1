// For each header that declared all layers of a family, until 2015.
#pragma once
#include "caffe/filler.hpp"
#include "caffe/layers/loss_layer.hpp"
#include "caffe/layers/neuron_layer.hpp"
