#include "pmu/sampler/stack_sources.h"

#include <algorithm>
#include <cstring>

namespace tally::pmu {
namespace {

std::optional<uint64_t> word_within(Bytes bytes, uint64_t offset) {
  uint64_t word = 0;
  if (bytes.size() < sizeof word || offset > bytes.size() - sizeof word) return std::nullopt;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

}  // namespace

symbols::DwarfRegisters dwarf_registers(const process::Registers& registers) {
  symbols::DwarfRegisters all{};
  for (size_t i = 0; i < process::Registers::dwarf_register_count; ++i) all[i] = registers.dwarf_register(i);
  return all;
}

std::optional<uint64_t> LiveStack::read_word(Address address) {
  if (const auto word = word_within(Bytes(buffer_).first(held_.size()), address - held_.begin)) return word;
  // Reading a page maps it, which would take a fault from the program: so stay within the page that is needed.
  const Address start{align_down(address.value, buffer_.size())};
  if (address - start > buffer_.size() - sizeof(uint64_t)) return memory_.read_value<uint64_t>(address);
  held_ = {start, start + memory_.read(start, buffer_)};
  return word_within(Bytes(buffer_).first(held_.size()), address - start);
}

std::optional<uint64_t> CopiedStack::read_word(Address address) { return word_within(bytes_, address - start_); }

}  // namespace tally::pmu
