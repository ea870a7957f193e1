// Caffe's timers, on the host's clock.
#pragma once
#include <chrono>

namespace caffe {

class Timer {
 public:
  void Start() { start_ = Clock::now(), running_ = true; }
  void Stop() {
    if (running_) elapsed_ = Clock::now() - start_;
    running_ = false;
  }
  float Seconds() { return Stop(), elapsed_.count(); }
  float MilliSeconds() { return Seconds() * 1e3f; }
  float MicroSeconds() { return Seconds() * 1e6f; }
  bool running() const { return running_; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_;
  std::chrono::duration<float> elapsed_{};
  bool running_ = false;
};

class CPUTimer : public Timer {};

}  // namespace caffe
