#include "pmu/translate/supervisor/exposure.h"

#include "core/process/descriptors.h"

namespace tally::pmu::translate {

void Exposure::add_code(const process::MapEntry& code, Tid tid) {
  if (code.inode == 0 || code.shared) return;
  code_files_.insert(code.inode);
  if (process::can_write_to(tid, code.inode)) open_files_.insert(code.inode);
}

}  // namespace tally::pmu::translate
