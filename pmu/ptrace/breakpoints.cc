#include "pmu/ptrace/breakpoints.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "core/mapping.h"
#include "core/process/remote_syscalls.h"
#include "pmu/tracing/remapped.h"

namespace tally::pmu::ptrace {
namespace {

using process::MapEntry;

// A multiple of every page size.
constexpr uint64_t area_size = 64 << 10;

// Protection is left out: the loader takes it away for a moment to relocate code.
bool same_contents(const MapEntry& one, const MapEntry& other) {
  const auto base = [](const MapEntry& entry) {
    return entry.inode == 0 ? Address{} : entry.range.begin - entry.file_offset;
  };
  return one.inode == other.inode && one.device == other.device && base(one) == base(other);
}

uint64_t distance_between(Address one, Address other) { return std::max(one, other) - std::min(one, other); }

// Free places for an area, nearest first. Each is just below a mapping, so neither heap nor stack grows into it.
std::vector<Address> gaps_near(Tid tid, Address near) {
  std::vector<Address> gaps;
  Address free_from{area_size};
  for (const MapEntry& entry : process::read_maps(tid)) {
    const Address start = entry.range.begin - area_size;
    const bool fits = free_from + area_size <= entry.range.begin && entry.path != "[stack]";
    if (fits && distance_between(start, near) < Displaced::reach) gaps.push_back(start);
    free_from = entry.range.end;
  }
  std::ranges::sort(gaps, {}, [&](Address gap) { return std::pair(gap > near, distance_between(gap, near)); });
  return gaps;
}

// Memory that cannot be read belongs to a process that has died, which is no error.
void write_code(process::Task& task, Address address, Bytes code) {
  if (task.memory().write(address, code) || !task.memory().read_value<uint8_t>(address)) return;
  throw Error(
      fmt::format("cannot set a breakpoint at {} in process {}: its code cannot be written", hex(address), task.pid()),
      "the kernel must allow a tracer to write code (proc_mem.force_override)");
}

template <typename Map>
auto entries_in(Map& map, const AddressRange& range) {
  return std::ranges::subrange(map.lower_bound(range.begin), map.lower_bound(std::max(range.begin, range.end)));
}

Bytes replaced_part(Bytes code) { return code.first(std::min(code.size(), breakpoint_instruction().size())); }

std::vector<uint8_t> read_code(process::Task& task, Address address, size_t size) {
  std::vector<uint8_t> code(size);
  code.resize(task.memory().read(address, code));
  return code;
}

bool starts_with_breakpoint(Bytes code) { return std::ranges::equal(replaced_part(code), breakpoint_instruction()); }

bool holds_breakpoint(process::Task& task, Address address) {
  return starts_with_breakpoint(read_code(task, address, breakpoint_instruction().size()));
}

// Part of the file behind a mapping; less at its end. Nothing if its path now leads elsewhere.
std::optional<std::vector<uint8_t>> read_mapped_file(Tid tid, const MapEntry& mapping, Address address, size_t size) {
  const Fd file(::open(fmt::format("/proc/{}/root{}", tid, mapping.path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0 || status.st_ino != mapping.inode) return std::nullopt;
  std::vector<uint8_t> bytes(size);
  const auto offset = static_cast<off_t>(mapping.file_offset + (address - mapping.range.begin));
  bytes.resize(check_os(::pread(file.get(), bytes.data(), size, offset), "read {}", mapping.path));
  return bytes;
}

}  // namespace

bool Breakpoints::refresh(Tid tid, AddressRange range) {
  const bool whole = range == all_addresses;
  std::vector<MapEntry> before;
  const auto first = code_.upper_bound(range.begin);
  auto last = first;
  for (; last != code_.end() && last->second.range.overlaps(range); ++last) before.push_back(last->second);
  if (!before.empty())
    range = {std::min(range.begin, before.front().range.begin), std::max(range.end, before.back().range.end)};

  std::optional<std::vector<MapEntry>> found = whole ? process::read_maps(tid) : read_maps_in(tid, range);
  if (!found || (whole && found->empty())) return false;  // the thread has gone
  std::vector<MapEntry>& maps = *found;
  for (auto& [address, site] : entries_in(sites_, range)) {
    const MapEntry* now = process::entry_at(maps, address);
    site.written &= now != nullptr && same_contents(*now, site.mapping);
  }
  for (const Area& area : std::vector(areas_)) {
    if (range.contains(area.range.begin) && process::entry_at(maps, area.range.begin) == nullptr)
      abandon_slots(area.range);
  }
  std::erase_if(maps, [&](const MapEntry& entry) { return !entry.executable || !entry.range.overlaps(range); });
  code_.erase(first, last);
  for (MapEntry& entry : maps) {
    const Address begin = std::max(entry.range.begin, range.begin);
    entry.file_offset += begin - entry.range.begin;
    entry.range = {begin, std::min(entry.range.end, range.end)};
    has_code_in_heap_ |= entry.path == "[heap]";
    code_.emplace(entry.range.end, entry);
  }
  return before != maps;
}

const MapEntry* Breakpoints::code_at(Address address) const {
  const auto found = code_.upper_bound(address);
  return found != code_.end() && found->second.range.contains(address) ? &found->second : nullptr;
}

bool Breakpoints::overlaps_code(const AddressRange& range) const {
  const auto found = code_.upper_bound(range.begin);
  return found != code_.end() && found->second.range.overlaps(range);
}

bool Breakpoints::any_set_in(const AddressRange& range) const {
  return std::ranges::any_of(entries_in(sites_, range), [](const auto& entry) { return entry.second.set; });
}

bool Breakpoints::any_set_in_file(uint64_t inode) const {
  return std::ranges::any_of(
      sites_, [&](const auto& entry) { return entry.second.set && entry.second.mapping.inode == inode; });
}

void Breakpoints::insert(process::Task& task, Address address) {
  Site& site = sites_[address];
  site.set = true;
  if (code_at(address) == nullptr) refresh(task.tid(), {address, address + 1});
  write(task, address, site);
}

void Breakpoints::write(process::Task& task, Address address, Site& site) {
  const MapEntry* mapping = code_at(address);
  if (!site.set || site.written || mapping == nullptr) return;
  if (mapping->shared) {
    throw Error(fmt::format("cannot set a breakpoint in {}, which is mapped shared", mapping->path),
                "add '-e instructions --engine step', which changes no code");
  }
  site.mapping = *mapping;
  if (mapping->inode != 0) probed_files_->insert(mapping->inode);
  std::vector<uint8_t> code = original_code(task, address);
  if (code.size() < breakpoint_instruction().size()) return;  // its file is too short, or the process has died
  if (code != site.code) site.slot = {};
  site.code = std::move(code);
  write_code(task, address, breakpoint_instruction());
  site.written = true;
}

void Breakpoints::write_all(process::Task& task, const AddressRange& range) {
  for (auto& [address, site] : entries_in(sites_, range)) write(task, address, site);
}

void Breakpoints::lift(process::Task& task, const AddressRange& range) {
  for (auto& [address, site] : entries_in(sites_, range)) {
    if (site.written && holds_breakpoint(task, address)) write_code(task, address, replaced_part(site.code));
    site.written = false;
  }
}

void Breakpoints::remove(process::Task& task, Address address) {
  if (!is_set(address)) return;
  sites_.at(address).set = false;
  lift(task, {address, address + 1});
}

void Breakpoints::remove_all(process::Task& task) {
  for (auto& [address, site] : sites_) site.set = false;
  refresh(task.tid());
  lift(task, all_addresses);
}

// The same code as before, but for breakpoints here and perhaps at the sites that follow.
bool Breakpoints::is_copy(process::Task& task, Address address, const Site& site) const {
  std::vector<uint8_t> found = read_code(task, address, site.code.size());
  if (!starts_with_breakpoint(found) || found == site.code) return false;
  for (const auto& [at, other] : entries_in(sites_, {address, address + found.size()})) {
    const std::span<uint8_t> rest = std::span(found).subspan(at - address);
    if (starts_with_breakpoint(rest)) std::ranges::copy(replaced_part(other.code), rest.begin());
  }
  return found == site.code;
}

void Breakpoints::clean_copies(process::Task& task, const AddressRange& range) const {
  for (const auto& [address, site] : entries_in(sites_, range)) {
    const MapEntry* mapping = site.written ? nullptr : code_at(address);
    if (mapping != nullptr && is_copy(task, address, site)) write_code(task, address, replaced_part(site.code));
  }
}

void Breakpoints::abandon_slots(const AddressRange& range) {
  const auto is_hit = [&](const Area& area) { return area.range.overlaps(range); };
  for (const Area& area : areas_ | std::views::filter(is_hit)) {
    const auto slots = entries_in(slots_, area.range);
    for (const auto& [address, slot] : slots) {
      Site& site = sites_.at(slot.site);
      if (site.slot == address) site.slot = {};
    }
    slots_.erase(slots.begin(), slots.end());
  }
  std::erase_if(areas_, is_hit);
}

void Breakpoints::apply_to_child(process::Task& child) {
  if (sites_.empty()) return;
  refresh(child.tid());
  for (auto& [address, site] : sites_) {
    site.written = site.written && holds_breakpoint(child, address);
    if (site.slot) write_code(child, site.slot, slots_.at(site.slot).displaced.code);
  }
  clean_copies(child, all_addresses);
  write_all(child, all_addresses);
}

std::vector<Address> Breakpoints::follow_file(process::Task& task, uint64_t inode) {
  std::vector<Address> changed;
  for (auto& [address, site] : sites_) {
    if (!site.set || site.mapping.inode != inode || code_at(address) == nullptr) continue;
    const Address page{align_down(address.value, page_size())};
    auto wanted = read_mapped_file(task.tid(), site.mapping, page, page_size() + longest_instruction);
    if (!wanted) {
      changed.push_back(address);
      continue;
    }
    // Until the file has grown back this far, the page stays as the kernel has it.
    const size_t offset = address - page;
    if (wanted->size() < offset + site.code.size()) {
      site.written = site.written && holds_breakpoint(task, address);
      continue;
    }
    site.written = std::ranges::equal(site.code, Bytes(*wanted).subspan(offset, site.code.size()));
    if (!site.written) changed.push_back(address);
    site.set = site.written;
    wanted->resize(page_size());
    for (const auto& [at, other] : entries_in(sites_, {page, page + page_size()})) {
      if (other.written) std::ranges::copy(breakpoint_instruction(), &(*wanted)[at - page]);
    }
    if (*wanted != read_code(task, page, page_size())) write_code(task, page, *wanted);
  }
  return changed;
}

std::vector<Address> Breakpoints::find_lost(process::Task& task, const AddressRange& range) const {
  std::vector<Address> lost;
  for (const auto& [address, site] : entries_in(sites_, range)) {
    if (!site.set || code_at(address) == nullptr) continue;
    const std::vector<uint8_t> found = read_code(task, address, breakpoint_instruction().size());
    if (!found.empty() && !starts_with_breakpoint(found)) lost.push_back(address);
  }
  return lost;
}

bool Breakpoints::is_set(Address address) const {
  const auto site = sites_.find(address);
  return site != sites_.end() && site->second.set;
}

bool Breakpoints::is_written(Address address) const {
  const auto site = sites_.find(address);
  return site != sites_.end() && site->second.written;
}

bool Breakpoints::explains_trap(process::Task& task, Address address) const {
  return is_written(address) || (sites_.contains(address) && !holds_breakpoint(task, address));
}

std::vector<uint8_t> Breakpoints::original_code(process::Task& task, Address address) const {
  std::vector<uint8_t> code = read_code(task, address, longest_instruction);
  for (const auto& [at, site] : entries_in(sites_, {address, address + code.size()})) {
    const size_t offset = at - address;
    const Bytes original = site.written ? replaced_part(site.code) : Bytes{};
    std::ranges::copy(original.first(std::min(original.size(), code.size() - offset)), &code[offset]);
  }
  return code;
}

Address Breakpoints::slot_of(process::Tracer& tracer, process::Task& task, Address address) {
  if (const Address known = sites_.at(address).slot) return known;
  const Address slot = allocate_slot(tracer, task, address);
  const std::vector<uint8_t> code = original_code(task, address);
  if (!slot || code.empty()) return address;  // the process has died
  std::optional<Displaced> displaced = displace(code, address, slot);
  if (!displaced) {
    throw Error(
        fmt::format("cannot run the instruction at {} from another address, as a breakpoint needs", hex(address)),
        "choose another line, or add '-e instructions --engine step', which changes no code");
  }
  write_code(task, slot, displaced->code);
  slots_[slot] = {address, std::move(*displaced)};
  return sites_.at(address).slot = slot;
}

Address Breakpoints::allocate_slot(process::Tracer& tracer, process::Task& task, Address near) {
  for (Area& area : areas_) {
    if (area.unused == area.range.end || distance_between(area.unused, near) >= Displaced::reach) continue;
    return std::exchange(area.unused, area.unused + Displaced::largest_size);
  }
  process::RemoteSyscalls remote(tracer, task);
  int64_t result = -ENOMEM;
  // Another thread may take a gap first.
  for (const Address gap : gaps_near(task.tid(), near)) {
    result = remote.call(SYS_mmap, {gap.value, area_size, PROT_READ | PROT_EXEC,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, ~uint64_t{0}, 0});
    if (static_cast<uint64_t>(result) != gap.value) continue;
    areas_.push_back({{gap, gap + area_size}, gap + Displaced::largest_size});
    return gap;
  }
  if (result == -ESRCH || process::read_maps(task.tid()).empty()) return {};
  throw os_error(result < 0 ? static_cast<int>(-result) : ENOMEM,
                 fmt::format("map memory for breakpoints in process {}", task.pid()),
                 "its sandbox or memory limit must allow 64 KB of executable memory");
}

std::optional<Breakpoints::Place> Breakpoints::place_of(Address pc) const {
  const auto slot = slots_.find(Address{align_down(pc.value, Displaced::largest_size)});
  if (slot == slots_.end()) return std::nullopt;
  const std::vector<Displaced::Stage>& stages = slot->second.displaced.stages;
  const auto stage = std::ranges::find(stages, pc - slot->first, &Displaced::Stage::offset);
  return stage != stages.end() ? std::optional(Place{slot->second.site, *stage}) : std::nullopt;
}

void Breakpoints::unmap_slots(process::Tracer& tracer, process::Task& task) {
  process::RemoteSyscalls remote(tracer, task);
  for (const Area& area : areas_) remote.call(SYS_munmap, {area.range.begin.value, area_size});
  abandon_slots(all_addresses);
  slots_.clear();
}

}  // namespace tally::pmu::ptrace
