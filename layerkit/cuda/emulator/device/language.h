// Lets g++ compile CUDA's device code. It is precompiled, and comes before every module.
#pragma once
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <limits>
#include <type_traits>

#define __CUDACC__ 1
#define __CUDA_ARCH__ 900
// g++ does not instrument a call's own loads and stores, as in `y[i] = twice(x[i])` for a struct.
// Once all calls are inlined, as they are on a GPU, it does.
#define __global__ __attribute__((__flatten__))
#define __device__
#define __host__
#define __constant__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((__aligned__(bytes)))
// Thread-local storage sets shared variables apart from globals. The alignment is more than a
// block's shared memory, so an overrun lands in a gap and not in the next variable.
#define __shared__ thread_local __align__(65536)

// Inlined, so that a fault inside belongs to a line of the caller.
#define LK_INLINE inline __attribute__((always_inline))

#include "../calls.h"
#include "atomics.h"
#include "bits.h"
#include "entry.h"
#include "maths.h"
#include "threads.h"
#include "vectors.h"
