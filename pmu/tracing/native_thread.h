#pragma once

#include <functional>

#include "pmu/tracing/interceptor.h"

namespace tally::pmu {

// How a thread that runs its own code, freely or by steps, goes through the interceptors and is held for them.
class NativeThread : public InterceptedThread {
 public:
  // `run_on` resumes it as its driver would have, had it not been kept stopped.
  void connect(InterceptorChain& chain, std::function<void()> run_on);

  void hold() final;
  void release() final;
  bool is_held() const final { return is_wanted_held_ && (is_parked_ || awaits_answer_); }
  void answer(int64_t result) final;

  // At the entry to a call. If true, the driver must see its exit.
  bool intercept_entry();
  void intercept_exit();
  // At the stop for an interrupt: keeps it there, if it is to be held.
  void park_if_held();
  // Before each resume. If false, it must stay stopped until `run_on` is called.
  bool prepare_to_resume();
  void stop_intercepting();

 private:
  InterceptorChain* chain_ = nullptr;
  std::function<void()> run_on_;
  std::optional<int64_t> answer_;
  bool is_wanted_held_ = false;
  bool is_parked_ = false;
  bool awaits_answer_ = false;
};

}  // namespace tally::pmu
