// The header by which Caffe's code gets CBLAS.
#pragma once
#include "third_party/cblas.h"
