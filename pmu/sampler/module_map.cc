#include "pmu/sampler/module_map.h"

#include <sys/uio.h>

#include <algorithm>

#include "core/symbols/jit_dump.h"
#include "pmu/observer.h"
#include "pmu/tracing/machine_code.h"
#include "pmu/tracing/remapped.h"

namespace tally::pmu {
namespace {

constexpr AddressRange all_addresses{{0}, {UINT64_MAX}};

// Deleting a file does not change what is mapped.
bool same_mapping(process::MapEntry known, const process::MapEntry& now) {
  known.deleted = now.deleted;
  return known == now;
}

// Whether a process has these instructions at an address. A copy of code includes the breakpoints that were in it.
bool holds_code(Tid owner, Address address, Bytes code) {
  constexpr size_t piece_size = size_t{16} << 10;
  const Bytes breakpoint = breakpoint_instruction();
  std::vector<uint8_t> piece;
  size_t breakpoints = 0;
  for (size_t done = 0; done < code.size(); done += piece.size()) {
    piece.resize(std::min(piece_size, code.size() - done));
    const iovec here{piece.data(), piece.size()};
    const iovec there{reinterpret_cast<void*>(address.value + done), piece.size()};
    if (::process_vm_readv(raw(owner), &here, 1, &there, 1, 0) != std::ssize(piece)) return false;
    for (size_t i = 0; i < piece.size(); ++i) {
      if (piece[i] == code[done + i]) continue;
      if (piece[i] != breakpoint[(address.value + done + i) % breakpoint.size()]) return false;
      ++breakpoints;
    }
  }
  // Compilers fill their empty memory with breakpoints.
  return breakpoints < code.size() / 2;
}

}  // namespace

ModuleMap::Changes ModuleMap::update(Thread& thread) {
  const Tid tid = thread.task().tid();
  const std::optional<std::vector<AddressRange>> ranges = regions_.empty() ? std::nullopt : thread.remapped();
  if (!ranges) return read_all(tid);
  for (const AddressRange& range : *ranges) {
    if (const auto now = read_maps_in(tid, range)) replace(range, *now, tid, false);
  }
  return take_changes();
}

ModuleMap::Changes ModuleMap::read_all(Tid tid) {
  const std::vector<process::MapEntry> maps = process::read_maps(tid);
  if (!maps.empty()) replace(all_addresses, maps, tid, true);
  return take_changes();
}

void ModuleMap::replace(const AddressRange& range, std::span<const process::MapEntry> now, Tid tid, bool trust_known) {
  Address done = range.begin;
  for (const process::MapEntry& mapping : now) {
    if (done < mapping.range.begin) unmap({done, mapping.range.begin});
    done = mapping.range.end;
    const auto known = regions_.find(mapping.range.end);
    if (trust_known && known != regions_.end() && same_mapping(known->second.mapping, mapping)) continue;
    insert(mapping, {.owner = tid});
  }
  if (done < range.end) unmap({done, range.end});
}

bool ModuleMap::map(const process::MapEntry& mapping, const MappingOrigin& origin) {
  if (mapping.range.end <= mapping.range.begin) return false;
  std::erase_if(unsure_, [&](const auto& entry) { return entry.second.mapping.range.overlaps(mapping.range); });
  insert(mapping, origin);
  return take_changes().code_changed;
}

bool ModuleMap::advance_to(uint64_t time) {
  if (unsure_.empty() || unsure_.begin()->first > time) return false;
  while (!unsure_.empty() && unsure_.begin()->first <= time)
    insert(std::move(unsure_.extract(unsure_.begin()).mapped()));
  return take_changes().code_changed;
}

void ModuleMap::insert(const process::MapEntry& mapping, const MappingOrigin& origin) {
  if (!mapping.executable) return insert({mapping});
  if (symbols::is_jit_dump(mapping.path)) {
    jit_dump_ = mapping.path;
    return insert({mapping});
  }
  // A change of protection can split a mapping whose file can no longer be opened.
  const Region* before = region_at(mapping.range.begin);
  if (mapping.deleted && before != nullptr && before->loaded.module != nullptr &&
      before->mapping.inode == mapping.inode &&
      before->mapping.range.begin - before->mapping.file_offset == mapping.range.begin - mapping.file_offset) {
    return insert({mapping, before->loaded});
  }
  const auto [module, valid_from] = modules_->find(mapping, origin);
  const auto bias = module != nullptr ? module->load_bias(mapping.range.begin, mapping.file_offset) : std::nullopt;
  if (!bias)
    return insert({mapping, origin.owner ? moved_text(mapping.range, *origin.owner) : symbols::LoadedModule{}});
  remember_text({module, *bias});
  if (!origin.time || valid_from <= *origin.time) return insert({mapping, {module, *bias}});
  insert({mapping});
  unsure_.emplace(valid_from, Region{mapping, {module, *bias}});
}

void ModuleMap::insert(Region region) {
  const Address end = region.mapping.range.end;
  unmap(region.mapping.range);
  count(region, 1);
  regions_.emplace(end, std::move(region));
}

void ModuleMap::unmap(const AddressRange& range) {
  for (auto at = regions_.upper_bound(range.begin); at != regions_.end() && at->second.mapping.range.overlaps(range);) {
    const Region old = std::move(at->second);
    at = regions_.erase(at);
    count(old, -1);
    if (old.mapping.range.begin < range.begin) {
      regions_.emplace(range.begin, old).first->second.mapping.range.end = range.begin;
      count(old, 1);
    }
    if (range.end < old.mapping.range.end) {
      process::MapEntry& tail = regions_.emplace(old.mapping.range.end, old).first->second.mapping;
      tail.file_offset += range.end - tail.range.begin;
      tail.range.begin = range.end;
      count(old, 1);
    }
  }
}

void ModuleMap::count(const Region& region, int regions) {
  code_changed_ = code_changed_ || region.mapping.executable;
  if (region.loaded.module == nullptr) return;
  const Key key{region.loaded.module, region.loaded.bias};
  was_loaded_.try_emplace(key, region_counts_.contains(key));
  if ((region_counts_[key] += regions) == 0) region_counts_.erase(key);
}

ModuleMap::Changes ModuleMap::take_changes() {
  Changes changes{.code_changed = std::exchange(code_changed_, false)};
  for (const auto& [key, was_loaded] : std::exchange(was_loaded_, {})) {
    if (was_loaded == region_counts_.contains(key)) continue;
    (was_loaded ? changes.removed : changes.added).push_back({key.first, key.second});
  }
  std::ranges::sort(changes.added, {}, &symbols::LoadedModule::bias);
  return changes;
}

void ModuleMap::remember_text(const symbols::LoadedModule& loaded) {
  for (const symbols::Segment& segment : loaded.module->segments()) {
    if (!segment.executable) continue;
    const Address begin{segment.address + loaded.bias};
    const Address end = begin + segment.file_size;
    for (auto at = texts_.upper_bound(begin); at != texts_.end() && at->second.begin < end;) at = texts_.erase(at);
    texts_.insert_or_assign(end, Text{begin, loaded});
  }
}

symbols::LoadedModule ModuleMap::moved_text(const AddressRange& range, Tid owner) const {
  const auto text = texts_.upper_bound(range.begin);
  if (text == texts_.end() || range.end <= text->second.begin) return {};
  const symbols::LoadedModule& loaded = text->second.loaded;
  const Address begin = std::max(range.begin, text->second.begin);
  const Bytes code = loaded.module->bytes_at(begin.value - loaded.bias, std::min(range.end, text->first) - begin);
  return holds_code(owner, begin, code) ? loaded : symbols::LoadedModule{};
}

const Region* ModuleMap::region_at(Address address) const {
  const auto found = regions_.upper_bound(address);
  return found != regions_.end() && found->second.mapping.range.contains(address) ? &found->second : nullptr;
}

std::optional<symbols::LoadedModule> ModuleMap::code_at(Address address) const {
  const Region* region = region_at(address);
  if (region == nullptr || !region->mapping.executable) return std::nullopt;
  return region->loaded;
}

symbols::LoadedModule ModuleMap::module_around(Address address) const {
  // A module's data lies within a few mappings of its code: .bss is at most four after it, and headers one before.
  constexpr int reach = 6;
  auto at = regions_.upper_bound(address);
  for (int i = 0; i < reach && at != regions_.begin(); ++i) --at;
  for (int i = 0; i < 2 * reach && at != regions_.end(); ++i, ++at) {
    const symbols::LoadedModule& loaded = at->second.loaded;
    const auto holds = [&](const symbols::Segment& segment) {
      return address.value - loaded.bias - segment.address < segment.memory_size;
    };
    if (loaded.module != nullptr && std::ranges::any_of(loaded.module->segments(), holds)) return loaded;
  }
  return {};
}

std::vector<symbols::LoadedModule> ModuleMap::loaded_modules() const {
  std::vector<symbols::LoadedModule> all;
  for (const auto& [end, region] : regions_) {
    const symbols::LoadedModule& loaded = region.loaded;
    const bool repeats = !all.empty() && all.back().module == loaded.module && all.back().bias == loaded.bias;
    if (loaded.module != nullptr && !repeats) all.push_back(loaded);
  }
  return all;
}

}  // namespace tally::pmu
