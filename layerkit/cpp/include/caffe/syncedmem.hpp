// SyncedMemory itself is in the prelude.
#pragma once
#include "caffe/common.hpp"
