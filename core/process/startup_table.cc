#include "core/process/startup_table.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <utility>

namespace tally::process {

StartupTable::StartupTable(Task& task) : task_(task) {
  std::array<uint64_t, 512> words{};
  Address at = task.registers().sp();
  size_t used = words.size();
  const auto next = [&] {
    if (used == words.size()) {
      words = {};
      task.memory().read(std::exchange(at, at + sizeof words),
                         {reinterpret_cast<uint8_t*>(words.data()), sizeof words});
      used = 0;
    }
    return words[used++];
  };
  pointers_.push_back(next());
  for (int terminators = 0; terminators < 2;) {
    if (pointers_.emplace_back(next()) == 0) ++terminators;
  }
  for (uint64_t type = next(); type != AT_NULL; type = next()) auxiliary_.emplace_back(type, next());
}

std::optional<uint64_t> StartupTable::auxiliary(uint64_t type) const {
  const auto found = std::ranges::find(auxiliary_, type, &std::pair<uint64_t, uint64_t>::first);
  return found == auxiliary_.end() ? std::nullopt : std::optional(found->second);
}

std::string StartupTable::auxiliary_bytes() const {
  const std::string entries(reinterpret_cast<const char*>(auxiliary_.data()), std::span(auxiliary_).size_bytes());
  return entries + std::string(sizeof(Elf64_auxv_t), '\0');
}

void StartupTable::keep(std::span<const uint64_t> types) {
  decltype(auxiliary_) kept;
  for (const uint64_t type : types) {
    if (const auto value = auxiliary(type)) kept.emplace_back(type, *value);
  }
  auxiliary_ = std::move(kept);
}

void StartupTable::set(uint64_t type, uint64_t value) {
  std::erase_if(auxiliary_, [&](const auto& entry) { return entry.first == type; });
  auxiliary_.emplace_back(type, value);
}

void StartupTable::hide_vdso() {
  std::erase_if(auxiliary_, [](const auto& entry) { return entry.first == AT_SYSINFO_EHDR; });
}

void StartupTable::store() {
  // The kernel puts the random bytes below everything else that the table points to.
  const std::optional<uint64_t> end = auxiliary(AT_RANDOM);
  if (!end) return;
  std::vector<uint64_t> words = pointers_;
  for (const auto& [type, value] : auxiliary_) words.insert(words.end(), {type, value});
  words.insert(words.end(), {AT_NULL, 0});

  const uint64_t size = words.size() * sizeof(uint64_t);
  const Address old_start = task_.registers().sp();
  const Address start{align_down(*end - size, 16)};
  task_.memory().write(old_start, std::vector<uint8_t>(*end - old_start.value));
  task_.memory().write(start, {reinterpret_cast<const uint8_t*>(words.data()), size});
  task_.change_registers().set_sp(start);
}

}  // namespace tally::process
