// `window` has three numbers for each axis: the part's size, its offset, and the whole's size.
template <typename Dtype>
__global__ void copy_window(int count, int axes, const int* window, bool into_whole, Dtype* part,
                            Dtype* whole) {
  CUDA_KERNEL_LOOP(i, count) {
    int at = 0, stride = 1, rest = i;
    for (int axis = axes - 1; axis >= 0; --axis) {
      const int* sizes = window + 3 * axis;
      at += (rest % sizes[0] + sizes[1]) * stride;
      rest /= sizes[0];
      stride *= sizes[2];
    }
    if (into_whole) {
      whole[at] = part[i];
    } else {
      part[i] = whole[at];
    }
  }
}
