// What the supervisor knows of the code in one arena: its nodes, in cache order, with an index by source address.
#pragma once

#include <memory>
#include <vector>

#include "pmu/translate/code/entry.h"
#include "pmu/translate/code/node.h"

namespace tally::pmu::translate {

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

// A plain instruction whose code in the cache is not a simple copy, because it is rewritten or instrumented.
struct Expansion {
  uint32_t cache = 0;
  uint16_t cache_size = 0;
  uint16_t lead = 0;  // the bytes that in-line instruments put before it
  uint8_t source_size = 0;
  Spills spills;
};

// Whether instruments or models can put code between a body's plain instructions and the template of its last one.
constexpr bool may_have_lead(Op op) { return op >= Op::call && op <= Op::system_call; }

class Graph {
 public:
  // No block or superblock is made from more source bytes than this.
  static constexpr uint32_t longest_block = 127;

  Graph(uint32_t source_size, std::shared_ptr<CounterPages> pages);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  Node& operator[](NodeId id) { return nodes_[id]; }
  const Node& operator[](NodeId id) const { return nodes_[id]; }

  // Nodes and expansions are added in cache order.
  NodeId add(const Node& node) {
    nodes_.push_back(node);
    return size() - 1;
  }
  void add(const Expansion& expansion) { expansions_.push_back(expansion); }
  std::span<const Expansion> expansions_in(const Node& body) const;
  // The size of that code, for a body whose last instruction may have some.
  uint32_t lead_of_last(const Node& body) const;

  // Lets the three functions below find a node by its source, or stops that.
  void index(NodeId id) { nodes_[id].chain_ = std::exchange(bucket_of(nodes_[id].source), id); }
  void unindex(NodeId id);
  // The first node of the live block that starts at `source`.
  NodeId find_block(uint32_t source) const {
    return find_if(source, [](const Node& node) { return node.starts_block(); });
  }
  NodeId find(uint32_t source, NodeKind kind, BranchKind branch) const {
    return find_if(source, [=](const Node& node) { return node.kind == kind && node.branch() == branch; });
  }
  // The live blocks that were translated from any byte in [begin, end).
  std::vector<NodeId> blocks_overlapping(uint32_t begin, uint32_t end) const;
  NodeId node_at(uint32_t cache_offset) const;

  // The nodes of a block are consecutive, and a fall counter comes just after its jump. Only these rely on that.
  NodeId body_of(NodeId in_block) const;
  // Where the source ends of the block that starts with this node or, for a guard, of its superblock.
  uint32_t source_end_of(NodeId start) const;
  NodeId start_of_block(NodeId in_block) const;
  NodeId next_in_block(NodeId id) const {
    assert(nodes_[id].kind != NodeKind::body);
    return id + 1;
  }
  bool is_after_probe(NodeId in_block) const;
  // The body whose conditional jump has this counter on one of its edges.
  NodeId jump_of(NodeId counter) const {
    assert(nodes_[counter].counts_an_edge());
    return nodes_[counter].kind == NodeKind::fall ? counter - 1 : nodes_[counter].chain_;
  }
  // The node whose code ends where this one's begins, whatever it is.
  NodeId neighbour_before(NodeId id) const { return id - 1; }

  // Whether free edges lead from one node to the other.
  bool flows_to(NodeId from, NodeId to) const {
    while (from != no_node && from != to) from = nodes_[from].passes_flow() ? nodes_[from].successor() : no_node;
    return from == to;
  }

  // Gives a node a counter, and returns its offset in a thread area.
  uint32_t add_counter(NodeId id);
  const std::vector<uint32_t>& counter_pages() const { return counter_pages_; }
  // By counter number: that of the page in the list above * counters_per_page + the place in the page.
  const std::vector<NodeId>& counter_nodes() const { return counter_nodes_; }

  // For a graph that no process uses any more. counter_pages() still gives those that its code names.
  void release_counters();
  // Gives its counters other pages, and returns Shift::counter_pages for code that names those of before.
  std::vector<uint32_t> take_counters(std::shared_ptr<CounterPages> pages);

  void save(NewEntry& entry) const;
  // Into a new graph. Returns Shift::counter_pages.
  std::vector<uint32_t> load(Entry& entry);

 private:
  static constexpr uint32_t bucket_bytes = 16;

  NodeId& bucket_of(uint32_t source) const { return reinterpret_cast<NodeId*>(buckets_.data())[source / bucket_bytes]; }
  template <typename Match>
  NodeId find_if(uint32_t source, const Match& match) const {
    NodeId id = bucket_of(source);
    while (id != no_node && (nodes_[id].source != source || !match(nodes_[id]))) id = nodes_[id].chain_;
    return id;
  }

  std::vector<Node> nodes_;
  std::vector<Expansion> expansions_;
  Mapping buckets_;  // indexed by address, so that the lookups of one batch share cache lines
  std::shared_ptr<CounterPages> pages_;
  std::vector<uint32_t> counter_pages_;
  std::vector<NodeId> counter_nodes_;
};

// Zeroed memory that costs nothing until it is touched.
Mapping sparse_memory(size_t size);

}  // namespace tally::pmu::translate
