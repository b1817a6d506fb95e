#include "core/process/waiter.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "core/clock.h"
#include "core/error.h"

namespace tally::process {
namespace {

constexpr size_t large_population = 128;
constexpr size_t tasks_per_unscanned_report = 16;
constexpr uint64_t longest_spin = 60'000;  // nanoseconds
constexpr uint64_t shortest_sleep = 1'000'000;
constexpr uint64_t longest_sleep = 100'000'000;

sigset_t only_sigchld() {
  sigset_t set;
  ::sigemptyset(&set);
  ::sigaddset(&set, SIGCHLD);
  return set;
}

}  // namespace

Waiter::~Waiter() {
  const sigset_t set = only_sigchld();
  if (sigchld_was_blocked_ == false) ::pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

void Waiter::expect(Tid tid) {
  const auto place = std::find(likely_.begin(), likely_.end() - 1, tid);
  *place = tid;
  std::rotate(likely_.begin(), place, place + 1);
}

std::optional<Waiter::Report> Waiter::ask(int whom, int options) {
  int status = 0;
  const int tid = ::waitpid(whom, &status, __WALL | __WNOTHREAD | options);
  if (tid == 0 || (tid < 0 && (errno == EINTR || (errno == ECHILD && whom > 0)))) return std::nullopt;
  check_os(tid, "wait for the program");
  if (WIFSTOPPED(status)) expect(Tid{tid});
  return Report{Tid{tid}, status};
}

std::optional<Waiter::Report> Waiter::ask_likely() {
  for (const Tid tid : likely_) {
    if (raw(tid) == 0) break;
    if (const auto report = ask(raw(tid), WNOHANG)) return report;
  }
  return std::nullopt;
}

std::optional<Waiter::Report> Waiter::poll(size_t population) {
  if (population >= large_population && reports_before_scan_ > 0) {
    --reports_before_scan_;
    if (const auto report = ask_likely()) return report;
  }
  const auto report = ask(-1, WNOHANG);
  if (!report) reports_before_scan_ = population / tasks_per_unscanned_report;
  return report;
}

std::optional<Waiter::Report> Waiter::spin(size_t population) {
  if (!spinning_.should_spin()) return std::nullopt;
  std::optional<Report> report;
  const uint64_t end = monotonic_now() + longest_spin;
  while (!report && monotonic_now() < end) report = population < large_population ? ask(-1, WNOHANG) : ask_likely();
  spinning_.note_spin(report.has_value());
  return report;
}

int Waiter::await_sigchld(uint64_t nanoseconds) {
  const sigset_t set = only_sigchld();
  if (!sigchld_was_blocked_) {
    sigset_t previous;
    ::pthread_sigmask(SIG_BLOCK, &set, &previous);
    sigchld_was_blocked_ = ::sigismember(&previous, SIGCHLD) == 1;
    return 0;  // one may have come just before
  }
  const timespec span{.tv_nsec = static_cast<long>(nanoseconds)};
  siginfo_t info{};
  if (::sigtimedwait(&set, &info, &span) < 0) return errno == EINTR ? -1 : 0;
  return info.si_pid;
}

std::optional<Waiter::Report> Waiter::wait(size_t population, std::optional<uint64_t> deadline) {
  const bool many = population >= large_population;
  if (many && reports_before_scan_ == 0) {
    if (const auto report = poll(population)) return report;
  }
  if (many) --reports_before_scan_;
  if (const auto report = spin(population)) return report;
  if (!many && !deadline) return ask(-1, 0);

  // Another thread of ours may take a SIGCHLD, so no sleep is long compared with the wait so far.
  bool scan = !many;
  for (uint64_t sleep = shortest_sleep;;) {
    if (scan && !deadline) return ask(-1, 0);
    if (const auto report = scan ? ask(-1, WNOHANG) : ask_likely()) return report;
    const uint64_t now = monotonic_now();
    if (deadline && now >= *deadline) return std::nullopt;
    const int sender = await_sigchld(std::min(sleep, deadline.value_or(UINT64_MAX) - now));
    if (sender < 0) return std::nullopt;
    if (sender > 0) expect(Tid{sender});
    if (sender == 0) sleep = std::min(2 * sleep, longest_sleep);
    scan |= sender == 0;
  }
}

}  // namespace tally::process
