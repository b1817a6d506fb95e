#include "pmu/translate/supervisor/runtime_tables.h"

#include <algorithm>

#include "core/error.h"

namespace tally::pmu::translate {
namespace {

struct DirectoryEntry {
  uint64_t begin;
  uint64_t size;  // 0 if it is vacant
  uint64_t arena;
};
static_assert(sizeof(DirectoryEntry) == TALLY_DIRECTORY_ENTRY_SIZE);
constexpr size_t most_units = (TALLY_RUNTIME_SCRATCH - TALLY_DIRECTORY) / sizeof(DirectoryEntry);

Address directory_entry(size_t index) { return Address{TALLY_DIRECTORY} + index * sizeof(DirectoryEntry); }

void vacate(size_t index, const process::Memory& memory) {
  memory.write_value(directory_entry(index) + offsetof(DirectoryEntry, size), uint64_t{0});
}

}  // namespace

// The program cannot unmap the runtime, so a write here fails only if the process has gone, and then nothing matters.

void RuntimeTables::list(const Unit& unit, const process::Memory& memory, bool has_readers) {
  // A reader could be half-way through a vacant entry, so those are reused only as a last resort.
  const bool appends = has_readers && directory_.size() < most_units;
  const auto index =
      static_cast<size_t>((appends ? directory_.end() : std::ranges::find(directory_, nullptr)) - directory_.begin());
  if (index == most_units) {
    throw Error(fmt::format("the program has more than {} pieces of code mapped", most_units), "use --engine step");
  }
  if (index == directory_.size()) directory_.emplace_back();
  directory_[index] = &unit;
  memory.write_value(directory_entry(index),
                     DirectoryEntry{unit.range().begin.value, unit.range().size(), unit.arena().range().begin.value});
  memory.write_value({TALLY_DIRECTORY_COUNT}, uint64_t{directory_.size()});
}

void RuntimeTables::unlist(const Unit& unit, const process::Memory& memory) {
  const auto listed = std::ranges::find(directory_, &unit);
  *listed = nullptr;
  vacate(listed - directory_.begin(), memory);
}

void RuntimeTables::forget_targets(const process::Memory& memory) {
  fill_empty([&](Address address, Bytes bytes) { memory.write(address, bytes); });
}

void RuntimeTables::fill_empty(const std::function<void(Address, Bytes)>& write) {
  constexpr size_t table_size = TALLY_CALL_TABLE - TALLY_JUMP_TABLE;
  std::vector<uint64_t> part(8192);
  for (const auto& [table, routine] : {std::pair{TALLY_JUMP_TABLE, &tally_runtime_jump_empty[0]},
                                       std::pair{TALLY_CALL_TABLE, &tally_runtime_call_empty[0]}}) {
    std::ranges::fill(part, runtime_address(routine).value);
    const Bytes bytes = bytes_in<uint64_t>(part);
    for (size_t done = 0; done < table_size; done += bytes.size()) write(Address{done} + table, bytes);
  }
}

RuntimeTables RuntimeTables::of_child(const process::Memory& memory, const std::function<const Unit*(Address)>& keep) {
  std::vector<DirectoryEntry> entries(
      std::min<size_t>(memory.read_value<uint64_t>({TALLY_DIRECTORY_COUNT}).value_or(0), most_units));
  memory.read(directory_entry(0),
              {reinterpret_cast<uint8_t*>(entries.data()), entries.size() * sizeof(DirectoryEntry)});
  RuntimeTables tables;
  bool dropped = false;
  for (const DirectoryEntry& entry : entries) {
    const Unit* const unit = entry.size != 0 ? keep({entry.arena}) : nullptr;
    if (entry.size != 0 && unit == nullptr) {
      vacate(tables.directory_.size(), memory);
      dropped = true;
    }
    tables.directory_.push_back(unit);
  }
  if (dropped) forget_targets(memory);
  return tables;
}

}  // namespace tally::pmu::translate
