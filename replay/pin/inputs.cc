#include "replay/pin/inputs.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/files.h"
#include "core/process/names.h"
#include "core/text.h"
#include "replay/guest/descriptors.h"
#include "replay/pin/virtual_machine.h"

namespace tally::replay {
namespace {

constexpr size_t most_inputs = 40;

std::string_view describe_input(Input input) {
  switch (input) {
    case Input::none: return "";
    case Input::clock: return "the clock";
    case Input::resource_usage: return "resource usage";
    case Input::timer: return "a timer";
    case Input::random_bytes: return "random bytes";
    case Input::ids: return "process ids";
    case Input::current_cpu: return "the current CPU";
    case Input::order_of_threads: return "the order of threads and processes";
    case Input::asynchronous_io: return "asynchronous I/O";
    case Input::file_changes: return "changes to files";
    case Input::number_of_cpus: return "the number of CPUs";
    case Input::size_of_memory: return "the size of memory";
    case Input::peer: return "a socket's peer";
  }
  return "";
}

// "/proc/4711/maps" is the same input in every run.
std::string without_ids(const std::string& path) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, '/')) {
    const bool is_number = path.starts_with("/proc/") && parse_unsigned(part, 10);
    const bool is_id = is_number && (parts.size() == 2 || parts.back() == "task");
    parts.emplace_back(is_id ? (parts.size() == 2 ? "PID" : "TID") : part);
  }
  return join(parts, "/");
}

}  // namespace

void Inputs::call_finished(process::Task& task, const Call& call, int64_t result) {
  if (found_.size() >= most_inputs) return;
  if (call.does(Action::reads) && result > 0) return note_read(task, call.integer(0));
  const Input input = call.traits().input;
  if (input == Input::none || (pinned_ && input < Input::asynchronous_io) || (result < 0 && result != -EINPROGRESS))
    return;
  add(fmt::format("{} ({})", describe_input(input), process::syscall_name(call.number)));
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
  if (pinned_ && VirtualMachine::has_text_for(path)) return;
  if (is_device || path.starts_with("/proc/") || path.starts_with("/sys/")) add(without_ids(path));
}

void Inputs::instruction(Varying kind) {
  if (reads_timestamp(kind)) add(fmt::format("the time stamp counter ({})", to_string(kind)));
  if (reads_randomness(kind)) add(fmt::format("random bytes ({})", to_string(kind)));
}

}  // namespace tally::replay
