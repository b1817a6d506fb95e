#include "replay/pin/inputs.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/files.h"
#include "core/process/names.h"
#include "replay/guest/descriptors.h"

namespace tally::replay {
namespace {

constexpr size_t most_inputs = 40;

struct InputCall {
  long number;
  const char* input;
  bool can_be_pinned;
};

constexpr auto input_calls = std::to_array<InputCall>({
    {SYS_clock_gettime, "the clock", true},
    {SYS_gettimeofday, "the clock", true},
    {SYS_time, "the clock", true},
    {SYS_times, "the clock", true},
    {SYS_getrusage, "resource usage", true},
    {SYS_alarm, "a timer", true},
    {SYS_setitimer, "a timer", true},
    {SYS_timer_settime, "a timer", true},
    {SYS_getrandom, "random bytes", true},
    {SYS_getpid, "process ids", true},
    {SYS_getppid, "process ids", true},
    {SYS_gettid, "process ids", true},
    {SYS_getcpu, "the current CPU", true},
    {SYS_clone, "the order of threads and processes", true},
    {SYS_clone3, "the order of threads and processes", true},
    {SYS_fork, "the order of threads and processes", true},
    {SYS_timerfd_settime, "a timer descriptor", false},
    {SYS_io_uring_enter, "asynchronous I/O", false},
    {SYS_io_getevents, "asynchronous I/O", false},
    {SYS_inotify_add_watch, "changes to files", false},
    {SYS_sched_getaffinity, "the number of CPUs", false},
    {SYS_sysinfo, "the size of memory", false},
    {SYS_connect, "a socket's peer", false},
    {SYS_accept, "a socket's peer", false},
    {SYS_accept4, "a socket's peer", false},
});

// "/proc/4711/maps" is the same input in every run.
std::string without_process_id(const std::string& path) {
  constexpr std::string_view prefix = "/proc/";
  const size_t end = path.find_first_not_of("0123456789", prefix.size());
  if (!path.starts_with(prefix) || end == prefix.size() || end == std::string::npos) return path;
  return "/proc/PID" + path.substr(end);
}

}  // namespace

void Inputs::call_finished(process::Task& task, const Call& call, int64_t result) {
  if (found_.size() >= most_inputs) return;
  if (call.reads() && result > 0) return note_read(task, call.integer(0));
  const auto* known = std::ranges::find(input_calls, call.number, &InputCall::number);
  if (known == input_calls.end() || (pinned_ && known->can_be_pinned) || (result < 0 && result != -EINPROGRESS)) return;
  add(fmt::format("{} ({})", known->input, process::syscall_name(call.number)));
}

void Inputs::note_read(process::Task& task, int descriptor) {
  const std::optional<struct stat> file = process::descriptor_status(task.tid(), descriptor);
  if (!file) return;
  if (!S_ISREG(file->st_mode) && !is_memory_device(*file) && is_our_stream(*file, STDIN_FILENO)) {
    return add("standard input, in the pieces in which it arrived");
  }
  const bool is_device = S_ISCHR(file->st_mode) && (is_random_device(*file) ? !pinned_ : !is_memory_device(*file));
  // The kernel's own files take no space.
  if (!is_device && (!S_ISREG(file->st_mode) || file->st_blocks != 0)) return;
  const std::string path = link_target(process::descriptor_path(task.tid(), descriptor));
  if (is_device || path.starts_with("/proc/") || path.starts_with("/sys/")) add(without_process_id(path));
}

void Inputs::instruction(Varying kind) {
  if (reads_timestamp(kind)) add(fmt::format("the time stamp counter ({})", to_string(kind)));
  if (reads_randomness(kind)) add(fmt::format("random bytes ({})", to_string(kind)));
}

}  // namespace tally::replay
