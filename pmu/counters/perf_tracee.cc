#include <elf.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>

#include "core/error.h"
#include "core/process/registers.h"
#include "pmu/counters/perf_counter.h"

namespace tally::pmu::counters {
namespace {

constexpr int overflow_signal = SIGSTKFLT;  // as rr has it

// The program's two calls send it SIGSTOP, which shows the tracer where its body starts and ends.
class PerfTracee final : public Tracee {
 public:
  explicit PerfTracee(const Program& program) : pid_(check_os(::fork(), "start a process")) {
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) ::_exit(1);
      const Arguments::Call stop{SYS_kill, static_cast<uint64_t>(::getpid()), SIGSTOP};
      Invocation(program, stop, stop)();
      ::_exit(0);
    }
    if (next_stop() == 0) throw Error("cannot trace a child process");
  }
  PerfTracee(const PerfTracee&) = delete;
  PerfTracee& operator=(const PerfTracee&) = delete;
  ~PerfTracee() override {
    if (gone_) return;
    ::kill(pid_, SIGKILL);
    next_stop();
  }

  Opened open(const Request& request) override {
    Opened opened = PerfCounter::open(request, perf::Scope::thread(Tid{pid_}));
    if (!opened.counter) return opened;
    const perf::Descriptor& descriptor = static_cast<PerfCounter&>(*opened.counter).descriptor();
    if (request.period != 0) descriptor.signal_overflows(Tid{pid_}, overflow_signal);
    descriptor.enable();
    counters_.emplace_back(check_os(::dup(descriptor.fd()), "keep a counter open"));
    return opened;
  }

  bool run_to_interrupt() override { return resume_until(PTRACE_CONT, overflow_signal); }
  bool step() override { return resume_until(PTRACE_SINGLESTEP, SIGTRAP); }

  uint64_t rounds_left() override {
    process::Registers registers;
    iovec buffer{&registers.raw, sizeof registers.raw};
    check_os(::ptrace(PTRACE_GETREGSET, pid_, NT_PRSTATUS, &buffer), "read the registers of a probe");
    return registers.dwarf_register(rounds_register);
  }

  void exit() override {
    while (!gone_) resume(PTRACE_CONT);
  }

 private:
  // The signal, or 0 once the process has gone.
  int next_stop() {
    int status = 0;
    gone_ = retry_interrupted([&] { return ::waitpid(pid_, &status, 0); }) < 0 || !WIFSTOPPED(status);
    return gone_ ? 0 : WSTOPSIG(status);
  }

  int resume(__ptrace_request how) {
    check_os(::ptrace(how, pid_, nullptr, nullptr), "resume a probe");
    return next_stop();
  }

  bool resume_until(__ptrace_request how, int wanted) {
    for (;;) {
      const int signal = resume(how);
      if (signal == wanted) return true;
      if (signal == 0) throw Error("a traced probe has died");
      if (signal != SIGSTOP) continue;
      for (const Fd& counter : counters_) ::ioctl(counter.get(), PERF_EVENT_IOC_DISABLE, 0);
      return false;
    }
  }

  pid_t pid_;
  bool gone_ = false;
  std::vector<Fd> counters_;
};

}  // namespace

std::unique_ptr<Tracee> spawn_perf_tracee(const Program& program) { return std::make_unique<PerfTracee>(program); }

}  // namespace tally::pmu::counters
