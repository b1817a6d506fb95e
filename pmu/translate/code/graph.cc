#include "pmu/translate/code/graph.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/error.h"

namespace tally::pmu::translate {

Flow flow_of(Op op) {
  switch (op) {
    case Op::jump:
    case Op::indirect_jump: return Flow::jump;
    case Op::conditional_jump:
    case Op::counted_jump: return Flow::conditional_jump;
    case Op::call:
    case Op::indirect_call: return Flow::call;
    case Op::function_return: return Flow::function_return;
    default: return Flow::plain;
  }
}

SoftwareCounts counts_from(const Node& body, unsigned first) {
  if (first >= body.instructions) return {};
  SoftwareCounts counts = counts_of(flow_of(body.op), true);
  counts[events::Portable::instructions] = body.instructions - first;
  return counts;
}

Mapping sparse_memory(size_t size) {
  return {size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0, "memory for translation"};
}

uint32_t CounterPages::take() {
  if (!free_.empty()) {
    const uint32_t offset = free_.back();
    free_.pop_back();
    return offset;
  }
  if (end_ == TALLY_COUNTERS_END) {
    throw Error("the program has more live code than the translate engine's 8 million counters can cover",
                "count a smaller part of it, or use a hardware counter");
  }
  end_ += page_bytes;
  return end_ - page_bytes;
}

Graph::Graph(uint32_t source_size, std::shared_ptr<CounterPages> pages)
    : buckets_(sparse_memory((source_size / bucket_bytes + 1) * sizeof(NodeId))), pages_(std::move(pages)) {
  // Untouched room costs nothing, and growing would copy.
  nodes_.reserve(source_size / 8 + 1);
  nodes_.emplace_back();
}

Graph::~Graph() {
  for (const uint32_t page : counter_pages_) pages_->give_back(page);
}

void Graph::index(NodeId id) { nodes_[id].chain = std::exchange(buckets()[nodes_[id].source / bucket_bytes], id); }

std::vector<NodeId> Graph::blocks_overlapping(uint32_t begin, uint32_t end) const {
  std::vector<NodeId> found;
  for (uint32_t bucket = (begin - std::min(begin, longest_block)) / bucket_bytes;
       bucket * bucket_bytes < end && bucket < buckets_.size() / sizeof(NodeId); ++bucket) {
    for (NodeId id = buckets()[bucket]; id != no_node; id = nodes_[id].chain) {
      const Node& node = nodes_[id];
      if (!node.starts_block || node.dead || node.source >= end) continue;
      if (std::max(nodes_[body_after(id)].source_end(), node.source + 1) > begin) found.push_back(id);
    }
  }
  return found;
}

NodeId Graph::body_after(NodeId id) const {
  while (nodes_[id].kind != NodeKind::body) ++id;
  return id;
}

NodeId Graph::node_at(uint32_t cache_offset) const {
  const auto after = std::ranges::upper_bound(nodes_, cache_offset, {}, &Node::cache);
  return static_cast<NodeId>(after - nodes_.begin() - 1);
}

uint32_t Graph::add_counter(NodeId id) {
  const auto place = static_cast<uint32_t>(counter_nodes_.size() % CounterPages::counters_per_page);
  if (place == 0) counter_pages_.push_back(pages_->take());
  counter_nodes_.push_back(id);
  return counter_pages_.back() + place * uint32_t{sizeof(uint64_t)};
}

void Graph::save(NewEntry& entry) const {
  std::vector<NodeId> heads;
  for (NodeId id = 1; id < size(); ++id) {
    if (buckets()[nodes_[id].source / bucket_bytes] == id) heads.push_back(id);
  }
  entry.borrow<Node>(nodes_);
  entry.borrow<NodeId>(counter_nodes_);
  entry.copy<NodeId>(heads);
}

void Graph::load(Entry& entry) {
  const auto nodes = entry.take<Node>();
  const auto counters = entry.take<NodeId>();
  nodes_.reserve(nodes.size() + nodes.size() / 2);
  populate(bytes_in<Node>({nodes_.data(), nodes.size()}));
  nodes_.assign(nodes.begin(), nodes.end());
  counter_nodes_.assign(counters.begin(), counters.end());
  while (counter_pages_.size() * CounterPages::counters_per_page < counters.size())
    counter_pages_.push_back(pages_->take());
  for (const NodeId head : entry.take<NodeId>()) buckets()[nodes_[head].source / bucket_bytes] = head;
}

}  // namespace tally::pmu::translate
