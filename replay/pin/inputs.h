#pragma once

#include <set>

#include "replay/guest/thread_events.h"
#include "replay/syscalls/call.h"
#include "replay/x86_64/varying.h"

namespace tally::replay {

// Collects, in words, the inputs that a program has read and that can differ from one run to the next.
class Inputs {
 public:
  // With `pinned`, it leaves out those that --deterministic pins.
  explicit Inputs(bool pinned) : pinned_(pinned) {}

  void call_finished(process::Task& task, const Call& call, int64_t result);
  void instruction(Varying kind);
  void add(std::string input) { found_.insert(std::move(input)); }

  std::vector<std::string> list() const { return {found_.begin(), found_.end()}; }

 private:
  void note_read(process::Task& task, int descriptor);

  bool pinned_;
  std::set<std::string> found_;
};

}  // namespace tally::replay
