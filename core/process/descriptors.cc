#include "core/process/descriptors.h"

#include <algorithm>

#include "core/files.h"
#include "core/process/proc_file.h"
#include "core/text.h"

namespace tally::process {

std::string descriptor_path(Tid tid, int descriptor) { return fmt::format("/proc/{}/fd/{}", tid, descriptor); }

std::optional<struct stat> descriptor_status(Tid tid, int descriptor) {
  struct stat status{};
  if (::stat(descriptor_path(tid, descriptor).c_str(), &status) == 0) return status;
  // Other errors may be those of the file itself, such as one on a server that has gone.
  if (errno == ENOMEM) check_proc_error(tid, "fd", errno);
  return std::nullopt;
}

// The link has the permissions with which the descriptor was opened.
bool is_open_for_writing(Tid tid, int descriptor) {
  struct stat link{};
  return ::lstat(descriptor_path(tid, descriptor).c_str(), &link) == 0 && (link.st_mode & S_IWUSR) != 0;
}

bool can_write_to(Tid tid, uint64_t inode) {
  return std::ranges::any_of(list_proc_folder(tid, "fd"), [&](int descriptor) {
    const std::optional<struct stat> file = descriptor_status(tid, descriptor);
    return file && S_ISREG(file->st_mode) && file->st_ino == inode && is_open_for_writing(tid, descriptor);
  });
}

std::optional<Tid> memory_behind(Tid tid, int descriptor) {
  const std::string path = link_target(descriptor_path(tid, descriptor));
  const std::vector<std::string_view> parts = split(path, '/');
  if (!path.starts_with("/proc/") || parts.back() != "mem") return std::nullopt;
  const std::optional<uint64_t> id = parse_unsigned(parts[parts.size() - 2], 10);
  return id ? std::optional(Tid{static_cast<int>(*id)}) : std::nullopt;
}

}  // namespace tally::process
