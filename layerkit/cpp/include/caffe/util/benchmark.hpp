// Caffe's timers, on the host's clock.
#pragma once
#include <chrono>

namespace caffe {

class Timer {
 public:
  virtual ~Timer() = default;
  virtual void Start() {
    if (!running_) start_ = Clock::now();
    running_ = has_run_ = true;
  }
  virtual void Stop() {
    if (running_) elapsed_ = Clock::now() - start_;
    running_ = false;
  }
  virtual float Seconds() { return Stop(), elapsed_.count(); }
  virtual float MilliSeconds() { return Timer::Seconds() * 1e3f; }
  virtual float MicroSeconds() { return Timer::Seconds() * 1e6f; }
  bool initted() const { return true; }
  bool running() const { return running_; }
  bool has_run_at_least_once() const { return has_run_; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_;
  std::chrono::duration<float> elapsed_{};
  bool running_ = false, has_run_ = false;
};

class CPUTimer : public Timer {};

}  // namespace caffe
