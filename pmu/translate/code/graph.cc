#include "pmu/translate/code/graph.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/error.h"

namespace tally::pmu::translate {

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

Graph::~Graph() { release_counters(); }

void Graph::release_counters() {
  if (!pages_) return;
  for (const uint32_t page : counter_pages_) pages_->give_back(page);
  pages_.reset();
}

std::vector<uint32_t> Graph::take_counters(std::shared_ptr<CounterPages> pages) {
  const std::vector<uint32_t> old_pages = std::exchange(counter_pages_, {});
  pages_ = std::move(pages);
  std::vector<uint32_t> moves;
  for (const uint32_t old : old_pages) {
    const size_t number = old / CounterPages::page_bytes;
    moves.resize(std::max(moves.size(), number + 1));
    moves[number] = counter_pages_.emplace_back(pages_->take());
  }
  return moves;
}

std::span<const Expansion> Graph::expansions_in(const Node& body) const {
  if (body.plain_cache_size() == body.plain_size()) return {};
  return {std::ranges::lower_bound(expansions_, body.cache, {}, &Expansion::cache),
          std::ranges::lower_bound(expansions_, body.cache + body.plain_cache_size(), {}, &Expansion::cache)};
}

uint32_t Graph::lead_of_last(const Node& body) const {
  const uint32_t start = body.cache + body.plain_cache_size();
  const auto found = std::ranges::lower_bound(expansions_, start, {}, &Expansion::cache);
  return may_have_lead(body.op()) && found != expansions_.end() && found->cache == start ? found->lead : 0;
}

void Graph::unindex(NodeId id) {
  NodeId* link = &bucket_of(nodes_[id].source);
  while (*link != id) link = &nodes_[*link].chain_;
  *link = nodes_[id].chain_;
}

std::vector<NodeId> Graph::blocks_overlapping(uint32_t begin, uint32_t end) const {
  std::vector<NodeId> found;
  const auto limit = static_cast<uint32_t>(std::min<size_t>(end, buckets_.size() / sizeof(NodeId) * bucket_bytes));
  const uint32_t earliest = begin - std::min(begin, longest_block);
  for (uint32_t source = earliest - earliest % bucket_bytes; source < limit; source += bucket_bytes) {
    for (NodeId id = bucket_of(source); id != no_node; id = nodes_[id].chain_) {
      const Node& node = nodes_[id];
      if (!node.starts_block() || node.source >= end) continue;
      if (std::max(source_end_of(id), node.source + 1) > begin) found.push_back(id);
    }
  }
  return found;
}

NodeId Graph::body_of(NodeId in_block) const {
  while (nodes_[in_block].kind != NodeKind::body) ++in_block;
  return in_block;
}

uint32_t Graph::source_end_of(NodeId start) const {
  NodeId body = body_of(start);
  while (nodes_[start].kind == NodeKind::smc_guard) {
    NodeId next = body + 1;
    if (next < size() && nodes_[next].kind == NodeKind::fall) ++next;
    if (next == size() || !nodes_[next].starts_block() || nodes_[next].kind == NodeKind::smc_guard) break;
    body = body_of(next);
  }
  return nodes_[body].source_end();
}

NodeId Graph::start_of_block(NodeId in_block) const {
  while (!nodes_[in_block].starts_block()) --in_block;
  return in_block;
}

bool Graph::is_after_probe(NodeId in_block) const {
  while (!nodes_[in_block].starts_block()) {
    if (nodes_[--in_block].kind == NodeKind::probe) return true;
  }
  return false;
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
    if (bucket_of(nodes_[id].source) == id) heads.push_back(id);
  }
  entry.borrow<Node>(nodes_);
  entry.borrow<NodeId>(counter_nodes_);
  entry.borrow<Expansion>(expansions_);
  entry.copy<NodeId>(heads);
  entry.borrow<uint32_t>(counter_pages_);
}

std::vector<uint32_t> Graph::load(Entry& entry) {
  const auto nodes = entry.take<Node>();
  const auto counters = entry.take<NodeId>();
  nodes_.reserve(nodes.size() + nodes.size() / 2);
  populate(bytes_in<Node>({nodes_.data(), nodes.size()}));
  nodes_.assign(nodes.begin(), nodes.end());
  counter_nodes_.assign(counters.begin(), counters.end());
  const auto expansions = entry.take<Expansion>();
  expansions_.assign(expansions.begin(), expansions.end());
  for (const NodeId head : entry.take<NodeId>()) bucket_of(nodes_[head].source) = head;
  const auto old_pages = entry.take<uint32_t>();
  counter_pages_.assign(old_pages.begin(), old_pages.end());
  return take_counters(pages_);
}

}  // namespace tally::pmu::translate
