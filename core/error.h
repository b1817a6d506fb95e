#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>

namespace tally {

// The one exception type. Library code throws it and never prints it; main() prints it once.
// Expected outcomes, such as an unsupported event or a tracee that has gone, are return values instead.
class Error : public std::runtime_error {
 public:
  // `cause` says what failed on what, in lower case and with no full stop. `remedy` says what to do about it.
  explicit Error(const std::string& cause, std::string remedy = {}, int error_number = 0)
      : std::runtime_error(cause), remedy_(std::move(remedy)), error_number_(error_number) {}

  const std::string& remedy() const { return remedy_; }
  int error_number() const { return error_number_; }

  // The exit status that this error calls for, or 0 for the usual one of the command that met it.
  int exit_status() const { return exit_status_; }
  Error with_exit_status(int status) && {
    exit_status_ = status;
    return std::move(*this);
  }

 private:
  std::string remedy_;
  int error_number_;
  int exit_status_ = 0;
};

// "cannot OPERATION: REASON". With no `remedy`, the usual one for that errno is filled in.
Error os_error(int error_number, std::string_view operation, std::string remedy = {});

// Passes on the result of a system call, or throws os_error(errno, ...) if it is negative.
template <typename Result, typename... Args>
Result check_os(Result result, fmt::format_string<Args...> operation, Args&&... args) {
  if (result >= 0) return result;
  const int error_number = errno;
  throw os_error(error_number, fmt::format(operation, std::forward<Args>(args)...));
}

// Repeats a system call for as long as signals interrupt it.
template <typename Call>
auto retry_interrupted(const Call& call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

}  // namespace tally
