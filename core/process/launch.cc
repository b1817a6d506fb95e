#include "core/process/launch.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "core/error.h"
#include "core/files.h"
#include "core/process/own_limits.h"
#include "core/text.h"

namespace tally::process {
namespace {

constexpr int status_not_executable = 126;
constexpr int status_not_found = 127;

struct LaunchFailure {
  int error_number;
  bool in_exec;
};

// 0 if `path` can be run, and otherwise an errno.
int why_not_runnable(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return ::access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

Error cannot_run(const std::string& name, int error_number, std::string remedy) {
  const bool missing = error_number == ENOENT || error_number == ENOTDIR;
  return os_error(error_number, "run " + name, std::move(remedy))
      .with_exit_status(missing ? status_not_found : status_not_executable);
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

LaunchFailure prepare_and_exec(const Command& command, const char* path, char** arguments, char** environment) {
  for (const auto& step : command.before_exec) {
    if (const int error = step(); error != 0) return {error, false};
  }
  restore_inherited_limits();
  // Unlike execve, this hands a script with no "#!" line to the shell.
  ::execvpe(path, arguments, environment);
  return {errno, true};
}

}  // namespace

std::string find_program(const std::string& name) {
  const std::string make_executable = "name a program that you may execute (chmod +x)";
  if (name.find('/') != std::string::npos) {
    const int error = why_not_runnable(name);
    if (error != 0) throw cannot_run(name, error, error == EACCES ? make_executable : "");
    return name;
  }
  const std::string search = environment_value("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  std::string forbidden;
  for (const std::string_view directory : split(search, ':')) {
    std::string path = fmt::format("{}/{}", directory.empty() ? "." : directory, name);
    const int error = why_not_runnable(path);
    if (error == 0) return path;
    if (error == EACCES && forbidden.empty() && path_exists(path)) forbidden = path;
  }
  if (!forbidden.empty()) throw cannot_run(forbidden, EACCES, make_executable);
  throw Error(fmt::format("cannot run {}: command not found", name),
              why_not_runnable(name) == 0 ? fmt::format("write ./{} for the one in this directory", name)
                                          : "check its spelling, install it, or give its path")
      .with_exit_status(status_not_found);
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

Child::Child(const Command& command) : orphans_(command.orphans) {
  if (command.arguments.empty()) throw Error("there is no command to run", "put one after --");
  path_ = find_program(command.arguments.front());
  std::vector<char*> arguments = c_strings(command.arguments);
  std::vector<char*> environment;
  if (command.environment) environment = c_strings(*command.environment);
  Pipe gate = make_pipe();
  Pipe failure = make_pipe();
  // If our parent left SIGCHLD ignored, the kernel would throw the exit status away.
  static const bool ignored_sigchld = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;

  pid_ = Pid{check_os(::fork(), "start a process")};
  if (raw(pid_) == 0) {
    if (ignored_sigchld) std::signal(SIGCHLD, SIG_IGN);
    gate.write_end.reset();
    char go = 0;
    if (retry_interrupted([&] { return ::read(gate.read_end.get(), &go, 1); }) == 1) {
      const LaunchFailure why = prepare_and_exec(command, path_.c_str(), arguments.data(),
                                                 command.environment ? environment.data() : environ);
      retry_interrupted([&] { return ::write(failure.write_end.get(), &why, sizeof why); });
    }
    ::_exit(status_not_found);
  }
  gate_ = std::move(gate.write_end);
  failure_ = std::move(failure.read_end);
}

Child::~Child() {
  if (!gate_) return;
  ::kill(raw(pid_), SIGKILL);
  retry_interrupted([&] { return ::waitpid(raw(pid_), nullptr, 0); });
}

void Child::release() {
  write_all(gate_.get(), "!", "to the new process");
  gate_.reset();
}

void Child::check_exec() {
  LaunchFailure why{};
  const ssize_t got = retry_interrupted([&] { return ::read(failure_.get(), &why, sizeof why); });
  if (check_os(got, "learn whether {} has started", path_) != sizeof why) return;
  retry_interrupted([&] { return ::waitpid(raw(pid_), nullptr, 0); });
  if (!why.in_exec) {
    throw os_error(why.error_number, "prepare the process for " + path_,
                   "a container or sandbox may forbid seccomp filters; --engine step needs none");
  }
  throw cannot_run(path_, why.error_number,
                   why.error_number == ENOENT ? "its interpreter or dynamic loader is missing; install that" : "");
}

}  // namespace tally::process
