#include "pmu/translate/tools/function_table.h"

#include "core/symbols/names.h"
#include "pmu/translate/tools/stack_probes.h"

namespace tally::pmu::translate {

FunctionTable::FunctionTable(Recorder* recorder, std::span<const std::string> region_patterns, RegionTotals& totals)
    : recorder_(recorder), matcher_(region_patterns, totals) {}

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
  const RegionMatcher::Matches& matches = matcher_.in(*loaded.module);
  if (const auto match = matches.find(symbol->address); match != matches.end()) entry.regions = match->second;
  return found->second;
}

}  // namespace tally::pmu::translate
