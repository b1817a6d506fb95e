// Ending a measurement early without losing its result.
#pragma once

#include <array>
#include <csignal>
#include <optional>

#include "core/types.h"

namespace tally::process {

// While one exists, SIGINT, SIGTERM, SIGHUP and SIGQUIT no longer end this process. They reach the launched program,
// if there is one, and count as a request to stop. Create it after the fork, on the thread that waits.
class StopSignals {
 public:
  explicit StopSignals(std::optional<Pid> program);
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

 private:
  std::array<struct sigaction, 5> previous_{};
};

// From any thread: sends SIGTERM to the launched program, if there is one, and makes stop_requested() true.
void request_stop();
// Once this is true, blocking calls of the waiting thread keep failing with EINTR, so that it cannot miss the change.
bool stop_requested();

}  // namespace tally::process
