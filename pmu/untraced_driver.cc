#include "pmu/untraced_driver.h"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/error.h"
#include "core/process/orphans.h"
#include "core/process/stop_request.h"

namespace tally::pmu {
namespace {

int run_untraced_command(const Target& target, Observer& observer) {
  process::Reaper reaper;
  process::Child child(target.command);
  const process::StopSignals signals(child.pid());
  observer.launched(child.pid());
  child.release();
  child.check_exec();
  return process::shell_status(reaper.wait(child.pid(), child.orphans()));
}

// The command only sets how long something else is measured, so its orphans do not matter.
int watch_during_command(const Target& target, Observer& observer) {
  process::Child child(target.command);
  const process::StopSignals signals(child.pid());
  observer.attached(target.pid);
  child.release();
  child.check_exec();
  int status = 0;
  check_os(retry_interrupted([&] { return ::waitpid(raw(child.pid()), &status, 0); }), "wait for the program");
  return process::shell_status(status);
}

void watch_until_stopped(std::optional<Pid> pid, Observer& observer) {
  const process::StopSignals signals(std::nullopt);
  Fd handle;
  if (pid) {
    handle.reset(static_cast<int>(::syscall(SYS_pidfd_open, raw(*pid), 0)));
    if (!handle) throw os_error(errno, fmt::format("watch process {}", *pid), "check the process id");
  }
  observer.attached(pid);
  pollfd exited{handle.get(), POLLIN, 0};
  while (!process::stop_requested() && exited.revents == 0) ::poll(&exited, 1, -1);
}

}  // namespace

int UntracedDriver::run(const Target& target, Observer& observer) {
  if (!target.whole_system && !target.pid) return run_untraced_command(target, observer);
  if (!target.command.arguments.empty()) return watch_during_command(target, observer);
  watch_until_stopped(target.pid, observer);
  return 0;
}

}  // namespace tally::pmu
