#include "../support/gpu.cuh"

// One unit's gates, and the cell that they make.
template <typename Dtype>
struct Unit {
  int first;
  Dtype i, f, o, g, cont, kept, cell;

  __device__ Unit(int index, int size, const Dtype* c_prev, const Dtype* gates,
                  const Dtype* conts) {
    first = index / size * 4 * size + index % size;
    i = gates[first], f = gates[first + size], o = gates[first + 2 * size];
    g = gates[first + 3 * size];
    cont = conts[index / size];
    kept =
        cont ? cont * c_prev[index] : 0;  // a new sequence forgets even a cell that is not finite
    cell = sigmoid(f) * kept + sigmoid(i) * tanh(g);
  }
};

template <typename Dtype>
__global__ void step(int count, int size, const Dtype* c_prev, const Dtype* gates,
                     const Dtype* cont, Dtype* c, Dtype* h) {
  CUDA_KERNEL_LOOP(index, count) {
    const Unit<Dtype> u(index, size, c_prev, gates, cont);
    c[index] = u.cell;
    h[index] = sigmoid(u.o) * tanh(u.cell);
  }
}

// Either result may be null.
template <typename Dtype>
__global__ void step_gradient(int count, int size, const Dtype* c_prev, const Dtype* gates,
                              const Dtype* cont, const Dtype* dc, const Dtype* dh, Dtype* dc_prev,
                              Dtype* d_gates) {
  CUDA_KERNEL_LOOP(index, count) {
    const Unit<Dtype> u(index, size, c_prev, gates, cont);
    const Dtype d_cell = dc[index] + dh[index] * sigmoid(u.o) * tanh_slope(u.cell);
    if (dc_prev) dc_prev[index] = d_cell * u.cont * sigmoid(u.f);
    if (d_gates) {
      d_gates[u.first] = d_cell * tanh(u.g) * sigmoid_slope(u.i);
      d_gates[u.first + size] = d_cell * u.kept * sigmoid_slope(u.f);
      d_gates[u.first + 2 * size] = dh[index] * tanh(u.cell) * sigmoid_slope(u.o);
      d_gates[u.first + 3 * size] = d_cell * sigmoid(u.i) * tanh_slope(u.g);
    }
  }
}
