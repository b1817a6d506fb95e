#pragma once

#include <vector>

#include "core/integer_map.h"

namespace tally {

// Numbers the nodes of a growing tree, such as one of call paths, and finds each by its parent and its label.
//
// A compiler has millions of paths, and a hash table of them all would miss the CPU's caches at every step. Most nodes
// have few children, made soon after them, so the first few form a list. Only the rest are hashed.
class TreeIndex {
 public:
  // The first so many nodes have no parent. There must be one at least.
  explicit TreeIndex(uint32_t roots) : nodes_(roots) {}

  // Children come after their parents.
  uint32_t size() const { return static_cast<uint32_t>(nodes_.size()); }
  uint32_t parent(uint32_t node) const { return nodes_[node].parent; }
  uint32_t label(uint32_t node) const { return nodes_[node].label; }

  // If there is no such child yet, it is added, and its number is what size() was.
  uint32_t child(uint32_t parent, uint32_t label) {
    uint32_t* link = &nodes_[parent].first_child;
    for (int listed = 1; *link != 0 && nodes_[*link].label != label; ++listed) {
      link = listed < most_listed ? &nodes_[*link].sibling : &others_[IntegerMap::pair(parent, label)];
    }
    if (*link != 0) return *link;
    *link = size();
    nodes_.push_back({parent, label});
    return size() - 1;
  }

 private:
  static constexpr int most_listed = 4;

  struct Node {
    uint32_t parent = 0;
    uint32_t label = 0;
    uint32_t first_child = 0;
    uint32_t sibling = 0;
  };

  std::vector<Node> nodes_;
  IntegerMap others_;
};

}  // namespace tally
