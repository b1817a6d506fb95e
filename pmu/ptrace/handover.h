// Gathers all the threads of a session at a stop, so that a Successor can take them over.
//
// A thread may be unable to stop for a while, as in vfork or under job control, and may be waiting for one that has
// stopped already. So an attempt is given up after a time, and the threads run on.
#pragma once

#include <set>

#include "pmu/ptrace/code_follower.h"
#include "pmu/tracing/successor.h"

namespace tally::pmu::ptrace {

class Handover {
 public:
  Handover(Successor& successor, CodeFollower::Threads& threads) : successor_(successor), threads_(threads) {}

  // See Thread::ask_for_inline_events().
  bool ask(bool urgent);
  // Whether the thread must be interrupted as it is resumed.
  bool wants_stopped(const TracedThread& thread) const;
  // At the stop for an interrupt. False if the thread is to be resumed as usual.
  bool gather(TracedThread& thread);
  void forget(TracedThread& thread) { gathered_.erase(&thread); }

  // When the present attempt is to be given up.
  std::optional<uint64_t> deadline() const { return deadline_; }
  // `expected` is the number of threads that live.
  bool is_ready(size_t expected) {
    return deadline_ && expected != 0 && gathered_.size() == expected && !has_obstacle();
  }
  // Returns the threads to resume.
  std::set<TracedThread*> give_up();
  // Takes the session's breakpoints out of the program, and lets the successor run it to its end.
  void complete();

 private:
  bool has_obstacle();

  Successor& successor_;
  CodeFollower::Threads& threads_;
  std::set<TracedThread*> gathered_;
  std::optional<uint64_t> deadline_;
  bool is_urgent_ = false;
  unsigned failures_ = 0;
};

}  // namespace tally::pmu::ptrace
