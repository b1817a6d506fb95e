#pragma once

#include <set>

#include "pmu/observer.h"
#include "pmu/sampler/module_map.h"
#include "pmu/sampler/recorder.h"
#include "pmu/translate/code/codegen_options.h"
#include "pmu/translate/tools/function_facts.h"
#include "pmu/translate/tools/own_sites.h"
#include "pmu/translate/tools/region_matcher.h"

namespace tally::pmu::translate {

// Numbers the functions that translation meets, and follows each process's mappings to do so.
class FunctionTable final : public FunctionMap {
 public:
  FunctionTable(Recorder* recorder, std::span<const std::string> region_patterns, RegionTotals& totals);

  // Fills in FunctionFacts::is_own from now on.
  void find_own_functions(OwnSites& sites) { own_sites_ = &sites; }

  Function function_at(Pid pid, Address address) override;
  const Functions& facts() const { return facts_; }

  const RegionMatcher::Matches& regions_in(symbols::Module& module) { return matcher_.in(module); }
  // After the run. See RegionMatcher::check().
  std::vector<std::string> check_regions() { return matcher_.check(seen_, unreadable_modules()); }
  std::set<std::string> unreadable_modules() const { return modules_.unreadable(); }

  ModuleMap::Changes update_mappings(Thread& thread);
  void copy_mappings(Pid parent, Pid child) { spaces_.insert_or_assign(child, space(parent)); }
  void forget_mappings(Pid pid) { spaces_.erase(pid); }
  ModuleMap& space(Pid pid) { return spaces_.try_emplace(pid, modules_).first->second; }

 private:
  uint32_t number_of(Pid pid, Address address, const symbols::LoadedModule& loaded, const symbols::Symbol* symbol);

  Recorder* recorder_;
  OwnSites* own_sites_ = nullptr;
  RegionMatcher matcher_;
  ModuleCache modules_;
  std::set<symbols::Module*> seen_;
  std::map<Pid, ModuleMap> spaces_;
  Functions facts_;
  std::map<std::pair<const symbols::Module*, uint64_t>, uint32_t> numbers_;
};

}  // namespace tally::pmu::translate
