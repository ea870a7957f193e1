#pragma once
#include "third_party/cblas.h"
