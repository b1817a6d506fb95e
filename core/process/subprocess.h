// Running another of Tally's programs, as `gate`, `serve` and `bug-report` do.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/types.h"

namespace tally::process {

// The path of the program that is running.
std::string own_program();
std::string program_beside_own(std::string_view name);

struct Launch {
  std::vector<std::string> arguments;
  std::string directory = ".";
  std::map<std::string, std::string> variables;  // set on top of our own environment
  std::string input = "/dev/null";
  std::string output = "/dev/null";
  std::string errors = "/dev/null";
  uint64_t time_limit = UINT64_MAX;  // nanoseconds
};

// A process in a group of its own. The group is killed when the process ends or runs out of time, or with its owner.
// The process also dies with the thread that created it.
class Subprocess {
 public:
  struct Ending {
    int status = 0;  // as a shell reports it
    bool timed_out = false;
    uint64_t wall_time = 0;
  };

  explicit Subprocess(const Launch& launch);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  // Never blocks. Once it has given the ending, it must not be called again.
  std::optional<Ending> poll();
  // Sends SIGTERM if the process has a handler for it by now, and says whether it did.
  bool ask_to_stop();
  // To at most `remaining` nanoseconds from now.
  void shorten_time_limit(uint64_t remaining);

 private:
  int kill_and_reap();

  std::optional<Pid> pid_;
  uint64_t start_;
  uint64_t time_limit_;
};

// The last `size` bytes that a process wrote to a file, from the start of a line where there is one. Never throws.
std::string end_of_file(const std::string& path, size_t size);

// Sleeps between two polls. Under a StopSignals, throws once a signal has asked us to stop.
void pause_between_polls();

}  // namespace tally::process
