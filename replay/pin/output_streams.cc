#include "replay/pin/output_streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "replay/guest/descriptors.h"

namespace tally::replay {
namespace {

constexpr unsigned stream_mode = S_IFCHR | 0600;
constexpr int stream_block_size = 4096;

// Also for a copy of the descriptor, such as a test runner keeps while it captures the output of tests.
bool is_output_stream(Tid tid, int descriptor) {
  const std::optional<struct stat> file = descriptor > 0 ? process::descriptor_status(tid, descriptor) : std::nullopt;
  if (!file) return false;
  const bool is_null = S_ISCHR(file->st_mode) && file->st_rdev == makedev(1, 3);
  if (!is_null && !is_our_stream(*file, STDOUT_FILENO) && !is_our_stream(*file, STDERR_FILENO)) return false;
  // The link's permissions are those with which the file was opened.
  struct stat link{};
  return descriptor <= STDERR_FILENO ||
         (::lstat(process::descriptor_path(tid, descriptor).c_str(), &link) == 0 && (link.st_mode & S_IRUSR) == 0);
}

bool has_empty_path(process::Task& task, const Call& call, uint64_t flags) {
  return (flags & AT_EMPTY_PATH) != 0 && task.memory().read_string(call.pointer(1), 1).empty();
}

std::optional<Address> stat_buffer(process::Task& task, const Call& call) {
  if (call.number == SYS_fstat) return call.pointer(1);
  if (call.number == SYS_newfstatat && has_empty_path(task, call, call[3])) return call.pointer(2);
  return std::nullopt;
}

bool asks_for_terminal(const Call& call) {
  // TCGETS2, whose structure the C library's headers lack.
  constexpr uint32_t wide_attributes = 0x802c542a;
  const auto request = static_cast<uint32_t>(call[1]);
  return call.number == SYS_ioctl && (request == TCGETS || request == wide_attributes || request == TIOCGWINSZ);
}

}  // namespace

std::optional<int64_t> answer_for_output(process::Task& task, const Call& call) {
  const std::optional<Address> buffer = stat_buffer(task, call);
  const bool is_statx = call.number == SYS_statx && has_empty_path(task, call, call[2]);
  const bool asks = buffer || is_statx || call.number == SYS_lseek || asks_for_terminal(call);
  if (!asks || !is_output_stream(task.tid(), call.integer(0))) return std::nullopt;
  if (buffer) {
    const struct stat status = {.st_ino = 1, .st_nlink = 1, .st_mode = stream_mode, .st_blksize = stream_block_size};
    return task.memory().write_value(*buffer, status) ? 0 : -EFAULT;
  }
  if (is_statx) {
    const struct statx status = {.stx_mask = STATX_BASIC_STATS,
                                 .stx_blksize = stream_block_size,
                                 .stx_nlink = 1,
                                 .stx_mode = stream_mode,
                                 .stx_ino = 1};
    return task.memory().write_value(call.pointer(4), status) ? 0 : -EFAULT;
  }
  return call.number == SYS_lseek ? -ESPIPE : -ENOTTY;
}

}  // namespace tally::replay
