#include "report/model/call_tree.h"

#include <algorithm>
#include <numeric>

namespace tally::report {

// Takes nodes in any order that has parents first, and puts them in the order of reading.
class CallTree::Builder {
 public:
  explicit Builder(const Profile& profile)
      : events_(profile.events.size()), has_extras_(!profile.extras.empty()), self_(events_) {}

  Trie trie;

  void charge(NodeId node, std::span<const Figure> figures, const Extras& extras) {
    grow();
    self_.add(node, figures);
    if (has_extras_) extras_[node] += extras;
  }

  // The node for a path of another tree, below `group`.
  NodeId graft(NodeId group, const std::vector<Node>& nodes, NodeId end) {
    pending_.clear();
    NodeId node = group;
    for (; end != root_node; end = nodes[end].parent) {
      if (const NodeId known = grafted_.find(IntegerMap::pair(group, end))) {
        node = known;
        break;
      }
      pending_.push_back(end);
    }
    for (size_t i = pending_.size(); i-- > 0;) {
      node = grafted_[IntegerMap::pair(group, pending_[i])] = trie.child(node, nodes[pending_[i]].label);
    }
    return node;
  }

  void finish(CallTree& tree) {
    grow();
    grafted_ = {};
    const std::vector<Node> nodes = Trie(std::move(trie)).take_nodes();
    FigureTable totals = self_;
    std::vector<uint32_t> sizes(nodes.size(), 1);
    for (size_t i = nodes.size(); i-- > 1;) {
      totals.add(nodes[i].parent, totals[i]);
      sizes[nodes[i].parent] += sizes[i];
    }

    tree.nodes_.resize(nodes.size());
    tree.depths_.resize(nodes.size());
    tree.ends_.assign(nodes.size(), static_cast<NodeId>(nodes.size()));
    // Siblings are together in this order, and after their parent.
    std::vector<NodeId> numbers(nodes.size());
    NodeId parent = no_node;
    NodeId next = 0;
    for (const NodeId old : by_parent_and_weight(nodes, totals, tree.labels())) {
      if (nodes[old].parent != parent) {
        parent = nodes[old].parent;
        next = numbers[parent] + 1;
      }
      numbers[old] = next;
      tree.nodes_[next] = {numbers[parent], nodes[old].label};
      tree.depths_[next] = tree.depths_[numbers[parent]] + 1;
      tree.ends_[next] = next + sizes[old];
      next += sizes[old];
    }
    tree.total_ = renumbered(std::move(totals), numbers);
    tree.self_ = renumbered(std::move(self_), numbers);
    for (Call& call : tree.flat_calls_) call.group = numbers[call.group];
    tree.extras_.resize(extras_.size());
    for (size_t old = 0; old < extras_.size(); ++old) tree.extras_[numbers[old]] = extras_[old];
  }

 private:
  void grow() {
    self_.resize(trie.size());
    if (has_extras_) extras_.resize(trie.size());
  }

  static std::vector<NodeId> by_parent_and_weight(const std::vector<Node>& nodes, const FigureTable& totals,
                                                  const Labels& labels) {
    std::vector<NodeId> starts(nodes.size() + 1);
    for (size_t i = 1; i < nodes.size(); ++i) ++starts[nodes[i].parent];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<NodeId> order(nodes.size() - 1);
    for (NodeId i = 1; i < nodes.size(); ++i) order[--starts[nodes[i].parent]] = i;

    const auto comes_first = [&](NodeId a, NodeId b) {
      const LabelId first = nodes[a].label;
      const LabelId second = nodes[b].label;
      if (first == other_label || second == other_label) return first != other_label;
      const int weight = compare_weight(totals[a], totals[b]);
      return weight != 0 ? weight < 0 : std::tie(labels[first].name, first) < std::tie(labels[second].name, second);
    };
    for (size_t i = 0; i < nodes.size(); ++i) {
      std::sort(order.begin() + starts[i], order.begin() + starts[i + 1], comes_first);
    }
    return order;
  }

