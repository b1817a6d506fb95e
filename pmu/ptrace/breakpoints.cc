#include "pmu/ptrace/breakpoints.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/error.h"
#include "core/process/remote_syscalls.h"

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

}  // namespace

bool Breakpoints::refresh(Tid tid) {
  std::vector<MapEntry> maps = process::read_maps(tid);
  if (maps.empty()) return false;
  std::erase_if(sites_, [&](const auto& site) {
    const MapEntry* now = process::entry_at(maps, site.first);
    return now == nullptr || !same_contents(*now, site.second.mapping);
  });
  std::erase_if(areas_, [&](const Area& area) { return process::entry_at(maps, area.range.begin) == nullptr; });
  std::erase_if(maps, [](const MapEntry& entry) { return !entry.executable; });
  code_.swap(maps);
  return code_ != maps;
}

bool Breakpoints::overlaps_code(const AddressRange& range) const {
  return std::ranges::any_of(code_, [&](const MapEntry& entry) { return entry.range.overlaps(range); });
}

void Breakpoints::insert(process::Task& task, Address address) {
  if (is_set(address)) return;
  if (!sites_.contains(address)) {
    if (process::entry_at(code_, address) == nullptr) refresh(task.tid());
    const MapEntry* mapping = process::entry_at(code_, address);
    std::vector<uint8_t> original(breakpoint_instruction().size());
    if (mapping == nullptr || task.memory().read(address, original) != original.size()) return;
    if (mapping->shared) {
      throw Error(fmt::format("cannot set a breakpoint in {}, which is mapped shared", mapping->path),
                  "add '-e instructions --engine step', which changes no code");
    }
    sites_[address] = {std::move(original), *mapping};
  }
  sites_[address].set = true;
  write_code(task, address, breakpoint_instruction());
}

void Breakpoints::remove(process::Task& task, Address address) {
  if (!is_set(address)) return;
  Site& site = sites_.at(address);
  site.set = false;
  task.memory().write(address, site.original);
}

void Breakpoints::remove_all(process::Task& task) {
  refresh(task.tid());
  for (const auto& [address, site] : sites_) remove(task, address);
}

void Breakpoints::apply_to_child(process::Task& child) {
  if (sites_.empty()) return;
  refresh(child.tid());
  for (auto& [address, site] : sites_) {
    const Bytes wanted = site.set ? breakpoint_instruction() : site.original;
    std::vector<uint8_t> found(wanted.size());
    child.memory().read(address, found);
    if (!std::ranges::equal(found, wanted)) child.memory().write(address, wanted);
    if (!site.slot) continue;
    const bool mapped =
        std::ranges::any_of(areas_, [slot = site.slot](const Area& area) { return area.range.contains(slot); });
    if (mapped) {
      child.memory().write(site.slot, slots_.at(site.slot).displaced.code);
    } else {
      slots_.erase(std::exchange(site.slot, {}));
    }
  }
}

bool Breakpoints::is_set(Address address) const {
  const auto site = sites_.find(address);
  return site != sites_.end() && site->second.set;
}

bool Breakpoints::was_removed(Address address) const {
  const auto site = sites_.find(address);
  return site != sites_.end() && !site->second.set &&
         !std::ranges::equal(site->second.original, breakpoint_instruction());
}

std::vector<uint8_t> Breakpoints::original_code(process::Task& task, Address address) const {
  std::vector<uint8_t> code(longest_instruction);
  code.resize(task.memory().read(address, code));
  for (auto site = sites_.lower_bound(address); site != sites_.end() && site->first < address + code.size(); ++site) {
    const size_t offset = site->first - address;
    const Bytes original = site->second.original;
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
  for (const Area& area : std::exchange(areas_, {})) remote.call(SYS_munmap, {area.range.begin.value, area_size});
  slots_.clear();
}

}  // namespace tally::pmu::ptrace
