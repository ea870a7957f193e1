"""The "cuda-emulated" device: CUDA source run on the CPU, with every access checked."""
