#include "pmu/translate/supervisor/exposure.h"

#include "core/files.h"
#include "core/process/descriptors.h"
#include "core/text.h"

namespace tally::pmu::translate {

void Exposure::add_code(const process::MapEntry& code, Tid tid) {
  if (code.inode == 0 || code.shared) return;
  code_files_.insert(code.inode);
  if (process::can_write_to(tid, code.inode)) open_files_.insert(code.inode);
  covers_any_ = covers_any_ || covers(code);
}

void Exposure::look_back(Tid tid) {
  for (const process::MapEntry& entry : process::read_maps(tid)) {
    if (entry.shared && entry.writable) share_file(entry.inode);
  }
  for (const std::string& name : list_directory(fmt::format("/proc/{}/fd", tid))) {
    const auto descriptor = static_cast<int>(parse_unsigned(name, 10).value_or(0));
    if (process::memory_behind(tid, descriptor) && process::is_open_for_writing(tid, descriptor)) open_memory();
  }
}

bool Exposure::open_file(uint64_t inode) {
  if (!code_files_.contains(inode)) return false;
  covers_any_ = true;
  return open_files_.insert(inode).second;
}

bool Exposure::open_memory() {
  covers_any_ = true;
  return !std::exchange(memory_is_open_, true);
}

}  // namespace tally::pmu::translate
