#include "pmu/translate/tools/function_table.h"

#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "core/symbols/names.h"
#include "pmu/translate/tools/stack_probes.h"

namespace tally::pmu::translate {

FunctionTable::FunctionTable(Recorder* recorder, std::span<const std::string> region_names)
    : recorder_(recorder), region_names_(region_names.begin(), region_names.end()) {}

ModuleMap::Changes FunctionTable::update_mappings(Thread& thread) {
  ModuleMap::Changes changes = space(thread.task().pid()).update(thread);
  for (const symbols::LoadedModule& loaded : changes.added) seen_.insert(loaded.module);
  return changes;
}

FunctionMap::Function FunctionTable::function_at(Pid pid, Address address) {
  const ModuleMap& mappings = space(pid);
  const symbols::LoadedModule loaded = mappings.code_at(address).value_or(symbols::LoadedModule{});
  if (loaded.module == nullptr) {
    if (const auto range = recorder_ != nullptr ? recorder_->compiled_function(pid, address) : std::nullopt) {
      return {number_of(pid, range->begin, loaded, nullptr), *range, true};
    }
    // Unless its JIT says where its functions begin, each mapping of generated code counts as one function.
    const Region* region = mappings.region_at(address);
    const AddressRange range = region != nullptr ? region->mapping.range : AddressRange{address, address + 1};
    return {number_of(pid, range.begin, loaded, nullptr), range};
  }
  const symbols::Symbol* symbol = loaded.module->function_at(address.value - loaded.bias);
  if (symbol == nullptr) return {number_of(pid, address, loaded, nullptr), {address, address + 1}};
  const Address start{symbol->address + loaded.bias};
  return {number_of(pid, start, loaded, symbol), {start, start + symbol->size}, !symbols::is_cold_part(symbol->name)};
}

uint32_t FunctionTable::number_of(Pid pid, Address address, const symbols::LoadedModule& loaded,
                                  const symbols::Symbol* symbol) {
  // All of a module's code that is in no function shares one number.
  uint64_t place = loaded.module == nullptr ? address.value : (symbol != nullptr ? symbol->address : 0);
  // A JIT puts new functions at old addresses, and each has a frame of its own.
  if (loaded.module == nullptr && recorder_ != nullptr) place = trace::row(recorder_->frame_at(pid, address));
  const auto [found, added] = numbers_.try_emplace({loaded.module, place}, facts_.size());
  if (!added) return found->second;
  FunctionFacts& entry = facts_.emplace_back();
  if (recorder_ != nullptr) entry.frame = recorder_->frame_at(pid, address);
  entry.is_own = own_sites_ != nullptr && own_sites_->frame_at(pid, address) != trace::FrameId::none;
  entry.is_generated = loaded.module == nullptr;
  if (symbol == nullptr) return found->second;
  if (entry.is_own) entry.tail_calls = own_sites_->find_tail_calls(pid, loaded, *symbol);
  entry.is_stub = symbol->kind == symbols::SymbolKind::plt_stub;
  entry.role = stack_role_of(*loaded.module, *symbol);
  for (uint32_t region = 0; region < region_names_.size() && !entry.is_stub; ++region) {
    const auto matches = region_functions(*loaded.module, region);
    if (std::ranges::count(matches, symbol->address) != 0) entry.regions.push_back(region);
  }
  return found->second;
}

// By address, since a function may have several names.
std::span<const symbols::Vaddr> FunctionTable::region_functions(symbols::Module& module, uint32_t region) {
  const auto [found, added] = region_functions_.try_emplace({&module, region});
  if (!added) return found->second;
  for (const symbols::Symbol& symbol : module.find_functions(region_names_[region])) {
    if (symbol.kind == symbols::SymbolKind::ifunc) {
      throw Error(
          fmt::format("cannot count region {}: it only chooses among other functions when the program is loaded",
                      region_names_[region]),
          "name the one that runs here, which 'tally record --exact' shows");
    }
    // In Go, the symbol that is found begins after the function's stack check.
    const symbols::Symbol* whole = module.function_at(symbol.address);
    found->second.push_back(whole != nullptr ? whole->address : symbol.address);
  }
  return found->second;
}

std::string FunctionTable::check_region(uint32_t region) {
  const std::string& name = region_names_[region];
  bool exists = false;
  bool inlined = false;
  for (symbols::Module* module : seen_) {
    const bool here = !region_functions(*module, region).empty();
    exists = exists || here;
    inlined = inlined || (here && module->debug_file().empty() && !module->find_inlined(name).empty());
  }
  if (exists)
    return inlined ? fmt::format("region {} leaves out the copies of that function that were inlined", name) : "";
  if (const std::set<std::string> unreadable = unreadable_modules(); !unreadable.empty()) {
    throw Error(fmt::format("cannot count region {}: {}", name, *unreadable.begin()), "make the file readable");
  }
  std::vector<std::string> names;
  for (symbols::Module* module : seen_) {
    if (!module->find_inlined(name).empty()) {
      throw Error(fmt::format("cannot count region {}: the function exists only inlined in others", name),
                  "mark it noinline, or use tally_region_begin() from <tally/region.h>");
    }
    std::ranges::move(module->function_names(), std::back_inserter(names));
  }
  throw Error(fmt::format("cannot count region {}: the program loaded no function of that name", name),
              suggest(name, names, "see 'tally inspect PROGRAM' for its functions"));
}

}  // namespace tally::pmu::translate
