#include "pmu/virtual/event_pipe.h"

#include <fcntl.h>
#include <poll.h>

#include "core/error.h"
#include "core/files.h"
#include "core/process/descriptors.h"
#include "core/process/proc_file.h"

namespace tally::pmu::vpmu {

EventPipe::EventPipe(Tid tid, int descriptor)
    : handle_(::open(process::descriptor_path(tid, descriptor).c_str(), O_PATH | O_CLOEXEC)) {
  if (!handle_) {
    process::check_proc_error(tid, "fd", errno);
    return;
  }
  struct stat status{};
  check_os(::fstat(handle_.get(), &status), "look at a counter's descriptor");
  inode_ = status.st_ino;
  writer_ = reopen(O_WRONLY);
}

Fd EventPipe::reopen(int access) const {
  return open_file(fmt::format("/proc/self/fd/{}", handle_.get()), access | O_NONBLOCK);
}

bool EventPipe::is_closed() const {
  const Fd temporary = writer_ ? Fd() : reopen(O_WRONLY);
  pollfd state{writer_ ? writer_.get() : temporary.get()};
  return ::poll(&state, 1, 0) > 0 && (state.revents & POLLERR) != 0;
}

// A lasting reader of our own would hide the program's last close.
void EventPipe::replace_contents(bool sends_signal) {
  const Fd both_ends = reopen(O_RDWR);
  std::array<char, 2> bytes{};
  if (::read(both_ends.get(), bytes.data(), bytes.size()) < 0 && errno != EAGAIN)
    check_os(-1, "clear a counter's descriptor");
  if (sends_signal) write_all(both_ends.get(), "w", "a counter's descriptor");
  if (sends_signal && !is_ready_) check_os(::read(both_ends.get(), bytes.data(), 1), "clear a counter's descriptor");
}

void EventPipe::wake() {
  is_ready_ = true;
  replace_contents(true);
}

void EventPipe::signal() { replace_contents(true); }

void EventPipe::clear() {
  if (std::exchange(is_ready_, false)) replace_contents(false);
}

}  // namespace tally::pmu::vpmu
