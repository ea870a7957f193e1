// All of the stand-in that is the same for every fork. It is precompiled, and comes first.
#pragma once
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Layers use these without including them, since Boost, glog and protobuf bring them in.
#include <algorithm>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <ctime>
#include <deque>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "blob_base.hpp"
#include "host.hpp"
#include "logging.hpp"
#include "message.hpp"
// Last, since it builds on the rest.
#include "../third_party/boost.hpp"
