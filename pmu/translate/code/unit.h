// A unit is a range of the program's code together with its translations: the text of one module or, for code that is
// made at run time, a fixed slice of the address space. Direct branches link only within a unit, so one can be thrown
// away without touching the others, and a forked process can share it.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "pmu/translate/code/arena.h"
#include "pmu/translate/code/codegen_options.h"
#include "pmu/translate/code/graph.h"
#include "pmu/translate/code/source.h"

namespace tally::pmu::translate {

// What a thread was missing when it stopped.
struct Request {
  uint32_t source = 0;
  BranchKind branch = BranchKind::jump;
  // `link` is a way in for the branches that wait at a stub. A target_check includes an entry, and all include the
  // block.
  enum Need : uint8_t { block, link, entry, target_check } need = block;

  // The thread can ask again at little cost, so code that it may well skip is left for then.
  bool sparing = false;

  bool operator==(const Request& other) const {
    return source == other.source && branch == other.branch && need == other.need;
  }
};

class Unit {
 public:
  Unit(AddressRange range, bool changeable, SharedMemory memory, const CodegenOptions& codegen,
       std::shared_ptr<CounterPages> pages);

  AddressRange range() const { return range_; }
  // Whether single blocks can go stale. In a module's text nothing does, or everything.
  bool changeable() const { return changeable_; }
  uint32_t offset_of(Address address) const { return static_cast<uint32_t>(address - range_.begin); }
  Address address_of(uint32_t source) const { return range_.begin + source; }
  const CodegenOptions& codegen() const { return codegen_; }
  const Graph& graph() const { return graph_; }
  const Arena& arena() const { return arena_; }
  Source& source() { return source_; }
  const Source& source() const { return source_; }
  // Whether `address` is in code that this unit translates.
  bool covers(Address address) const { return holds(static_cast<int64_t>(address - range_.begin)); }

  // Enough for any one batch.
  static size_t least_room(const CodegenOptions& codegen);
  bool has_room() const { return arena_.room() >= least_room(codegen_); }
  // Makes what is requested, and more of the code around it, unless it is there. Needs has_room().
  // Returns the block's first node, or no_node if there is no code to read.
  NodeId translate(const Request& request, const process::Task& reader);
  uint64_t block_count() const { return block_count_; }

  // Hints are what earlier runs requested, in order. They are translated ahead of need.
  void set_hints(std::vector<Request> hints) { hints_ = std::move(hints); }
  // Half of the arena is kept for what this run needs, so that an overgrown list cannot fill every one that is made.
  bool has_hints() const { return next_hint_ < hints_.size() && arena_.room() > arena_.range().size() / 2; }
  void take_hint(const process::Task& reader);
  uint64_t blocks_from_hints() const { return blocks_from_hints_; }
  // For later runs. Empty if the hints foresaw everything.
  std::vector<Request> better_hints() const;

  // An image is all the translations of a module's unit. See unit_image.cc.
  bool suits_image() const;
  // It borrows from the unit.
  NewEntry image() const;
  // Into a new unit. False if the image is of other code, or cannot be moved here.
  bool load_image(Entry& entry, const process::Memory& memory);
  uint64_t blocks_from_image() const { return blocks_from_image_; }

  // False if that instruction is translated already, without a probe.
  bool add_probe(uint32_t source);
  bool has_probe(uint32_t source) const { return !probes_.empty() && probes_.contains(source); }

  bool has_code_in(AddressRange range) const;
  // Makes the blocks of a changeable unit stop at their SMC guards, to be translated again.
  void invalidate(AddressRange range);
  void invalidate(NodeId smc_guard);
  // Sends whatever reaches a dead block on to the one that replaces it.
  void redirect(NodeId dead_smc_guard, NodeId new_smc_guard);

  // The offset of instruction number `index` in a body, in the source and the cache alike; and the reverse.
  uint32_t offset_in_body(const Node& body, unsigned index) const;
  unsigned index_in_body(const Node& body, uint32_t offset) const;
  // The cache offset of a copy of a body's instructions from `first` to before `end`, which stops after them.
  uint32_t prefix(NodeId body, unsigned first, unsigned end);

 private:
  friend class Explorer;
  friend class Emitter;

  // A branch that goes to a stub for now. Those of one stub form a list.
  struct Waiter {
    uint32_t field;
    NodeId from;  // as in a link
    uint32_t next;
  };

  // One bit for each source byte: whether a live block starts there or, during a batch, an instruction of it.
  bool is_marked(uint32_t source) const { return (marks_.data()[source / 8] >> source % 8 & 1) != 0; }
  void mark(uint32_t source) { marks_.data()[source / 8] |= static_cast<uint8_t>(1U << source % 8); }
  void unmark(uint32_t source) { marks_.data()[source / 8] &= static_cast<uint8_t>(~(1U << source % 8)); }
  // Whether a direct branch to `source`, which may be negative or past the end, stays in the unit.
  bool holds(int64_t source) const {
    return source >= 0 && source < static_cast<int64_t>(range_.size()) &&
           source_.kind_at(static_cast<uint32_t>(source)) != PageKind::no_code;
  }
  bool is_satisfied(const Request& request) const;
  void catch_up_with(const Request& request, const process::Task& reader);
  void translate_batch(const Request& request, Pid pid);

  AddressRange range_;
  bool changeable_;
  const CodegenOptions& codegen_;
  Arena arena_;
  Graph graph_;
  Source source_;
  Mapping marks_;
  std::set<uint32_t> probes_;
  std::vector<Waiter> waiters_{1};
  std::map<std::pair<int64_t, BranchKind>, NodeId> far_exits_;
  std::unordered_map<NodeId, uint32_t> guard_traps_;
  std::unordered_map<uint32_t, NodeId> first_guards_;
  std::unordered_map<uint64_t, uint32_t> prefixes_;
  std::vector<Request> hints_;
  size_t next_hint_ = 0;
  std::vector<Request> history_;  // the requests that led to translation
  bool surprised_ = false;
  bool has_undecodable_ = false;  // which may be so only for now
  uint64_t blocks_from_hints_ = 0;
  uint64_t blocks_from_image_ = 0;
  uint64_t block_count_ = 0;
};

}  // namespace tally::pmu::translate
