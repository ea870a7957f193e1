// The rounds of earth_mover.py, with a launch for each step that needs all of the step before. A
// thread has one point, and goes through the other cloud. Its warp reads the same point at once.

// What a round keeps for each point of a and of b. In backward, the same rows hold gradients.
enum { kLeft, kReach, kOffer, kSent };
enum { kRight, kPull, kTaken, kRest };
constexpr double kTiny = 1e-9;

// Rows of one number for each point of all the clouds of a bottom.
struct Table {
  double* values;
  int points;
  __device__ double& operator()(int row, int point) const {
    return values[(size_t)row * points + point];
  }
};

template <typename Dtype>
__device__ double distance(const Dtype* a, int i, const Dtype* b, int j) {
  double total = 0;
  for (int k = 0; k < 3; ++k) {
    const double difference = double(a[3 * i + k]) - b[3 * j + k];
    total += difference * difference;
  }
  return total;
}

// `before_a` and `before_b` are the round before, or null in the first.
template <typename Dtype>
__global__ void offer(int batch, int n, int m, double level, const Dtype* a, const Dtype* b,
                      double* round_a, double* before_a, double* before_b) {
  const Table A{round_a, batch * n}, old_a{before_a, batch * n}, old_b{before_b, batch * m};
  const double mass = max(n, m);
  CUDA_KERNEL_LOOP(i, batch * n) {
    double reach = kTiny;
    for (int j = i / n * m; j < (i / n + 1) * m; ++j) {
      reach += exp(level * distance(a, i, b, j)) * (before_b ? old_b(kRest, j) : mass / m);
    }
    A(kLeft, i) = before_a ? fmax(0.0, old_a(kLeft, i) - old_a(kSent, i)) : mass / n;
    A(kReach, i) = reach;
    A(kOffer, i) = A(kLeft, i) / reach;
  }
}

template <typename Dtype>
__global__ void take(int batch, int n, int m, double level, const Dtype* a, const Dtype* b,
                     double* round_a, double* round_b, double* before_b) {
  const Table A{round_a, batch * n}, B{round_b, batch * m}, old_b{before_b, batch * m};
  CUDA_KERNEL_LOOP(j, batch * m) {
    double pull = 0;
    for (int i = j / m * n; i < (j / m + 1) * n; ++i) {
      pull += exp(level * distance(a, i, b, j)) * A(kOffer, i);
    }
    const double right = before_b ? old_b(kRest, j) : double(max(n, m)) / m;
    B(kRight, j) = right;
    B(kPull, j) = pull;
    B(kTaken, j) = fmin(right / (pull * right + kTiny), 1.0) * right;
    B(kRest, j) = fmax(0.0, right - pull * right);
  }
}

template <typename Dtype>
__global__ void send(int batch, int n, int m, double level, const Dtype* a, const Dtype* b,
                     double* round_a, double* round_b, Dtype* costs) {
  const Table A{round_a, batch * n}, B{round_b, batch * m};
  CUDA_KERNEL_LOOP(i, batch * n) {
    double sent = 0, cost = 0;
    for (int j = i / n * m; j < (i / n + 1) * m; ++j) {
      const double d = distance(a, i, b, j), moved = A(kOffer, i) * exp(level * d) * B(kTaken, j);
      sent += moved;
      cost += moved * d;
    }
    A(kSent, i) = sent;
    costs[i] += cost;
  }
}

// One round in reverse. dA and dB hold the cost's gradients by the round's values.
struct Reverse {
  Table A, B, dA, dB;
  double level;

  // The gradient by the squared distance d between points i and j.
  __device__ double by_distance(int i, int j, double d, bool fixed) const {
    const double d_moved = d + dA(kSent, i);
    const double d_kernel =
        A(kOffer, i) * (d_moved * B(kTaken, j) + dB(kPull, j)) + dA(kReach, i) * B(kRight, j);
    return exp(level * d) * (A(kOffer, i) * B(kTaken, j) + (fixed ? 0 : level * d_kernel));
  }
};

// Steps 0 and 2 have a thread for each point of b, and step 1 for each of a.
template <typename Dtype>
__global__ void reverse(int step, int batch, int n, int m, double level, const Dtype* a,
                        const Dtype* b, double* round_a, double* round_b, double* gradients_a,
                        double* gradients_b, bool fixed, const Dtype* top_diff, Dtype* diff) {
  const Table A{round_a, batch * n}, dA{gradients_a, batch * n};
  const Table B{round_b, batch * m}, dB{gradients_b, batch * m};
  const Reverse round{A, B, dA, dB, level};
  const int own_size = step == 1 ? n : m, other_size = step == 1 ? m : n;
  CUDA_KERNEL_LOOP(own, batch * own_size) {
    const int first = own / own_size * other_size, last = first + other_size;
    if (step == 0) {
      double d_taken = 0;
      for (int i = first; i < last; ++i) {
        const double d = distance(a, i, b, own),
                     d_left = A(kLeft, i) > A(kSent, i) ? dA(kLeft, i) : 0;
        d_taken += (d - d_left) * A(kOffer, i) * exp(level * d);
      }
      const double right = B(kRight, own), pull = B(kPull, own),
                   share = right / (pull * right + kTiny);
      const double d_rest = right > pull * right ? dB(kRight, own) : 0;
      const double d_asked = -d_rest - (share < 1 ? d_taken * share * share : 0);
      dB(kRight, own) = d_rest + d_taken * (share < 1 ? 2 * share : 1) + d_asked * pull;
      dB(kPull, own) = d_asked * right;
      continue;
    }
    if (step == 1) {
      const double d_left = A(kLeft, own) > A(kSent, own) ? dA(kLeft, own) : 0;
      double d_offer = 0;
      for (int j = first; j < last; ++j) {
        const double d = distance(a, own, b, j);
        d_offer += exp(level * d) * ((d - d_left) * B(kTaken, j) + dB(kPull, j));
      }
      dA(kSent, own) = -d_left;
      dA(kReach, own) = -d_offer * A(kOffer, own) / A(kReach, own);
      dA(kLeft, own) = d_left + d_offer / A(kReach, own);
    }
    double push[3] = {};
    for (int other = first; other < last; ++other) {
      const int i = step == 1 ? own : other, j = step == 1 ? other : own;
      const double d = distance(a, i, b, j), slope = 2 * round.by_distance(i, j, d, fixed);
      for (int k = 0; k < 3; ++k) push[k] += slope * (double(a[3 * i + k]) - b[3 * j + k]);
      if (step == 2) dB(kRight, j) += dA(kReach, i) * exp(level * d);
    }
    const double weight = top_diff[own / own_size] * (step == 1 ? 1 : -1);
    for (int k = 0; k < 3 && diff; ++k) diff[3 * own + k] += weight * push[k];
  }
}
