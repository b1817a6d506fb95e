#include "replay/pin/proc_files.h"

#include <fcntl.h>

#include <climits>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "replay/guest/descriptors.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

// Empty unless the descriptor can be of one of the kernel's own files, which take no space.
std::string proc_path_of(Tid tid, int descriptor) {
  const std::optional<struct stat> file = process::descriptor_status(tid, descriptor);
  return file && (is_in_proc(file->st_dev) || (S_ISREG(file->st_mode) && file->st_blocks == 0))
             ? link_target(process::descriptor_path(tid, descriptor))
             : "";
}

bool is_directory(Content content) { return content == Content::directory || content == Content::old_directory; }

bool lists_ids(Tid tid, int descriptor) {
  const std::string path = proc_path_of(tid, descriptor);
  return path == "/proc" || path.ends_with("/task");
}

// Where the path in argument `index` starts from, if it is relative.
std::string directory_of(Tid tid, const Call& call, size_t index) {
  const bool has_descriptor = index != 0 && call.row().arguments[index - 1].role == Role::descriptor;
  const int descriptor = has_descriptor ? call.integer(index - 1) : AT_FDCWD;
  return link_target(descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", tid)
                                            : process::descriptor_path(tid, descriptor));
}

// Nothing if the file's process has gone, for which the kernel has an error of its own.
std::optional<std::string> read_proc_file(const std::string& path) {
  try {
    return read_file(path);
  } catch (const Error& error) {
    if (error.error_number() != ENOENT && error.error_number() != ESRCH && error.error_number() != EACCES) throw;
    return std::nullopt;
  }
}

}  // namespace

std::optional<int64_t> ProcFiles::on_entry(GuestThread& thread, Call& call) {
  process::Task& task = thread.task();
  bytes_read_.reset();
  const Syscall& row = call.row();
  for (size_t i = 0; i < row.arguments.size(); ++i) {
    const Argument& argument = row.arguments[i];
    if (argument.role == Role::path || argument.role == Role::changed_path) translate_path(task, call, i);
    // Leave room for the names to grow.
    if (is_directory(argument.content) && lists_ids(task.tid(), call.integer(0))) {
      call.arguments[argument.count] = static_cast<uint32_t>(call[argument.count]) / 4 * 3;
    }
  }
  return row.traits.action == Action::reads && !row.find(Role::message_flags) ? read(thread, call) : std::nullopt;
}

// A real id is never longer than a virtual one, so the new path fits in place of the old.
void ProcFiles::translate_path(process::Task& task, const Call& call, size_t index) {
  const std::string path = task.memory().read_string(call.pointer(index), PATH_MAX);
  const auto is_virtual_id = [&](std::string_view part) {
    const auto id = static_cast<int>(parse_unsigned(part, 10).value_or(0));
    return ids_.real(id) != id;
  };
  if (std::ranges::none_of(split(path, '/'), is_virtual_id)) return;
  const std::string real =
      map_ids_in_path(path, directory_of(task.tid(), call, index), [&](int id) { return ids_.real(id); });
  patches_.patch(task, call.pointer(index), as_bytes(real + '\0'));
}

// The pinned text has another length than the kernel's. So Tally copies it out, and the kernel only moves the position.
std::optional<int64_t> ProcFiles::read(GuestThread& thread, Call& call) {
  process::Task& task = thread.task();
  const int descriptor = call.integer(0);
  const std::string path = proc_path_of(task.tid(), descriptor);
  const bool describes_host = HostPinner::has_text_for(path, task.pid());
  if (!describes_host && !can_pin_text(path)) return std::nullopt;
  const auto offset = static_cast<int64_t>(call.find(Role::file_offset).value_or(-1));
  auto position = static_cast<uint64_t>(offset);
  if (offset < 0) {
    const std::string info = read_proc_file(fmt::format("/proc/{}/fdinfo/{}", task.tid(), descriptor)).value_or("");
    position = parse_unsigned(find_field(info, "pos").value_or(""), 10).value_or(0);
  }
  auto& [known_path, text] = texts_[{task.pid(), descriptor}];
  if (position == 0 || known_path != path) {
    const std::optional<std::string> real = read_proc_file(process::descriptor_path(task.tid(), descriptor));
    if (!real) return std::nullopt;
    known_path = path;
    text = describes_host ? host_.text_of(thread, path, *real) : pin_proc_text(path, *real, task.tid(), ids_, clock_);
  }

  const std::string_view rest = std::string_view(text).substr(std::min(position, text.size()));
  size_t copied = 0;
  for (const AddressRange& buffer : buffers_of(call, task.memory(), rest.size())) {
    if (!task.memory().write(buffer.begin, as_bytes(rest.substr(copied, buffer.size())))) return -EFAULT;
    copied += buffer.size();
  }
  if (rest.empty()) texts_.erase({task.pid(), descriptor});
  if (offset >= 0 || copied == 0) return copied;
  bytes_read_ = copied;
  call = {SYS_lseek, {call[0], position + copied, SEEK_SET}};
  return std::nullopt;
}

int64_t ProcFiles::on_exit(process::Task& task, const Call& call, int64_t result) {
  const std::optional<int64_t> bytes_read = std::exchange(bytes_read_, std::nullopt);
  if (result <= 0) return result;
  if (bytes_read) return *bytes_read;
  const Syscall& row = call.row();
  for (size_t i = 0; i < row.arguments.size(); ++i) {
    if (!is_directory(row.arguments[i].content) || !lists_ids(task.tid(), call.integer(0))) continue;
    const Address place = call.pointer(i);
    const std::string records =
        pin_proc_entries(read_range(task.memory(), {place, place + result}), row.arguments[i].content, ids_);
    overwrite(task.memory(), place, as_bytes(records));
    return std::ssize(records);
  }
  return result;
}

}  // namespace tally::replay
