// The breakpoints of one address space.
//
// A breakpoint is never lifted to let a thread past, since other threads could then slip by. The thread runs a copy
// of the instruction instead, from a slot in memory that is mapped at the first hit. That also makes a hit cost one
// stop, not two.
#pragma once

#include <map>

#include "core/process/maps.h"
#include "core/process/tracer.h"
#include "pmu/tracing/machine_code.h"

namespace tally::pmu::ptrace {

class Breakpoints {
 public:
  // Where a thread that is in a slot stands in the program.
  struct Place {
    Address site;
    Displaced::Stage stage;
  };

  // Rereads the mappings, and forgets the breakpoints whose code has gone. True if executable mappings have changed.
  bool refresh(Tid tid);
  bool overlaps_code(const AddressRange& range) const;

  void insert(process::Task& task, Address address);
  void remove(process::Task& task, Address address);
  void remove_all(process::Task& task);
  // Makes a forked child's memory agree with this copy of its parent's table, which may be newer than the fork.
  void apply_to_child(process::Task& child);

  bool is_set(Address address) const;
  // A thread can trap just before a breakpoint is removed, and be heard of after.
  bool was_removed(Address address) const;

  // Where the copy of a breakpoint's instruction is. The task must be at a stop that allows RemoteSyscalls.
  Address slot_of(process::Tracer& tracer, process::Task& task, Address address);
  std::optional<Place> place_of(Address pc) const;
  // For when no thread is in a slot, or will be again.
  void unmap_slots(process::Tracer& tracer, process::Task& task);
  bool has_slots() const { return !areas_.empty(); }

 private:
  struct Site {
    std::vector<uint8_t> original;
    process::MapEntry mapping;
    bool set = true;
    Address slot;
  };
  struct Slot {
    Address site;
    Displaced displaced;
  };
  struct Area {
    AddressRange range;
    Address unused;
  };

  std::vector<uint8_t> original_code(process::Task& task, Address address) const;
  Address allocate_slot(process::Tracer& tracer, process::Task& task, Address near);

  std::map<Address, Site> sites_;
  std::map<Address, Slot> slots_;  // never reused: a thread may sleep in one for any length of time
  std::vector<Area> areas_;
  std::vector<process::MapEntry> code_;
};

}  // namespace tally::pmu::ptrace
