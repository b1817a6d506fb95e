// Counts the crashes of processes that the first program started. A shell drops the status of every command of a
// pipeline but the last, so the gate could not otherwise tell a crash from a saving.
#pragma once

#include <sys/wait.h>

#include <set>

#include "core/process/tracer.h"

namespace tally::pmu::translate {

class ChildCrashes {
 public:
  void launched(Pid pid) { parent_ = pid; }

  void note(const process::Stop& stop) {
    const Pid pid = stop.task->pid();
    if (stop.kind == process::Stop::exec && pid == parent_) parent_.reset();
    if (stop.kind == process::Stop::spawned && pid == parent_ && stop.child->pid() != pid) {
      children_.insert(stop.child->pid());
    }
    if (stop.kind == process::Stop::gone && raw(stop.task->tid()) == raw(pid) && children_.erase(pid) != 0 &&
        is_crash(stop.number)) {
      ++count_;
    }
  }

  uint64_t count() const { return count_; }

 private:
  // Scripts end their own helpers with SIGTERM, SIGKILL or SIGPIPE on purpose.
  static bool is_crash(int status) {
    return WIFSIGNALED(status) &&
           std::set{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS}.contains(WTERMSIG(status));
  }

  std::optional<Pid> parent_;  // until it runs another program
  std::set<Pid> children_;
  uint64_t count_ = 0;
};

}  // namespace tally::pmu::translate
