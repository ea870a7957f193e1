// Random numbers. Many tests pass only on their seed's, so these follow Caffe's draw for draw,
// up to the rare Gaussian that lies in the tail.
#include "runtime.hpp"

namespace layerkit {
namespace {

bool is_seeded;
unsigned latest_seed;

double bell(double x) { return std::exp(-x * x / 2); }

// Marsaglia and Tsang's ziggurat: strips of equal area under the bell, of which the first has the
// tail too.
constexpr int STRIPS = 128;
constexpr double TAIL = 3.442619855896652;  // where it starts, for the strips to end at the peak

std::vector<double> strip_widths() {
  double area = TAIL * bell(TAIL) + std::sqrt(M_PI / 2) * std::erfc(TAIL * M_SQRT1_2);
  std::vector<double> widths(STRIPS + 1);
  widths[0] = area / bell(TAIL), widths[1] = TAIL;
  for (int i = 1; i + 1 < STRIPS; ++i)
    widths[i + 1] = std::sqrt(-2 * std::log(bell(widths[i]) + area / widths[i]));
  return widths;
}

double in_the_tail() {
  for (;;) {
    double x = -std::log(1 - uniform()) / TAIL;
    if (-2 * std::log(1 - uniform()) > x * x) return TAIL + x;
  }
}

}  // namespace

void seed(unsigned value) {
  latest_seed = value, is_seeded = false;
  srand(value), srand48(value);
}

// Seeding takes longer than a small pass, and most passes draw nothing.
std::mt19937& generator() {
  static std::mt19937 only;
  if (!std::exchange(is_seeded, true)) only.seed(latest_seed);
  return only;
}

double uniform() { return std::ldexp(generator()(), -32); }

double gaussian(bool is_double) {
  static const std::vector<double> widths = strip_widths();
  for (;;) {
    // One draw gives a sign, a strip and a float's 24 bits. A double takes its first 29 of another.
    unsigned bits = generator()(), strip = bits / 2 % STRIPS;
    double sign = bits % 2 ? 1 : -1, share = std::ldexp(bits >> 8, -24);
    if (is_double) share = std::ldexp(share + generator()() % (1 << 29), -29);
    double x = share * widths[strip];
    if (x < widths[strip + 1]) return sign * x;
    if (strip == 0) return sign * in_the_tail();
    double low = bell(widths[strip]), high = bell(widths[strip + 1]);
    if (low + (high - low) * uniform() < bell(x)) return sign * x;
  }
}

}  // namespace layerkit
