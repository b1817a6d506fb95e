#pragma once

#include <array>
#include <optional>

#include "core/process/spin_policy.h"
#include "core/types.h"

namespace tally::process {

// waitpid() for any child or tracee of the calling thread, with a deadline, and at a cost that does not grow with
// their number.
//
// A wait for any of them makes the kernel look at each in turn. So when there are many, those that are likely to have
// news are asked first: the ones that reported last, and the one that SIGCHLD names. Several stops can share one
// SIGCHLD, so all are still looked at now and then, and before any long sleep.
class Waiter {
 public:
  struct Report {
    Tid tid{};
    int status = 0;
  };

  Waiter() = default;
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter();

  // Nothing if a signal handler has run, or if the deadline, a time of monotonic_now(), has passed.
  // `population` is about how many there are to wait for.
  std::optional<Report> wait(size_t population, std::optional<uint64_t> deadline);
  // Nothing if there is no report now.
  std::optional<Report> poll(size_t population);
  // Hints that this one will report soon.
  void expect(Tid tid);

 private:
  std::optional<Report> ask(int whom, int options);
  std::optional<Report> ask_likely();
  std::optional<Report> spin(size_t population);
  // The sender, 0 if the time has passed, and -1 if a handler has run.
  int await_sigchld(uint64_t nanoseconds);

  std::array<Tid, 4> likely_{};  // the latest first
  size_t reports_before_scan_ = 0;
  SpinPolicy spinning_;
  std::optional<bool> sigchld_was_blocked_;  // set once we have blocked it
};

}  // namespace tally::process
