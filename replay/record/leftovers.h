#pragma once

#include <termios.h>

#include <set>

#include "core/fd.h"
#include "core/process/task.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// What a program would tidy up at its end, and cannot if Tally has to kill it half way: the System V objects that it
// has made, and the state of the terminal. The destructor does that, unless the program has had its chance.
class Leftovers {
 public:
  Leftovers();
  Leftovers(const Leftovers&) = delete;
  Leftovers& operator=(const Leftovers&) = delete;
  ~Leftovers();

  void note_call(const process::Task& task, const Call& call, int64_t result);
  void program_ended();

 private:
  std::set<std::pair<long, int>> objects_;  // by the call that controls each, and its id
  Fd terminal_;                             // only if Tally's group had it at the start
  termios modes_{};
};

}  // namespace tally::replay
