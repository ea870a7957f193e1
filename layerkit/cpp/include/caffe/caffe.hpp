// All that a layer may want of Caffe. A fork's own would bring in the solvers.
#pragma once
#include "caffe/filler.hpp"
#include "caffe/layer.hpp"
#include "caffe/net.hpp"
#include "caffe/util/benchmark.hpp"
#include "caffe/util/io.hpp"
