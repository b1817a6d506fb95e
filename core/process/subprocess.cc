#include "core/process/subprocess.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/process/launch.h"
#include "core/process/status.h"
#include "core/process/stop_request.h"
#include "core/signals.h"
#include "core/text.h"

namespace tally::process {
namespace {

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!variables.contains(std::string(text.substr(0, text.find('='))))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

bool catches_sigterm(std::string_view pid) {
  const Status status(Tid{static_cast<int>(parse_unsigned(pid).value_or(0))});
  return (status.signals("SigCgt") & signal_bit(SIGTERM)) != 0;
}

}  // namespace

std::string own_program() {
  std::string path = link_target("/proc/self/exe");
  if (path.empty()) throw Error("cannot find Tally's own program", "mount /proc");
  return path;
}

std::string program_beside_own(std::string_view name) {
  const std::string own = own_program();
  return own.substr(0, own.size() - base_name(own).size()).append(name);
}

Subprocess::Subprocess(const Launch& launch) : start_(monotonic_now()), time_limit_(launch.time_limit) {
  const Fd directory = open_file(launch.directory, O_PATH | O_DIRECTORY);
  const std::array streams = {open_file(launch.input, O_RDONLY),
                              open_file(launch.output, O_WRONLY | O_CREAT | O_APPEND),
                              open_file(launch.errors, O_WRONLY | O_CREAT | O_APPEND)};
  const auto prepare = [&] {
    for (int number = 0; number < 3; ++number) {
      if (::dup2(streams[number].get(), number) < 0) return errno;
    }
    // It starts alike whatever our threads block, ignore or hold open, such as a server's connections.
    sigset_t none{};
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM}) std::signal(signal, SIG_DFL);
    ::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
    const bool ready =
        ::fchdir(directory.get()) == 0 && ::setpgid(0, 0) == 0 && ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
    return ready ? 0 : errno;
  };
  Child child({launch.arguments, environment_with(launch.variables), {prepare}});
  child.release();
  child.check_exec();
  pid_ = child.pid();
}

Subprocess::~Subprocess() {
  if (pid_) kill_and_reap();
}

std::optional<Subprocess::Ending> Subprocess::poll() {
  // The process stays a zombie for now, so that the number of its group cannot pass to another before the kill.
  siginfo_t info{};
  check_os(::waitid(P_PID, raw(*pid_), &info, WEXITED | WNOHANG | WNOWAIT), "wait for process {}", raw(*pid_));
  const bool has_ended = info.si_pid != 0;
  const uint64_t elapsed = monotonic_now() - start_;
  if (!has_ended && elapsed <= time_limit_) return std::nullopt;
  return Ending{.status = kill_and_reap(), .timed_out = !has_ended, .wall_time = elapsed};
}

bool Subprocess::ask_to_stop() {
  const std::string pid = std::to_string(raw(*pid_));
  // A recorder that attaches goes on in a child, to which it passes the signal.
  const std::optional<std::string> children = try_read_file(fmt::format("/proc/{0}/task/{0}/children", pid));
  const bool is_ready =
      !children || catches_sigterm(pid) || std::ranges::any_of(split(*children, ' '), catches_sigterm);
  return is_ready && ::kill(raw(*pid_), SIGTERM) == 0;
}

void Subprocess::shorten_time_limit(uint64_t remaining) {
  time_limit_ = std::min(time_limit_, monotonic_now() - start_ + remaining);
}

int Subprocess::kill_and_reap() {
  const int pid = raw(*std::exchange(pid_, std::nullopt));
  ::kill(-pid, SIGKILL);
  int wait_status = 0;
  retry_interrupted([&] { return ::waitpid(pid, &wait_status, 0); });
  return shell_status(wait_status);
}

std::string end_of_file(const std::string& path, size_t size) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const off_t start = std::max<off_t>(::lseek(file.get(), 0, SEEK_END) - static_cast<off_t>(size), 0);
  std::string text(size, '\0');
  text.resize(std::max<ssize_t>(::pread(file.get(), text.data(), size, start), 0));
  if (const size_t newline = text.find('\n'); start > 0 && newline + 1 < text.size()) text.erase(0, newline + 1);
  return text;
}

void pause_between_polls() {
  const timespec pause = {.tv_nsec = 5'000'000};
  ::nanosleep(&pause, nullptr);
  if (stop_requested()) throw Error("interrupted", "nothing was written");
}

}  // namespace tally::process
