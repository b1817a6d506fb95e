#include "replay/schedule/suspension.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "core/clock.h"
#include "core/fd.h"
#include "replay/guest/time.h"

namespace tally::replay {
namespace {

std::atomic<bool> ctrl_z_was_typed;

// Unlike SIGSTOP, this does nothing if there is no shell to continue us.
void stop_as_by_ctrl_z() {
  const struct sigaction by_default{};
  struct sigaction ours{};
  ::sigaction(SIGTSTP, &by_default, &ours);
  ::raise(SIGTSTP);
  ::sigaction(SIGTSTP, &ours, nullptr);
}

void on_stop_request(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int error = errno;
  info->si_code == SI_KERNEL ? ctrl_z_was_typed.store(true) : stop_as_by_ctrl_z();
  errno = error;
}

bool is_in_foreground() {
  const Fd terminal(::open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return ::tcgetpgrp(terminal.get()) == ::getpgrp();
}

}  // namespace

Suspension::Suspension() {
  ctrl_z_was_typed = false;
  struct sigaction action{};
  action.sa_sigaction = on_stop_request;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;
  ::sigaction(SIGTSTP, nullptr, &previous_);
  if (previous_.sa_handler == SIG_DFL) ::sigaction(SIGTSTP, &action, nullptr);
}

Suspension::~Suspension() { ::sigaction(SIGTSTP, &previous_, nullptr); }

void Suspension::follow(int signal, bool is_idle) {
  constexpr uint64_t time_to_tidy_up = one_second;
  if (signal == 0) {
    due_.reset();
    has_followed_ = false;
    return;
  }
  // A program that reads Ctrl-Z as a key sends the signal to itself.
  if (!ctrl_z_was_typed && (has_followed_ || signal != SIGTSTP || !is_in_foreground())) return;
  if (!due_) due_ = monotonic_now() + time_to_tidy_up;
  if (!is_idle && monotonic_now() < *due_) return;
  ctrl_z_was_typed = false;
  has_followed_ = true;
  stop_as_by_ctrl_z();
}

}  // namespace tally::replay
