#include "pmu/translate/supervisor/exposure.h"

#include <algorithm>

#include "core/process/descriptors.h"

namespace tally::pmu::translate {

void Exposure::add_code(const process::MapEntry& code, std::span<const process::MapEntry> maps, Tid tid) {
  if (code.inode == 0 || code.shared) return;
  code_files_.insert(code.inode);
  const auto is_view = [&](const process::MapEntry& entry) {
    return entry.shared && entry.writable && entry.inode == code.inode && entry.device == code.device;
  };
  if (std::ranges::any_of(maps, is_view) || process::can_write_to(tid, code.inode)) open_files_.insert(code.inode);
}

}  // namespace tally::pmu::translate
