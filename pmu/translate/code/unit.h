// A unit is a range of the program's code together with its translations: the text of one module or, for code that is
// made at run time, a fixed slice of the address space. Direct branches link only within a unit, so one can be thrown
// away without touching the others, and a forked process can share it. translator.h fills it.
#pragma once

#include <map>
#include <set>

#include "pmu/translate/code/arena.h"
#include "pmu/translate/code/codegen_options.h"
#include "pmu/translate/code/graph.h"
#include "pmu/translate/code/hints.h"
#include "pmu/translate/code/jump_profile.h"
#include "pmu/translate/code/model_sites.h"
#include "pmu/translate/code/smc_guards.h"
#include "pmu/translate/code/source.h"

namespace tally::pmu::translate {

// What linking keeps from one batch to the next.
struct PendingLinks {
  // A branch that goes to a stub for now. Those of one stub form a list, which ends at number 0.
  struct Waiter {
    uint32_t field;
    NodeId from;  // the node whose flow takes this edge, if it may become a free one
    uint32_t next;
  };

  std::vector<Waiter> waiters{1};
  std::map<std::pair<int64_t, BranchKind>, NodeId> far_exits;  // by target
};

struct UnitStatistics {
  // Each is part of the first.
  uint64_t blocks = 0;
  uint64_t blocks_from_hints = 0;
  uint64_t blocks_from_image = 0;

  // What this has gained since it was `earlier` is added to `sum`.
  void add_growth_to(UnitStatistics& sum, const UnitStatistics& earlier) const {
    sum.blocks += blocks - earlier.blocks;
    sum.blocks_from_hints += blocks_from_hints - earlier.blocks_from_hints;
    sum.blocks_from_image += blocks_from_image - earlier.blocks_from_image;
  }
};

class Unit {
 public:
  Unit(AddressRange range, bool changeable, SharedMemory memory, CodegenOptions codegen,
       std::shared_ptr<CounterPages> pages);
  // How large the arena of such a unit should be.
  static uint64_t arena_size(AddressRange range, bool changeable, const CodegenOptions& codegen);

  AddressRange range() const { return range_; }
  // Whether single blocks can go stale. In a module's text either nothing does, or everything.
  bool changeable() const { return changeable_; }
  uint32_t offset_of(Address address) const { return static_cast<uint32_t>(address - range_.begin); }
  Address address_of(uint32_t source) const { return range_.begin + source; }
  // Whether a direct branch to `source`, which may be negative or past the end, stays in the unit.
  bool holds(int64_t source) const {
    return source >= 0 && source < static_cast<int64_t>(range_.size()) &&
           source_.kind_at(static_cast<uint32_t>(source)) != PageKind::no_code;
  }
  bool covers(Address address) const { return holds(static_cast<int64_t>(address - range_.begin)); }
  // Whether a change to that memory can make a translation stale.
  bool has_code_in(AddressRange range) const;

  const CodegenOptions& codegen() const { return codegen_; }
  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  Arena& arena() { return arena_; }
  const Arena& arena() const { return arena_; }
  Source& source() { return source_; }
  const Source& source() const { return source_; }
  PendingLinks& links() { return links_; }
  const PendingLinks& links() const { return links_; }
  ModelSites& model_sites() { return model_sites_; }
  const ModelSites& model_sites() const { return model_sites_; }
  SmcGuards& guards() { return guards_; }
  Hints& hints() { return hints_; }
  const Hints& hints() const { return hints_; }
  // Reading a thread's counters adds to it.
  JumpProfile& jumps() const { return jumps_; }
  // Whether the instruction that ends at `end` is a conditional jump that gets a taken counter.
  bool counts_taken(const Decoded& instruction, uint32_t end) const;
  UnitStatistics& statistics() { return statistics_; }
  const UnitStatistics& statistics() const { return statistics_; }
  // The cache offsets of the prefixes that have been made, by body and number of instructions.
  std::map<std::pair<NodeId, unsigned>, uint32_t>& prefixes() { return prefixes_; }

  // In instructions.
  size_t longest_batch() const { return longest_batch(range_, changeable_); }
  // Enough for any one batch.
  bool has_room() const { return arena_.room() >= longest_batch() * worst_size(codegen_); }
  // Half of the arena is kept for what this run needs, so that no list of hints, and no image, can fill all of it.
  bool is_half_empty() const { return arena_.room() > arena_.range().size() / 2; }
  bool has_hints() const { return !hints_.coming().empty() && is_half_empty(); }

  // One bit for each source byte: whether a live block starts there or, during a batch, an instruction of it.
  bool is_marked(uint32_t source) const { return (marks_.data()[source / 8] >> source % 8 & 1) != 0; }
  void mark(uint32_t source) { marks_.data()[source / 8] |= static_cast<uint8_t>(1U << source % 8); }
  void unmark(uint32_t source) { marks_.data()[source / 8] &= static_cast<uint8_t>(~(1U << source % 8)); }

  // False if that instruction is translated already, without a probe that meets those needs.
  bool add_probe(uint32_t source, InlineNeeds needs);
  InlineNeeds probe_needs(uint32_t source) const { return probes_.at(source); }
  bool has_probes() const { return !probes_.empty(); }
  bool has_probe(uint32_t source) const { return !probes_.empty() && probes_.contains(source); }

  // A block has been made whose code depends on more than the unit's own bytes.
  void note_undecodable() { has_undecodable_ = true; }
  void note_straddling() { straddles_end_ = true; }
  // Whether its translations would hold for the same bytes in another process, and in another run.
  bool is_movable() const;
  bool is_reusable() const;
  // Gives a movable unit, whose counters have been released, to a process that has mapped its module and its arena at
  // those places. False, with nothing changed, if an operand would be out of reach.
  bool move_to(Address code, Address arena, CodegenOptions codegen, std::shared_ptr<CounterPages> pages);
  // Roughly, in bytes.
  size_t memory_used() const;

  // Makes blocks of a changeable unit stop at their guards, to be translated again. A range stops being code as well.
  void invalidate(AddressRange range);
  void invalidate(NodeId guard);

 private:
  static size_t longest_batch(AddressRange range, bool changeable);
  static size_t worst_size(const CodegenOptions& codegen);

  AddressRange range_;
  bool changeable_;
  CodegenOptions codegen_;
  Arena arena_;
  ModelSites model_sites_;
  Graph graph_;
  Source source_;
  Mapping marks_;
  PendingLinks links_;
  SmcGuards guards_{graph_, arena_.code()};
  Hints hints_;
  mutable JumpProfile jumps_;
  UnitStatistics statistics_;
  std::map<uint32_t, InlineNeeds> probes_;
  std::map<std::pair<NodeId, unsigned>, uint32_t> prefixes_;
  bool has_undecodable_ = false;
  bool straddles_end_ = false;
};

}  // namespace tally::pmu::translate
