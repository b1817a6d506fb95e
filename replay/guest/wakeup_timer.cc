#include "replay/guest/wakeup_timer.h"

#include <unistd.h>

#include <csignal>

#include "core/error.h"

namespace tally::replay {

WakeupTimer::WakeupTimer() {
  // Its default action is to do nothing, so the handler may stay, and a later child inherits nothing.
  constexpr int signal = SIGURG;
  struct sigaction action{};
  action.sa_handler = [](int) {};
  ::sigaction(signal, &action, nullptr);
  sigset_t set{};
  ::sigaddset(&set, signal);
  ::pthread_sigmask(SIG_UNBLOCK, &set, nullptr);

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event._sigev_un._tid = ::gettid();
  check_os(::timer_create(CLOCK_MONOTONIC, &event, &timer_), "create a timer");
}

WakeupTimer::~WakeupTimer() { ::timer_delete(timer_); }

void WakeupTimer::arm(uint64_t first, uint64_t every) const {
  const itimerspec times{to_timespec(every), to_timespec(first)};
  check_os(::timer_settime(timer_, 0, &times, nullptr), "set a timer");
}

}  // namespace tally::replay
