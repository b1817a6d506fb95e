// One address space of the program: its units, its thread areas, and the rest of Tally's memory in it.
#pragma once

#include <bitset>

#include "pmu/translate/cache/translations.h"
#include "pmu/translate/code/thread_area.h"
#include "pmu/translate/supervisor/exposure.h"
#include "pmu/translate/supervisor/range_map.h"
#include "pmu/translate/supervisor/remote_memory.h"
#include "pmu/translate/supervisor/runtime_tables.h"
#include "pmu/translate/supervisor/spare_memory.h"

namespace tally::pmu::translate {

class GuestThread;

// Where a function takes a task, that is one of this address space's, and must be able to make calls.
class AddressSpace {
 public:
  // What all address spaces of a run share.
  struct Services {
    process::Tracer& tracer;
    Translations& translations;
    SpareMemory& spare_memory;
    ResourceLimits& limits;
  };
  // A unit that no branch leads to any more. Each thread that may still be in it holds a reference.
  struct Retired {
    std::shared_ptr<Unit> unit;
    bool is_mapped = true;
  };

  struct Probe {
    size_t code_hash = 0;  // of the code that was there when it was added
    InlineNeeds needs = 0;
  };

  // For a program that has just been loaded, or that is `running` natively. Its runtime must be mapped.
  AddressSpace(CodegenOptions codegen, Services services, process::Task& task, bool running = false);
  AddressSpace& operator=(const AddressSpace&) = delete;
  ~AddressSpace();
  // The copy that fork has made for `child`. It shares the units of modules, and translates other code anew.
  std::shared_ptr<AddressSpace> fork(process::Task& child) const;

  // For the units that are made from now on.
  CodegenOptions& codegen() { return codegen_; }
  // The same for each address space that has run the same executable.
  uint64_t program() const { return program_; }
  std::vector<GuestThread*>& threads() { return threads_; }
  std::map<Address, Probe>& probes() { return probes_; }
  Exposure& exposure() { return exposure_; }

  // The live units: all, and those whose code or arena overlaps a range.
  std::vector<std::shared_ptr<Unit>> units() const;
  std::vector<std::shared_ptr<Unit>> units_in(AddressRange range) const;
  Unit* unit_for(Address code) const;
  // Live or retired.
  Unit* unit_with_arena_at(Address cache) const;
  // Looks at the memory map, and makes a unit if there is code at that address.
  Unit* discover(Address code, process::Task& task);
  // Looks again at which pages around an address of the unit are executable.
  void refresh_pages(Unit& unit, Address code, Tid tid) const;
  // A unit that has hints left, by preference the one whose arena holds `near`.
  Unit* unit_with_hints(Address near);

  // Takes a unit out of the directory. unlink() must follow.
  std::shared_ptr<Retired> retire(const Unit& unit, const process::Memory& memory);
  // Removes whatever leads into retired units from the tables that threads share, and from unused thread areas.
  void unlink(const process::Memory& memory) const;
  // Frees the retired units that no thread refers to.
  void collect();
  // The program is about to unmap or replace this range, in which there may be arenas of retired units.
  void give_up(AddressRange range);
  // A child that is forked from now on will not have the code in this range.
  void lose_at_fork(AddressRange range) { lost_at_fork_.push_back(range); }

  // Null if the task has died.
  std::shared_ptr<ThreadArea> take_area(process::Task& task);
  void give_back(std::shared_ptr<ThreadArea> area) { free_areas_.push_back(std::move(area)); }
  // From now on that call stops in every thread. SeccompRule::any stands for all.
  void watch_syscall(long number);
  bool has_code_on_heap() const { return has_code_on_heap_; }

  // Tally's memory, in address order. It is `fixed` if it cannot be given up: the runtime and the thread areas.
  std::vector<AddressRange> own_memory(AddressRange within = {{0}, {UINT64_MAX}}) const;
  uint64_t own_size() const { return own_size_; }
  bool overlaps_own_memory(AddressRange range) const { return own_.overlaps(range); }
  bool overlaps_fixed_memory(AddressRange range) const;

 private:
  struct OwnMemory {
    bool is_fixed = false;
    Unit* unit = nullptr;  // for an arena that is not yet waiting to be unmapped
  };

  AddressSpace(const AddressSpace&) = default;

  Unit* add_module(const process::MapEntry& text, Address code, process::Task& task);
  // `idle` is moved there if it can be.
  std::unique_ptr<Unit> make_unit(AddressRange range, bool changeable, process::Task& task,
                                  std::unique_ptr<Unit> idle = nullptr);
  std::vector<AddressRange> taken_for_arenas(bool changeable) const;
  Unit* add_unit(std::unique_ptr<Unit> unit, Translations::Key key, const process::Memory& memory);
  void mark_code_pages(Unit& unit, std::span<const process::MapEntry> maps) const;
  void add_own(AddressRange range, OwnMemory memory);
  void remove_own(AddressRange range);
  void apply_watched(const ThreadArea& area) const;

  CodegenOptions codegen_;
  Services services_;
  uint64_t program_ = 0;  // tells the cache which program uses a library
  std::shared_ptr<CounterPages> counter_pages_ = std::make_shared<CounterPages>();
  RuntimeTables tables_;
  // A slice of changeable code can have modules in its range, and those have their own pages.
  RangeMap<std::shared_ptr<Unit>> modules_;
  RangeMap<std::shared_ptr<Unit>> slices_;
  std::vector<Unit*> with_hints_;
  std::vector<std::shared_ptr<Retired>> retired_;
  RangeMap<OwnMemory> own_;
  uint64_t own_size_ = 0;
  Address last_module_arena_;
  std::vector<AddressRange> to_unmap_;
  std::vector<AddressRange> lost_at_fork_;
  size_t areas_made_ = 0;  // those inherited through fork too
  std::vector<std::weak_ptr<ThreadArea>> areas_;
  std::vector<std::shared_ptr<ThreadArea>> free_areas_;
  std::bitset<256> watched_;
  bool has_code_on_heap_ = false;
  std::vector<GuestThread*> threads_;
  std::map<Address, Probe> probes_;
  Exposure exposure_;
};

}  // namespace tally::pmu::translate
