#include "pmu/file_copies.h"

#include <map>
#include <mutex>

namespace tally::pmu {
namespace {

// The copies are found through /proc/PID/maps, so this table is as global as the file system.
std::mutex originals_mutex;
std::map<std::string, std::string> originals;

}  // namespace

FileCopyName::FileCopyName(std::string copy, std::string original) : copy_(std::move(copy)) {
  const std::lock_guard guard(originals_mutex);
  originals[copy_] = std::move(original);
}

FileCopyName::~FileCopyName() {
  const std::lock_guard guard(originals_mutex);
  originals.erase(copy_);
}

std::string original_path_of(const std::string& path) {
  const std::lock_guard guard(originals_mutex);
  const auto found = originals.find(path);
  return found == originals.end() ? path : found->second;
}

}  // namespace tally::pmu
