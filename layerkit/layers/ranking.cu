// Scores are (outer, classes, inner). `tallies` holds each class's hits, and then its labels.
template <typename Dtype>
__global__ void tally(int positions, int classes, int inner, int top_k, const Dtype* scores,
                      const int* labels, int* tallies) {
  CUDA_KERNEL_LOOP(i, positions) {
    if (labels[i] < 0) continue;
    const Dtype* own = scores + i / inner * classes * inner + i % inner;
    int as_high = 0;
    for (int c = 0; c < classes; ++c) as_high += own[c * inner] >= own[labels[i] * inner];
    if (as_high <= top_k) atomicAdd(tallies + labels[i], 1);
    atomicAdd(tallies + classes + labels[i], 1);
  }
}

// `by_class` may be null. The last thread also gives the share over all classes.
template <typename Dtype>
__global__ void shares(int classes, const int* tallies, Dtype* overall, Dtype* by_class) {
  CUDA_KERNEL_LOOP(c, classes) {
    if (by_class) by_class[c] = Dtype(tallies[c]) / max(tallies[classes + c], 1);
    if (c < classes - 1) continue;
    int hits = 0, seen = 0;
    for (int k = 0; k < classes; ++k) {
      hits += tallies[k];
      seen += tallies[classes + k];
    }
    *overall = Dtype(hits) / max(seen, 1);
  }
}
