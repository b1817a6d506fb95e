#include "virt-checks/isolation.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "core/clock.h"
#include "core/error.h"
#include "core/fd.h"

namespace tally::checks {
namespace {

[[noreturn]] void work_as_child(const std::function<void(int)>& work, int output) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  for (int signal = 1; signal < SIGSYS + 1; ++signal) std::signal(signal, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  try {
    work(output);
  } catch (...) {
    ::_exit(1);
  }
  ::_exit(0);
}

// False if the time or the room ran out before the end of the stream.
bool read_to_end(int fd, uint64_t nanoseconds, std::string& text) {
  constexpr size_t size_limit = 16 << 20;
  const uint64_t start = monotonic_now();
  std::array<char, 4096> buffer{};
  for (uint64_t spent = 0; spent < nanoseconds && text.size() < size_limit; spent = monotonic_now() - start) {
    pollfd stream{fd, POLLIN, 0};
    if (::poll(&stream, 1, static_cast<int>(std::min<uint64_t>((nanoseconds - spent) / 1'000'000 + 1, 1000))) <= 0)
      continue;
    const ssize_t size = retry_interrupted([&] { return ::read(fd, buffer.data(), buffer.size()); });
    if (size <= 0) return true;
    text.append(buffer.data(), size);
  }
  return false;
}

// The wait status. A process that is stuck in the kernel outlives even SIGKILL, and is left behind.
int reap(pid_t child) {
  constexpr unsigned longest_pause = 1'000'000;
  int status = 0;
  for (unsigned pause = 20; ::waitpid(child, &status, WNOHANG) == 0 && pause < longest_pause; pause *= 2)
    ::usleep(pause);
  return status;
}

}  // namespace

Isolated isolate(uint64_t nanoseconds, const std::function<void(int output)>& work) {
  Pipe pipe = make_pipe();
  const pid_t child = check_os(::fork(), "start a process");
  if (child == 0) work_as_child(work, pipe.write_end.get());
  pipe.write_end.reset();

  Isolated result;
  result.timed_out = !read_to_end(pipe.read_end.get(), nanoseconds, result.output);
  // It has nothing more to say. If it is dying already, that keeps the signal which it dies of.
  siginfo_t state{};
  if (::waitid(P_PID, child, &state, WEXITED | WNOHANG | WNOWAIT) == 0) ::kill(child, SIGKILL);
  const int status = reap(child);
  if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL) result.signal = WTERMSIG(status);
  return result;
}

}  // namespace tally::checks
