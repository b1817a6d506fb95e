#include "pmu/translate/supervisor/spare_memory.h"

#include "pmu/translate/supervisor/remote_memory.h"
#include "pmu/translate/supervisor/runtime_tables.h"

namespace tally::pmu::translate {

const Fd& SpareMemory::runtime_tables() {
  if (runtime_tables_) return runtime_tables_;
  Fd file = create_memory_file(TALLY_RUNTIME_END - TALLY_DIRECTORY_COUNT);
  bool is_whole = static_cast<bool>(file);
  RuntimeTables::fill_empty([&](Address address, Bytes bytes) {
    const auto offset = static_cast<off_t>(address.value - TALLY_DIRECTORY_COUNT);
    is_whole = is_whole && ::pwrite(file.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes);
  });
  if (is_whole) runtime_tables_ = std::move(file);
  return runtime_tables_;
}

void SpareMemory::add_area(ThreadArea&& area) {
  if (areas_.size() < most_areas && area.memory().file()) areas_.push_back(std::move(area).release());
}

std::optional<SharedMemory> SpareMemory::take_area() {
  if (areas_.empty()) return std::nullopt;
  ThreadArea area(std::move(areas_.back()));
  areas_.pop_back();
  area.clear();
  return std::move(area).release();
}

}  // namespace tally::pmu::translate
