#pragma once

#include <set>

#include "pmu/observer.h"
#include "pmu/sampler/module_map.h"
#include "pmu/sampler/recorder.h"
#include "pmu/translate/code/codegen_options.h"

namespace tally::pmu::translate {

// Numbers the functions that translation meets. It follows each process's mappings as an Observer.
class FunctionTable final : public FunctionMap, public Observer {
 public:
  struct Entry {
    trace::FrameId frame{};         // if there is a recorder
    bool is_stub = false;           // of a procedure linkage table
    std::vector<uint32_t> regions;  // those of `region_names` that name it
  };

  FunctionTable(Recorder* recorder, std::span<const std::string> region_names);

  Function function_at(Pid pid, Address address) override;
  const Entry& operator[](uint32_t number) const { return entries_[number]; }
  // After the run. Throws, with suggestions, if no module that was loaded has such a function. Otherwise returns what
  // the user should know, if anything.
  std::string check_region(uint32_t region);

  Interest interest() const override { return {.code = true}; }
  void thread_started(Thread& thread, Thread* parent) override;
  void program_loaded(Thread& thread) override;
  void code_changed(Thread& thread) override;

 private:
  uint32_t number_of(Pid pid, Address address, const symbols::LoadedModule& loaded, const symbols::Symbol* symbol);
  std::span<const symbols::Vaddr> region_functions(symbols::Module& module, uint32_t region);

  Recorder* recorder_;
  std::vector<std::string> region_names_;
  std::map<std::pair<const symbols::Module*, uint32_t>, std::vector<symbols::Vaddr>> region_functions_;
  ModuleCache modules_;
  std::set<symbols::Module*> seen_;
  std::map<Pid, ModuleMap> spaces_;
  std::vector<Entry> entries_;
  std::map<std::pair<const symbols::Module*, uint64_t>, uint32_t> numbers_;
};

}  // namespace tally::pmu::translate
