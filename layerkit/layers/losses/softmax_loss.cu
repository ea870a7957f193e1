// Blobs are (outer, classes, inner). A label of -1 is ignored.
template <typename Dtype>
__global__ void log_losses(int positions, int classes, int inner, const Dtype* prob,
                           const int* labels, Dtype smallest, Dtype* losses) {
  CUDA_KERNEL_LOOP(i, positions) {
    const Dtype p = labels[i] < 0 ? 1 : prob[(i / inner * classes + labels[i]) * inner + i % inner];
    losses[i] = -log(p < smallest ? smallest : p);
  }
}

template <typename Dtype>
__global__ void log_loss_gradient(int count, int classes, int inner, const Dtype* prob,
                                  const int* labels, const Dtype* top_diff, Dtype divisor,
                                  Dtype* diff) {
  CUDA_KERNEL_LOOP(i, count) {
    const int label = labels[i / inner / classes * inner + i % inner];
    diff[i] = label < 0 ? 0 : *top_diff / divisor * (prob[i] - (i / inner % classes == label));
  }
}
