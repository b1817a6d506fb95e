// Keeps breakpoints and observers up with the system calls that change code: those of tracing/code_changes.h.
#pragma once

#include "core/process/seccomp.h"
#include "pmu/ptrace/traced_thread.h"

namespace tally::pmu::ptrace {

class CodeFollower {
 public:
  using Threads = std::map<process::Task*, TracedThread>;

  CodeFollower(Observer& observer, Threads& threads) : observer_(observer), threads_(threads) {}

  static std::vector<process::SeccompRule> syscalls();
  Breakpoints new_breakpoints() { return Breakpoints(probed_files_); }

  enum class Need {
    nothing,
    exit,          // call_returned() is to be called
    exit_at_once,  // and no other thread is to be resumed until then, since breakpoints are out
  };
  Need call_entered(TracedThread& thread);
  void call_returned(TracedThread& thread);

  // For when calls may have gone unseen.
  void reread(TracedThread& thread);
  // Reports the breakpoints that have been lost by means that no call shows, such as a store to writable code.
  void check_breakpoints(TracedThread& thread, const AddressRange& range = all_addresses);

 private:
  Need memory_call_entered(TracedThread& thread, const process::Registers& call);
  void memory_call_returned(TracedThread& thread, const process::Registers& call);
  void follow_file(uint64_t inode);
  // One thread of each address space that has a breakpoint in the file.
  std::vector<TracedThread*> users_of(uint64_t inode);

  Observer& observer_;
  Threads& threads_;
  std::set<uint64_t> probed_files_;  // the inodes of all that have ever had a breakpoint
  std::vector<AddressRange> lifted_;
};

}  // namespace tally::pmu::ptrace
