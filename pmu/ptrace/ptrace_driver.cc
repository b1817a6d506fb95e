#include <sys/wait.h>

#include <atomic>
#include <future>
#include <thread>

#include "core/error.h"
#include "core/process/stop_request.h"
#include "pmu/engines.h"
#include "pmu/ptrace/session.h"

namespace tally::pmu {
namespace {

// Runs a command, untraced, and requests a stop when it ends. It is a child of another thread, so that the tracer
// does not collect its status.
class TimingCommand {
 public:
  explicit TimingCommand(const process::Command& command) {
    std::promise<Pid> started;
    std::future<Pid> pid = started.get_future();
    waiter_ = std::jthread([this, &command, started = std::move(started)]() mutable {
      try {
        process::Child child(command);
        child.release();
        child.check_exec();
        started.set_value(child.pid());
        int status = 0;
        retry_interrupted([&] { return ::waitpid(raw(child.pid()), &status, 0); });
        status_ = process::shell_status(status);
        process::request_stop();
      } catch (const Error&) {
        started.set_exception(std::current_exception());
      }
    });
    pid_ = pid.get();
  }
  TimingCommand(const TimingCommand&) = delete;
  TimingCommand& operator=(const TimingCommand&) = delete;
  ~TimingCommand() { finish(); }

  // Ends the command if it still runs. Returns its status, or 0 if it was ended here.
  int finish() {
    const int status = status_;
    if (status == still_running) ::kill(raw(pid_), SIGKILL);
    if (waiter_.joinable()) waiter_.join();
    return status == still_running ? 0 : status;
  }

 private:
  static constexpr int still_running = -1;

  std::atomic<int> status_ = still_running;
  Pid pid_{};
  std::jthread waiter_;
};

class PtraceDriver final : public Driver {
 public:
  explicit PtraceDriver(ptrace::Ticker* ticker) : ticker_(ticker) {}

  int run_before(Successor& successor, const Target& target, Observer& observer) override {
    return ptrace::Session(observer, ticker_, &successor).launch(target.command);
  }

  int run(const Target& target, Observer& observer) override {
    if (target.whole_system) throw Error("the whole system cannot be traced", "name a command, or a process with -p");
    if (!target.pid) return ptrace::Session(observer, ticker_).launch(target.command);
    // A session that attaches needs a thread that ends with it.
    return std::async(std::launch::async, [&] { return attach(target, observer); }).get();
  }

 private:
  int attach(const Target& target, Observer& observer) const {
    const process::StopSignals signals(std::nullopt);
    std::optional<TimingCommand> timer;
    if (!target.command.arguments.empty()) timer.emplace(target.command);
    ptrace::Session(observer, ticker_).attach(*target.pid);
    return timer ? timer->finish() : 0;
  }

  ptrace::Ticker* ticker_;
};

}  // namespace

std::unique_ptr<Driver> make_ptrace_driver() { return std::make_unique<PtraceDriver>(nullptr); }
std::unique_ptr<Driver> ptrace::make_ticking_driver(Ticker& ticker) { return std::make_unique<PtraceDriver>(&ticker); }

}  // namespace tally::pmu
