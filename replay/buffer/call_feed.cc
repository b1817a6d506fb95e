#include "replay/buffer/call_feed.h"

#include <algorithm>
#include <utility>

namespace tally::replay {

// A rule with a condition has been applied by the recorder already.
CallFeed::CallFeed(pmu::translate::Supervisor& supervisor) {
  for (const process::SeccompRule& rule : supervisor.calls_that_must_stop()) {
    if (rule.any_bits == 0 && static_cast<size_t>(rule.number) < must_stop_.size()) must_stop_.set(rule.number);
  }
}

void CallFeed::open(pmu::translate::GuestThread& thread, uint64_t event, const CallList& calls, size_t first) {
  if (first >= calls.size() || calls.bytes().size() > HandlerMemory::capacity) return;
  if (!thread.has_space() || !is_buffering_allowed()) return;
  if (auto& space = with_handler_[thread.shared_space().get()]; space.expired()) {
    space = thread.shared_space();
    install_handler(thread, nullptr);
  }
  const HandlerMemory& memory = memory_.emplace(thread);
  if (std::exchange(loaded_, event) != event) std::ranges::copy(as_bytes(calls.bytes()), memory.records().begin());
  size_t end = first;
  while (end < calls.size() && calls[end].number < must_stop_.size() && !must_stop_[calls[end].number]) ++end;
  memory.open(buffer::Mode::replaying, end - first);
  memory.state().position = calls.start_of(first);
}

size_t CallFeed::close() {
  const std::optional<HandlerMemory> memory = std::exchange(memory_, std::nullopt);
  const uint64_t made = memory ? memory->close() : 0;
  calls_ += made;
  return made;
}

}  // namespace tally::replay
