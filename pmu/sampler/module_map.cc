#include "pmu/sampler/module_map.h"

#include <algorithm>

namespace tally::pmu {
namespace {

bool is_code_region(const std::pair<const Address, Region>& entry) { return entry.second.mapping.executable; }

// Deleting a file does not change what is mapped.
bool same_mapping(process::MapEntry known, const process::MapEntry& now) {
  known.deleted = now.deleted;
  return known == now;
}

}  // namespace

Region ModuleMap::describe(const process::MapEntry& mapping, std::optional<Tid> owner,
                           std::string_view build_id) const {
  symbols::Module* module = mapping.executable ? modules_->find(mapping, owner, build_id) : nullptr;
  const auto bias = module != nullptr ? module->load_bias(mapping.range.begin, mapping.file_offset) : std::nullopt;
  return {mapping, bias ? symbols::LoadedModule{module, *bias} : symbols::LoadedModule{}};
}

bool ModuleMap::read(Tid tid) {
  const std::vector<process::MapEntry> maps = process::read_maps(tid);
  if (maps.empty()) return false;
  std::map<Address, Region> fresh;
  ptrdiff_t unchanged_code = 0;
  for (const process::MapEntry& mapping : maps) {
    const auto known = regions_.find(mapping.range.end);
    const bool same = known != regions_.end() && same_mapping(known->second.mapping, mapping);
    if (same && mapping.executable) ++unchanged_code;
    fresh.emplace_hint(fresh.end(), mapping.range.end, same ? known->second : describe(mapping, tid, {}));
  }
  regions_.swap(fresh);
  return std::ranges::count_if(regions_, is_code_region) != unchanged_code ||
         std::ranges::count_if(fresh, is_code_region) != unchanged_code;
}

bool ModuleMap::map(const process::MapEntry& mapping, std::optional<Tid> owner, std::string_view build_id) {
  if (mapping.range.end <= mapping.range.begin) return false;
  const bool replaced_code = unmap(mapping.range);
  regions_.emplace(mapping.range.end, describe(mapping, owner, build_id));
  return replaced_code || mapping.executable;
}

bool ModuleMap::unmap(const AddressRange& range) {
  bool was_code = false;
  for (auto at = regions_.upper_bound(range.begin); at != regions_.end() && at->second.mapping.range.overlaps(range);) {
    const Region old = std::move(at->second);
    at = regions_.erase(at);
    was_code |= old.mapping.executable;
    if (old.mapping.range.begin < range.begin) {
      regions_.emplace(range.begin, old).first->second.mapping.range.end = range.begin;
    }
    if (range.end < old.mapping.range.end) {
      process::MapEntry& tail = regions_.emplace(old.mapping.range.end, old).first->second.mapping;
      tail.file_offset += range.end - tail.range.begin;
      tail.range.begin = range.end;
    }
  }
  return was_code;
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
