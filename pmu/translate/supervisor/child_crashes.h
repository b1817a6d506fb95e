// Counts the crashes and failures of processes that the first program started. A shell drops the status of every
// command of a pipeline but the last, so the gate could not otherwise tell a failure from a saving.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <set>

#include "core/process/descriptors.h"
#include "core/process/tracer.h"

namespace tally::pmu::translate {

class ChildCrashes {
 public:
  void launched(Pid pid) { parent_ = pid; }

  void note(const process::Stop& stop) {
    const Pid pid = stop.task->pid();
    if (stop.kind == process::Stop::exec && pid == parent_) parent_.reset();
    if (stop.kind == process::Stop::spawned && pid == parent_ && stop.child->pid() != pid) {
      children_[stop.child->pid()] = false;
    }
    const auto child = children_.find(pid);
    if (child == children_.end() || raw(stop.task->tid()) != raw(pid)) return;
    // Many programs close their output before they exit, and a subshell never execs.
    if (stop.kind == process::Stop::exec || stop.kind == process::Stop::exiting) {
      const std::optional<struct stat> output = process::descriptor_status(stop.task->tid(), STDOUT_FILENO);
      child->second = child->second || (output && S_ISFIFO(output->st_mode));
    }
    if (stop.kind != process::Stop::gone) return;
    if (is_crash(stop.number)) ++count_;
    if (child->second && is_failure(stop.number)) ++pipeline_failures_;
    children_.erase(child);
  }

  uint64_t count() const { return count_; }
  // Of those that wrote to a pipe, how many exited with a status other than 0.
  uint64_t pipeline_failures() const { return pipeline_failures_; }

 private:
  // Scripts end their own helpers with SIGTERM, SIGKILL or SIGPIPE on purpose.
  static bool is_crash(int status) {
    return WIFSIGNALED(status) &&
           std::set{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS}.contains(WTERMSIG(status));
  }

  // A subshell passes on a command's SIGPIPE as a status.
  static bool is_failure(int status) {
    return WIFEXITED(status) && WEXITSTATUS(status) != 0 && WEXITSTATUS(status) != 128 + SIGPIPE;
  }

  std::optional<Pid> parent_;     // until it runs another program
  std::map<Pid, bool> children_;  // with whether each writes to a pipe
  uint64_t count_ = 0;
  uint64_t pipeline_failures_ = 0;
};

}  // namespace tally::pmu::translate
