#include "core/process/stop_request.h"

#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace tally::process {
namespace {

constexpr std::array<int, 5> handled_signals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM};

// Signal handlers can reach only globals.
std::atomic<bool> requested;
std::atomic<int> program_pid;
std::atomic<int> waiting_tid;

// A signal that comes between the test of a flag and a blocking call would be missed, so keep them coming.
void set_reminder(long microseconds) {
  const itimerval every{{0, microseconds}, {0, microseconds}};
  ::setitimer(ITIMER_REAL, &every, nullptr);
}

void note_request(int signal_for_program) {
  requested = true;
  if (const int pid = program_pid; pid != 0 && signal_for_program != 0) ::kill(pid, signal_for_program);
  if (waiting_tid != 0) set_reminder(10'000);
}

void on_stop_signal(int signal, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  // The terminal signals the whole foreground group, so the program has that one already.
  if (signal != SIGALRM) note_request(info->si_code == SI_KERNEL ? 0 : signal);
  if (const int tid = waiting_tid; tid != 0 && tid != ::gettid()) ::tgkill(::getpid(), tid, SIGALRM);
  errno = saved_errno;
}

}  // namespace

StopSignals::StopSignals(std::optional<Pid> program) {
  program_pid = program ? raw(*program) : 0;
  struct sigaction action{};
  action.sa_sigaction = on_stop_signal;
  action.sa_flags = SA_SIGINFO;
  for (size_t i = 0; i < handled_signals.size(); ++i) {
    ::sigaction(handled_signals[i], nullptr, &previous_[i]);
    const bool under_nohup = handled_signals[i] == SIGHUP && previous_[i].sa_handler == SIG_IGN;
    if (!under_nohup) ::sigaction(handled_signals[i], &action, nullptr);
  }
  waiting_tid = ::gettid();
  if (requested) note_request(SIGTERM);
}

StopSignals::~StopSignals() {
  program_pid = 0;
  waiting_tid = 0;
  set_reminder(0);
  requested = false;
  // SIGALRM keeps its harmless handler, since a reminder may still be on its way.
  for (size_t i = 0; handled_signals[i] != SIGALRM; ++i) ::sigaction(handled_signals[i], &previous_[i], nullptr);
}

void request_stop() { note_request(SIGTERM); }
bool stop_requested() { return requested; }

}  // namespace tally::process
