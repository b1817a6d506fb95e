// What the supervisor knows of the code in one arena: a node for each piece, in cache order.
//
// Counting rests on the conservation of flow. A counter follows each conditional jump, and another stands wherever
// control arrives by a return or an indirect branch, or by an edge that would close a cycle of free ones. Every other
// edge is free: a node is executed as often as control flows into it, and passes that flow on to `next`, less whatever
// its fall-through counter took. So the counts of all nodes follow from the counters (see flow.h).
#pragma once

#include <memory>
#include <vector>

#include "core/mapping.h"
#include "pmu/tracing/software_counts.h"
#include "pmu/translate/cache/cache_folder.h"
#include "pmu/translate/x86_64/decoder.h"
#include "pmu/translate/x86_64/runtime.h"

namespace tally::pmu::translate {

using NodeId = uint32_t;
// Node 0 is the arena's prologue, which nothing refers to.
inline constexpr NodeId no_node = 0;

enum class NodeKind : uint8_t {
  // Flow passes through these.
  body,     // copies of `size` bytes of plain instructions, and then the translation of `op`
  landing,  // for paired calls whose edges are free
  probe,    // stops before a body
  clock,    // charges a body to clock `detail`
  // These hold a counter, which is written by the instruction that ends at offset `size`.
  fall,         // after the conditional jump that ends the node before
  entry,        // for arrivals by way `detail`
  own_counter,  // for a block of changeable code, whose predecessors come and go
  // A thread in one of these has left one node's flow and not yet joined another's.
  target_check,  // checks the target of an indirect branch, from offset `size` on
  smc_guard,     // starts a block of changeable code: a jump whose rel32 is at `size`, and the check of its bytes
  stub,          // stands in for code that is not translated yet; once that is, it is dead and `next` is its way in
  far_exit,      // a direct branch out of the unit
  bridge,        // logs a direct jump to another function
  log_full,      // stops for the log to be read; `next` is the offset at which to go on
  // These stand for node `next`.
  trap_of,  // its stop, out of line
  prefix,   // a copy of its instructions from number `detail`, and then a stop
};

struct Node {
  uint32_t cache = 0;   // offset in the arena
  uint32_t source = 0;  // offset in the unit
  NodeId next = no_node;
  NodeId chain = no_node;  // for the index
  uint16_t size = 0;
  NodeKind kind = NodeKind::trap_of;
  uint8_t detail = 0;  // for a body, the length of its last instruction if that is not plain
  Op op = Op::plain;
  uint8_t instructions = 0;  // the last one included
  bool starts_block = false;
  bool dead = false;

  bool passes_flow() const { return kind <= NodeKind::clock; }
  bool is_counter() const { return kind >= NodeKind::fall && kind <= NodeKind::own_counter; }
  // An address in the function that control comes from when it leaves this node.
  uint32_t origin() const { return kind == NodeKind::fall ? source - 1 : source; }
  uint32_t source_end() const { return source + size + detail; }
};

Flow flow_of(Op op);
// What a body's instructions from number `first` on add, with a conditional jump taken.
SoftwareCounts counts_from(const Node& body, unsigned first);

// Hands out pages of counters. Every thread of a program, and of its forks, has each page at the same offset.
class CounterPages {
 public:
  static constexpr uint32_t page_bytes = 4096;
  static constexpr uint32_t counters_per_page = page_bytes / sizeof(uint64_t);

  // The page's offset in a thread area.
  uint32_t take();
  void give_back(uint32_t offset) { free_.push_back(offset); }

 private:
  std::vector<uint32_t> free_;
  uint32_t end_ = TALLY_COUNTERS;
};

class Graph {
 public:
  Graph(uint32_t source_size, std::shared_ptr<CounterPages> pages);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  Node& operator[](NodeId id) { return nodes_[id]; }
  const Node& operator[](NodeId id) const { return nodes_[id]; }

  // Nodes are added in cache order.
  NodeId add(const Node& node) {
    nodes_.push_back(node);
    return size() - 1;
  }
  // Lets the functions below find a node by its source.
  void index(NodeId id);
  // The first node of the live block that starts at `source`.
  NodeId find_block(uint32_t source) const {
    return find_if(source, [](const Node& node) { return node.starts_block && !node.dead; });
  }
  NodeId find(uint32_t source, NodeKind kind, BranchKind branch) const {
    return find_if(source, [=](const Node& node) { return node.kind == kind && node.detail == uint8_t(branch); });
  }
  // The live blocks that were translated from any byte in [begin, end).
  std::vector<NodeId> blocks_overlapping(uint32_t begin, uint32_t end) const;
  // The body that a block's first node, or one of its gates, leads to.
  NodeId body_after(NodeId id) const;
  NodeId node_at(uint32_t cache_offset) const;
  // Whether free edges lead from one node to the other.
  bool flows_to(NodeId from, NodeId to) const {
    while (from != no_node && from != to) from = nodes_[from].next;
    return from == to;
  }

  // Gives a node a counter, and returns its offset in a thread area.
  uint32_t add_counter(NodeId id);
  const std::vector<uint32_t>& counter_pages() const { return counter_pages_; }
  // By counter number: that of the page in the list above * counters_per_page + the place in the page.
  const std::vector<NodeId>& counter_nodes() const { return counter_nodes_; }

  void save(NewEntry& entry) const;
  // Into a new graph. Its counters get other pages.
  void load(Entry& entry);

  // No body is made from more source bytes than this.
  static constexpr uint32_t longest_block = 127;

 private:
  static constexpr uint32_t bucket_bytes = 16;

  NodeId* buckets() const { return reinterpret_cast<NodeId*>(buckets_.data()); }
  template <typename Match>
  NodeId find_if(uint32_t source, const Match& match) const {
    NodeId id = buckets()[source / bucket_bytes];
    while (id != no_node && (nodes_[id].source != source || !match(nodes_[id]))) id = nodes_[id].chain;
    return id;
  }

  std::vector<Node> nodes_;
  Mapping buckets_;  // indexed by address, so that the lookups of one batch share cache lines
  std::shared_ptr<CounterPages> pages_;
  std::vector<uint32_t> counter_pages_;
  std::vector<NodeId> counter_nodes_;
};

// Zeroed memory that costs nothing until it is touched.
Mapping sparse_memory(size_t size);

}  // namespace tally::pmu::translate
