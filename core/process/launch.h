#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/fd.h"
#include "core/types.h"

namespace tally::process {

// What becomes of the processes that outlive a command: see orphans.h.
enum class Orphans { wait_silently, wait, kill };

struct Command {
  std::vector<std::string> arguments;                   // the first names the program, and is looked up in PATH
  std::optional<std::vector<std::string>> environment;  // "NAME=value" each; by default our own
  // Each runs in the child, in order, just before exec, and returns 0 or an errno that fails the launch.
  // Only async-signal-safe calls are allowed.
  std::vector<std::function<int()>> before_exec;
  Orphans orphans = Orphans::wait_silently;
};

// The path that exec will use. Throws an Error with exit status 127 (not found) or 126 (not executable).
std::string find_program(const std::string& name);

// A wait status as a shell reports it: the exit code, or 128 plus the signal.
int shell_status(int wait_status);

// A forked process that waits for release() before it execs, so that tracers and counters see the program from its
// first instruction. If it is never released, it exits.
class Child {
 public:
  explicit Child(const Command& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  Pid pid() const { return pid_; }
  Orphans orphans() const { return orphans_; }
  void release();
  // Waits until the child has exec'd or died, and throws if exec failed. A tracer calls this once the child has died.
  void check_exec();

 private:
  std::string path_;
  Pid pid_{};
  Orphans orphans_;
  Fd gate_;
  Fd failure_;
};

}  // namespace tally::process
