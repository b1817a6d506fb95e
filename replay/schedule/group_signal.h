#pragma once

#include <csignal>

#include "core/process/task.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// The program shares Tally's process group, so `kill(0, ...)` reaches Tally too. Made around a call, this lets the
// signal go to every other member, so that Tally lives to finish its count or its recording.
class GroupSignalGuard {
 public:
  // SIGKILL cannot be ignored. For that one it kills the other members itself, and changes `call` to spare Tally.
  GroupSignalGuard(Call& call, const process::Task& caller);
  GroupSignalGuard(const GroupSignalGuard&) = delete;
  GroupSignalGuard& operator=(const GroupSignalGuard&) = delete;
  ~GroupSignalGuard();

  // The processes that it has killed.
  const std::vector<Pid>& killed() const { return killed_; }

 private:
  int ignored_ = 0;
  struct sigaction previous_{};
  std::vector<Pid> killed_;
};

}  // namespace tally::replay
