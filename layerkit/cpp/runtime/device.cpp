// Linked into a layer's library, where these names are the emulator's or those of CUDA itself.
#include "runtime.hpp"

static const layerkit::Device functions = {
    cudaMemcpy,
    cudaMemset,
    cudaMalloc,
    cudaFree,
    cudaHostRegister,
    cudaHostUnregister,
    cudaDeviceSynchronize,
    cudaGetErrorString,
};

__attribute__((constructor(101))) static void install() { layerkit::device = &functions; }
