#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

namespace tally::pmu {

// Calls a function on a thread of its own, which takes no signals, at times of monotonic_now().
class Alarm {
 public:
  // `ring` returns the next time to call it, if there is one.
  Alarm(uint64_t time, std::function<std::optional<uint64_t>()> ring);
  ~Alarm() { join(); }

  // Waits for a call that is under way, and throws what `ring` threw.
  void cancel();

 private:
  void run(uint64_t time);
  void join();

  std::function<std::optional<uint64_t>()> ring_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool cancelled_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace tally::pmu
