#include "replay/pin/initial_stack.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "replay/guest/memory.h"

namespace tally::replay {
namespace {

constexpr uint64_t string_room_step = 16 << 10;
constexpr size_t startup_random_size = 16;

}  // namespace

InitialStack::InitialStack(process::Task& task, Address end) {
  const Address start = task.registers().sp();
  const std::string bytes = read_range(task.memory(), {start, end});
  const auto from = [&](uint64_t address) {
    return std::string_view(bytes).substr(std::min<uint64_t>(address - start.value, bytes.size()));
  };
  const auto text_at = [&](uint64_t address) { return std::string(from(address).substr(0, from(address).find('\0'))); };
  Address at = start;
  const auto next = [&] {
    uint64_t word = 0;
    at = at + sizeof word;
    if (from(at.value).size() >= sizeof word) std::memcpy(&word, from(at.value).data(), sizeof word);
    return word;
  };

  for (uint64_t pointer = next(); pointer != 0; pointer = next()) arguments_.push_back(text_at(pointer));
  for (uint64_t pointer = next(); pointer != 0; pointer = next()) environment_.push_back(text_at(pointer));
  for (uint64_t type = next(); type != AT_NULL; type = next()) {
    const uint64_t value = auxiliary_.emplace_back(type, next()).second;
    if (type == AT_RANDOM) random_ = from(value).substr(0, startup_random_size);
    if (type == AT_PLATFORM) platform_ = text_at(value);
    if (type == AT_EXECFN) program_path_ = text_at(value);
  }
}

Address InitialStack::entry() const {
  const auto found = std::ranges::find(auxiliary_, uint64_t{AT_ENTRY}, &std::pair<uint64_t, uint64_t>::first);
  return {found == auxiliary_.end() ? 0 : found->second};
}

void InitialStack::move_addresses(const std::function<Address(Address)>& moved) {
  for (auto& [type, value] : auxiliary_) {
    if (type == AT_PHDR || type == AT_BASE || type == AT_ENTRY || type == AT_SYSINFO_EHDR) value = moved({value}).value;
  }
}

void InitialStack::change_program_path(const std::function<std::string(const std::string&)>& change) {
  const std::string changed = change(program_path_);
  // The interpreter comes first, and may have one argument of its own.
  const auto first_three = std::span(arguments_).first(std::min<size_t>(arguments_.size(), 3));
  std::ranges::replace(first_three, program_path_, changed);
  program_path_ = changed;
}

InitialStack::Image InitialStack::lay_out(Address end) const {
  // Offsets in `strings` become addresses once its size is known.
  std::string strings = random_;
  const auto add = [&](const std::string& text) {
    strings.append(text).push_back('\0');
    return strings.size() - text.size() - 1;
  };
  const size_t platform = add(platform_);
  std::vector<size_t> offsets;
  offsets.reserve(arguments_.size() + environment_.size());
  const size_t arguments_start = strings.size();
  for (const std::string& argument : arguments_) offsets.push_back(add(argument));
  const size_t environment_start = strings.size();
  for (const std::string& variable : environment_) offsets.push_back(add(variable));
  const size_t program_path = add(program_path_);
  const Address base = end - align_up(strings.size() + sizeof(uint64_t), string_room_step);

  std::vector<uint64_t> words = {arguments_.size()};
  for (const size_t offset : std::span(offsets).first(arguments_.size())) words.push_back(base.value + offset);
  words.push_back(0);
  for (const size_t offset : std::span(offsets).last(environment_.size())) words.push_back(base.value + offset);
  words.push_back(0);
  const size_t auxiliary_start = words.size() * sizeof(uint64_t);
  for (auto [type, value] : auxiliary_) {
    if (type == AT_RANDOM) value = base.value;
    if (type == AT_PLATFORM) value = base.value + platform;
    if (type == AT_EXECFN) value = base.value + program_path;
    words.insert(words.end(), {type, value});
  }
  words.insert(words.end(), {AT_NULL, 0});

  const size_t table_size = words.size() * sizeof(uint64_t);
  const Address start{align_down(base.value - table_size, 16)};
  std::string bytes(reinterpret_cast<const char*>(words.data()), table_size);
  bytes.resize(base - start);
  return {.start = start,
          .bytes = bytes + strings,
          .arguments = {base + arguments_start, base + environment_start},
          .environment = {base + environment_start, base + program_path},
          .auxiliary = {start + auxiliary_start, start + table_size}};
}

}  // namespace tally::replay
