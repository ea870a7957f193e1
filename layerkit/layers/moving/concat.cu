// Copies between a piece and its columns of the whole, one way or the other.
template <typename Dtype>
__global__ void copy_piece(int count, int piece_width, int whole_width, int first, bool into_whole,
                           Dtype* piece, Dtype* whole) {
  CUDA_KERNEL_LOOP(i, count) {
    const int at = i / piece_width * whole_width + first + i % piece_width;
    if (into_whole) {
      whole[at] = piece[i];
    } else {
      piece[i] = whole[at];
    }
  }
}
