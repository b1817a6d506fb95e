// The breakpoints of one address space.
//
// A breakpoint is never lifted to let a thread past, since other threads could then slip by. The thread runs a copy
// of the instruction instead, from a slot in memory that is mapped at the first hit. That also makes a hit cost one
// stop, not two.
//
// A breakpoint is *set* from insert() to remove(). It is *written* to memory only while there is code at its address,
// and is taken out around each call that changes that memory, so that the kernel neither drops nor moves it unseen.
#pragma once

#include <map>
#include <set>

#include "core/process/maps.h"
#include "core/process/tracer.h"
#include "pmu/tracing/machine_code.h"

namespace tally::pmu::ptrace {

inline constexpr AddressRange all_addresses{{0}, {UINT64_MAX}};

class Breakpoints {
 public:
  // The inode of each file that gets a breakpoint is added to `probed_files`.
  explicit Breakpoints(std::set<uint64_t>& probed_files) : probed_files_(&probed_files) {}

  // Where a thread that is in a slot stands in the program.
  struct Place {
    Address site;
    Displaced::Stage stage;
  };

  // Rereads some mappings. True if executable ones have changed.
  bool refresh(Tid tid, AddressRange range = all_addresses);
  bool overlaps_code(const AddressRange& range) const;
  bool has_code_in_heap() const { return has_code_in_heap_; }
  bool any_set_in(const AddressRange& range) const;

  void insert(process::Task& task, Address address);
  void remove(process::Task& task, Address address);
  void remove_all(process::Task& task);
  // Makes a forked child's memory agree with this copy of its parent's table, which may be newer than the fork.
  void apply_to_child(process::Task& child);

  // Before memory changes: takes the breakpoints out of it, though they stay set. No other thread may run there.
  void lift(process::Task& task, const AddressRange& range);
  // When memory is about to lose its contents. The slots in it are made again elsewhere.
  void abandon_slots(const AddressRange& range);
  // After a change and refresh(): takes out the breakpoints that the program has copied there along with its code.
  void clean_copies(process::Task& task, const AddressRange& range) const;
  // Then writes those that are set.
  void write_all(process::Task& task, const AddressRange& range);

  // A page that holds a breakpoint is a private copy, which writes to the file do not reach, and which truncation
  // drops. This makes such pages agree with the file again. Returns the breakpoints whose code is no longer the same.
  std::vector<Address> follow_file(process::Task& task, uint64_t inode);
  bool any_set_in_file(uint64_t inode) const;
  // Those that should be in memory, and are not.
  std::vector<Address> find_lost(process::Task& task, const AddressRange& range) const;

  bool is_set(Address address) const;
  bool is_written(Address address) const;
  // Whether a trap there is ours. A thread can trap just before a breakpoint is taken out, and be heard of after.
  bool explains_trap(process::Task& task, Address address) const;

  // Where the copy of a breakpoint's instruction is. The task must be at a stop that allows RemoteSyscalls.
  Address slot_of(process::Tracer& tracer, process::Task& task, Address address);
  std::optional<Place> place_of(Address pc) const;
  // For when no thread is in a slot, or will be again.
  void unmap_slots(process::Tracer& tracer, process::Task& task);
  bool has_slots() const { return !areas_.empty(); }

 private:
  // It is kept after remove(), to recognise late traps and copies.
  struct Site {
    std::vector<uint8_t> code;  // the program's own, as far as the longest instruction reaches
    process::MapEntry mapping;
    bool set = true;
    bool written = false;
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

  const process::MapEntry* code_at(Address address) const;
  void write(process::Task& task, Address address, Site& site);
  bool is_copy(process::Task& task, Address address, const Site& site) const;
  std::vector<uint8_t> original_code(process::Task& task, Address address) const;
  Address allocate_slot(process::Tracer& tracer, process::Task& task, Address near);

  std::map<Address, Site> sites_;
  std::map<Address, Slot> slots_;  // never reused: a thread may sleep in one for any length of time
  std::vector<Area> areas_;
  std::map<Address, process::MapEntry> code_;  // the executable mappings, or pieces of them, by end address
  bool has_code_in_heap_ = false;
  std::set<uint64_t>* probed_files_;
};

}  // namespace tally::pmu::ptrace
