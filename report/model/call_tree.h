// A profile as a tree: its groups, if it has any, and below them its call paths. Every view and export is made of one.
#pragma once

#include <memory>

#include "report/model/paths.h"

namespace tally::report {

// Nodes are numbered in the order of reading: each is followed by its children, heaviest first. Nothing here recurses,
// so a tree may be of any depth. Figures have one entry for each of Profile::events.
class CallTree {
 public:
  // The profile must outlive the tree.
  explicit CallTree(const Profile& profile, const Shaping& shaping = {});

  // Bottom up: below the groups come the places where cost fell, and below each of them its callers.
  CallTree inverted() const;
  // With the children of a node that are below a percentage of every event joined into one "[other]".
  CallTree pruned(double minimum_percent) const;

  const Profile& profile() const { return *profile_; }
  const Labels& labels() const { return *labels_; }

  size_t size() const { return nodes_.size(); }
  const Node& operator[](NodeId node) const { return nodes_[node]; }
  const Label& label(NodeId node) const { return labels()[nodes_[node].label]; }
  uint32_t depth(NodeId node) const { return depths_[node]; }  // 0 at the root
  // One past the last descendant, so the next sibling if there is one.
  NodeId end(NodeId node) const { return ends_[node]; }
  // The depth of the innermost groups.
  size_t group_depth() const { return profile_->grouping.groups.size(); }

  std::span<const Figure> self(NodeId node) const { return self_[node]; }
  std::span<const Figure> total(NodeId node) const { return total_[node]; }
  // What the filters left: the base of all percentages.
  std::span<const Figure> whole() const { return total(root_node); }
  Extras extras(NodeId node) const { return extras_.empty() ? Extras{} : extras_[node]; }

  // The calls of a flat profile, which has no paths to show them. Those that a filter touched are left out.
  struct Call {
    NodeId group = root_node;
    LabelId caller = root_label;
    LabelId callee = root_label;
    uint64_t count = 0;
  };
  std::span<const Call> flat_calls() const { return flat_calls_; }

  // Calls visit(node, is_outermost) for each node in turn. A node is outermost if no ancestor has the same key(node),
  // so the totals of those count each stack once, however it recurses. Keys are below `key_count`.
  template <typename KeyOf, typename Visit>
  void visit_by_key(size_t key_count, const KeyOf& key, const Visit& visit) const {
    std::vector<NodeId> covered_until(key_count);
    for (NodeId node = 1; node < size(); ++node) {
      NodeId& until = covered_until[key(node)];
      const bool is_outermost = node >= until;
      if (is_outermost) until = end(node);
      visit(node, is_outermost);
    }
  }

 private:
  class Builder;

  CallTree(const Profile& profile, std::shared_ptr<Labels> labels) : profile_(&profile), labels_(std::move(labels)) {}

  NodeId group_node(Builder& builder, const Context& context);
  void add_rows(Builder& builder, const Paths& paths);
  void add_flat_calls(Builder& builder, const Paths& paths);

  const Profile* profile_;
  std::shared_ptr<Labels> labels_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> depths_;
  std::vector<NodeId> ends_;
  FigureTable self_;
  FigureTable total_;
  std::vector<Extras> extras_;
  std::vector<Call> flat_calls_;
};

}  // namespace tally::report