  FigureTable renumbered(FigureTable&& table, const std::vector<NodeId>& numbers) const {
    const FigureTable old_table = std::move(table);
    FigureTable result(events_, numbers.size());
    for (size_t old = 0; old < numbers.size(); ++old) result.add(numbers[old], old_table[old]);
    return result;
  }

  size_t events_;
  bool has_extras_;
  FigureTable self_;
  std::vector<Extras> extras_;
  IntegerMap grafted_;
  std::vector<NodeId> pending_;
};

CallTree::CallTree(const Profile& profile, const Shaping& shaping)
    : CallTree(profile, std::make_shared<Labels>(*profile.catalog)) {
  const Paths paths = shape_paths(profile, shaping, *labels_);
  Builder builder(profile);
  const auto group_of = [&](const Context& context) {
    NodeId group = root_node;
    for (const Key key : profile.grouping.groups) group = builder.trie.child(group, labels_->group(context, key));
    return group;
  };
  // The calls of a module or file are those that enter it, and without paths they cannot be told from those within.
  const Key code = profile.grouping.code_key();
  const bool counts_calls = !profile.flat || (code != Key::module && code != Key::file);
  std::vector<NodeId> groups(profile.contexts.size(), no_node);
  for (size_t i = 0; i < profile.rows.size(); ++i) {
    const auto [context, place] = profile.rows[i];
    const PathEnd path = paths.ends[place];
    if (path.node == no_node) continue;
    NodeId& group = groups[context];
    if (group == no_node) group = group_of(profile.contexts[context]);
    Extras extras = profile.extras.empty() ? Extras{} : profile.extras[i];
    if (!path.is_own || !counts_calls) extras.calls = 0;
    builder.charge(builder.graft(group, paths.nodes, path.node), profile.figures[i], extras);
  }
  for (const trace::CallEdge& edge : profile.call_edges) {
    if (!profile.flat) break;
    // With no site, the caller is "[unknown]", so that a function's callers add up to its calls.
    const PathEnd site = paths.ends[row(edge.site)];
    const PathEnd callee = paths.ends[row(edge.callee)];
    if (site.node == no_node || callee.node == no_node || !site.is_own || !callee.is_own) continue;
    flat_calls_.push_back(
        {group_of({edge.thread}), paths.nodes[site.node].label, paths.nodes[callee.node].label, edge.count});
  }
  builder.finish(*this);
}

CallTree CallTree::inverted() const {
  Builder builder(*profile_);
  std::vector<NodeId> groups(size(), root_node);
  for (NodeId node = 1; node < size(); ++node) {
    groups[node] = groups[nodes_[node].parent];
    if (depth(node) <= group_depth()) groups[node] = builder.trie.child(groups[node], nodes_[node].label);
    if (is_nothing(self(node))) continue;
    NodeId end = groups[node];
    for (NodeId above = node; depth(above) > group_depth(); above = nodes_[above].parent) {
      end = builder.trie.child(end, nodes_[above].label);
    }
    builder.charge(end, self(node), {});
  }
  CallTree result(*profile_, labels_);
  builder.finish(result);
  return result;
}

CallTree CallTree::pruned(double minimum_percent) const {
  Builder builder(*profile_);
  std::vector<NodeId> numbers(size(), root_node);
  for (NodeId node = 1; node < size();) {
    const NodeId parent = numbers[nodes_[node].parent];
    // However small, truncation stays in sight.
    if (reaches_percent(total(node), whole(), minimum_percent) || nodes_[node].label == truncated_label) {
      numbers[node] = builder.trie.child(parent, nodes_[node].label);
      builder.charge(numbers[node], self(node), extras(node));
      ++node;
    } else {
      builder.charge(builder.trie.child(parent, other_label), total(node), {});
      node = end(node);
    }
  }
  CallTree result(*profile_, labels_);
  builder.finish(result);
  return result;
}

}  // namespace tally::report
