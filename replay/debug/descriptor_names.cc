#include "replay/debug/descriptor_names.h"

#include <fcntl.h>
#include <sys/ioctl.h>

namespace tally::replay {

void DescriptorNames::note_call(const Call& call, int64_t result, std::string path) {
  const int first = call.integer(0);
  // Even a close that fails frees the number.
  if (call.number == SYS_close) names_.erase(first);
  if (result < 0) return;
  const auto opened = static_cast<int>(result);
  switch (call.number) {
    case SYS_creat: names_[opened] = {std::move(path)}; break;
    case SYS_open: names_[opened] = {std::move(path), (call[1] & O_CLOEXEC) != 0}; break;
    case SYS_openat:
      if (first != AT_FDCWD && !path.starts_with('/')) {
        if (name_of(first).empty()) break;
        path = fmt::format("{}/{}", name_of(first), path);
      }
      names_[opened] = {std::move(path), (call[2] & O_CLOEXEC) != 0};
      break;
    case SYS_dup:
    case SYS_dup2: duplicate(first, opened, false); break;
    case SYS_dup3: duplicate(first, opened, (call[2] & O_CLOEXEC) != 0); break;
    case SYS_fcntl:
      if (call[1] == F_DUPFD || call[1] == F_DUPFD_CLOEXEC) duplicate(first, opened, call[1] == F_DUPFD_CLOEXEC);
      if (call[1] == F_SETFD) set_closing(first, (call[2] & FD_CLOEXEC) != 0);
      break;
    case SYS_ioctl:
      if (call[1] == FIOCLEX || call[1] == FIONCLEX) set_closing(first, call[1] == FIOCLEX);
      break;
    case SYS_close_range:
      std::erase_if(names_, [&](const auto& entry) {
        return entry.first >= first && static_cast<uint32_t>(entry.first) <= static_cast<uint32_t>(call[1]);
      });
      break;
    default: break;
  }
}

void DescriptorNames::note_exec() {
  std::erase_if(names_, [](const auto& entry) { return entry.second.closes_on_exec; });
}

std::string_view DescriptorNames::name_of(int descriptor) const {
  const auto found = names_.find(descriptor);
  return found != names_.end() ? std::string_view(found->second.path) : std::string_view();
}

void DescriptorNames::duplicate(int original, int copy, bool closes_on_exec) {
  if (copy != original) names_[copy] = {std::string(name_of(original)), closes_on_exec};
}

void DescriptorNames::set_closing(int descriptor, bool closes_on_exec) {
  if (const auto found = names_.find(descriptor); found != names_.end()) found->second.closes_on_exec = closes_on_exec;
}

}  // namespace tally::replay
