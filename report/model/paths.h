// Call paths as labels, after the filters.
#pragma once

#include "report/model/labels.h"

namespace tally::report {

using NodeId = uint32_t;
inline constexpr NodeId root_node = 0;
inline constexpr NodeId no_node = UINT32_MAX;

struct Node {
  NodeId parent = no_node;  // always an earlier node
  LabelId label = root_label;
};

// A tree that has each path once.
class Trie {
 public:
  NodeId child(NodeId parent, LabelId label) {
    NodeId& id = ids_[IntegerMap::pair(parent, label)];
    if (id == 0) id = add_unique(parent, label);
    return id;
  }
  // For a child that the caller knows to be new, and will never ask child() for.
  NodeId add_unique(NodeId parent, LabelId label) {
    nodes_.push_back({parent, label});
    return static_cast<NodeId>(nodes_.size() - 1);
  }

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  size_t size() const { return nodes_.size(); }
  std::vector<Node> take_nodes() && { return std::move(nodes_); }

 private:
  std::vector<Node> nodes_{1};
  IntegerMap ids_;
};

// Where a path has ended up.
struct PathEnd {
  NodeId node = no_node;  // no_node if a filter dropped it
  bool is_own = true;     // false if its last frame was merged away, so that calls to it are not calls to `node`
};

struct Paths {
  std::vector<Node> nodes;
  std::vector<PathEnd> ends;  // by Profile::Row::place; never the root

  // Root first.
  std::vector<LabelId> labels_to(NodeId node) const;
};

// Adds to `labels`. Throws if the pattern of a filter matches nothing in the trace.
Paths shape_paths(const Profile& profile, const Shaping& shaping, Labels& labels);

// Whether Filter::Kind::flatten_system_libraries applies to a module.
bool is_system_library(std::string_view path);

// Flags the labels whose function has a name that a pattern matches, with or without its parameters. A pattern that is
// the whole name of a function, such as "f(char*)", matches only that.
std::vector<bool> match_functions(const Labels& labels, std::string_view pattern);

}  // namespace tally::report
