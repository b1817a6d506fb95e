#include "replay/log/survivors.h"

#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <set>

namespace tally::replay {

void Survivors::follow(const RecordedEvent& event) {
  Survivor& thread = threads_[event.thread];
  ticks_ += event.ticks - std::exchange(thread.ticks, event.ticks);
  instructions_ += event.instructions - std::exchange(thread.instructions, event.instructions);
  thread.last_event = ++events_;
  if (event.kind == EventKind::exec) thread.pid = event.pid;
  if (event.kind == EventKind::spawn) threads_[static_cast<uint32_t>(event.result)] = {event.pid};

  const bool exits = event.kind == EventKind::exit;
  const bool exits_group = exits && !event.denied && event.before->syscall_number() == SYS_exit_group;
  if (exits_group || event.kind == EventKind::death || event.kind == EventKind::exec) {
    std::erase_if(threads_, [&, pid = thread.pid](const auto& other) {
      return other.second.pid == pid && other.first != event.thread;
    });
  }
  if (exits || event.kind == EventKind::death) threads_.erase(event.thread);
}

// The thread that ran last comes first, since that is where a user who looks for a hang wants to be.
std::vector<RecordedEvent> Survivors::deaths() const {
  std::vector<std::pair<uint32_t, Survivor>> threads(threads_.begin(), threads_.end());
  std::ranges::stable_sort(threads, std::greater(), [](const auto& thread) { return thread.second.last_event; });
  std::vector<RecordedEvent> deaths;
  std::set<Pid> dead;
  for (const auto& [number, thread] : threads) {
    if (!dead.insert(thread.pid).second) continue;
    deaths.push_back({.kind = EventKind::death,
                      .thread = number,
                      .ticks = thread.ticks,
                      .instructions = thread.instructions,
                      .result = SIGKILL,
                      .cut_short = true});
  }
  return deaths;
}

}  // namespace tally::replay
