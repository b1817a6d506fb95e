// One address space of the program: its units, the runtime's tables of them, and its thread areas.
#pragma once

#include "pmu/translate/cache/translations.h"
#include "pmu/translate/code/flow.h"
#include "pmu/translate/supervisor/exposure.h"

namespace tally::pmu::translate {

class GuestThread;

class AddressSpace {
 public:
  // A unit that no branch leads to any more. Each thread that may still be in it holds a reference.
  struct Retired {
    std::shared_ptr<Unit> unit;
    bool mapped = true;
  };

  // For a program that has just been loaded. Maps the runtime.
  AddressSpace(const CodegenOptions& codegen, Translations& translations, process::Tracer& tracer, process::Task& task);
  // The copy that fork has made for `child`. It shares the units of modules, and translates other code anew.
  std::shared_ptr<AddressSpace> fork(process::Task& child) const;

  const CodegenOptions& codegen() const { return *codegen_; }
  // For the units that are made from now on.
  void set_codegen(const CodegenOptions& codegen) { codegen_ = &codegen; }
  // The address of a system call instruction that is always there.
  static Address syscall_instruction() { return runtime_address(tally_runtime_syscall); }

  // The live units.
  const std::vector<std::shared_ptr<Unit>>& units() const { return units_; }
  Unit* unit_for(Address code) const;
  // Looks at the memory map, and makes a unit if there is code at that address. The task must be able to make calls.
  Unit* discover(Address code, process::Task& task);
  // Translates one hint, if any is left, and by preference for the unit whose arena holds `near`.
  bool take_hint(Address near, const process::Task& reader) const;
  // Live or retired.
  Unit* unit_with_arena_at(Address cache) const;

  // Takes a unit out of the directory. unlink() must follow.
  std::shared_ptr<Retired> retire(const Unit& unit, const process::Memory& memory);
  // Removes from the shared tables whatever leads into a retired unit.
  void unlink(const Retired& retired, const process::Memory& memory) const;
  // Frees the retired units that no thread refers to.
  void collect();
  // The program is about to unmap or replace this range.
  void give_up(AddressRange range);

  // Null if the task has died. It must be able to make calls.
  std::shared_ptr<ThreadArea> take_area(process::Task& task);
  void give_back(std::shared_ptr<ThreadArea> area) { free_areas_.push_back(std::move(area)); }
  // The runtime and the thread areas, which cannot be moved.
  bool needs(AddressRange range) const;
  std::vector<AddressRange> own_memory() const;

  std::vector<GuestThread*>& threads() { return threads_; }
  std::set<Address>& probes() { return probes_; }
  Exposure& exposure() { return exposure_; }

 private:
  AddressSpace(const AddressSpace&) = default;

  // With no `module_key` the unit is changeable. A key of 0 keeps it out of the cache.
  Unit* add_unit(AddressRange range, std::optional<uint64_t> module_key, std::span<const process::MapEntry> maps,
                 process::Task& task);
  Unit* add_module(std::span<const process::MapEntry> maps, const process::MapEntry& text, Address code,
                   process::Task& task);
  void list(const Unit& unit, const process::Memory& memory);

  const CodegenOptions* codegen_;
  Translations* translations_;
  process::Tracer* tracer_;
  uint64_t program_ = 0;  // tells the cache which program uses a library
  std::shared_ptr<CounterPages> counter_pages_ = std::make_shared<CounterPages>();
  std::vector<std::shared_ptr<Unit>> units_;
  std::vector<const Unit*> directory_;  // null for a vacant entry
  std::vector<std::shared_ptr<Retired>> retired_;
  std::vector<AddressRange> to_unmap_;
  std::vector<AddressRange> areas_;  // those inherited through fork too
  std::vector<std::shared_ptr<ThreadArea>> free_areas_;
  std::vector<GuestThread*> threads_;
  std::set<Address> probes_;
  Exposure exposure_;
};

}  // namespace tally::pmu::translate
