#include "pmu/virtual/thread_stopper.h"

#include <algorithm>

namespace tally::pmu::vpmu {

using translate::GuestThread;

Verdict ThreadStopper::run(GuestThread* caller, std::vector<GuestThread*> threads, Action action) {
  if (std::ranges::none_of(threads, &GuestThread::is_inside)) return Verdict::answer_with(action(threads));
  // Those that are outside now must not go in meanwhile.
  for (GuestThread* thread : threads) thread->hold();
  pending_.push_back({caller, std::move(threads), std::move(action)});
  return {Verdict::wait};
}

bool ThreadStopper::awaits(const InterceptedThread& thread) const {
  return std::ranges::any_of(pending_,
                             [&](const Pending& each) { return std::ranges::count(each.threads, &thread) != 0; });
}

void ThreadStopper::retry() {
  const auto is_due = [](const Pending& each) { return std::ranges::none_of(each.threads, &GuestThread::is_inside); };
  // Letting a thread go can lead back here.
  for (auto due = std::ranges::find_if(pending_, is_due); due != pending_.end();
       due = std::ranges::find_if(pending_, is_due)) {
    const Pending done = std::move(*due);
    pending_.erase(due);
    const int64_t result = done.action(done.threads);
    for (GuestThread* thread : done.threads) {
      if (!awaits(*thread)) thread->release();
    }
    if (done.caller != nullptr) done.caller->answer(result);
  }
}

void ThreadStopper::forget(GuestThread& thread) {
  for (Pending& each : pending_) {
    std::erase(each.threads, &thread);
    if (each.caller == &thread) each = {nullptr, each.threads, [](const auto& /*threads*/) { return 0; }};
  }
  retry();
}

}  // namespace tally::pmu::vpmu
