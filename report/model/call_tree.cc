#include "report/model/call_tree.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tally::report {
namespace {

// A counting sort of the numbers from `first` up to `last`. Those with key k are from starts[k] up to starts[k + 1].
struct Buckets {
  template <typename KeyOf>
  Buckets(uint32_t first, size_t last, size_t key_count, const KeyOf& key)
      : starts(key_count + 1), order(last - first) {
    for (uint32_t i = first; i < last; ++i) ++starts[key(i)];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (auto i = static_cast<uint32_t>(last); i-- > first;) order[--starts[key(i)]] = i;
  }

  std::vector<uint32_t> starts;
  std::vector<uint32_t> order;
};

FigureTable totals_of(const std::vector<Node>& nodes, const FigureTable& self) {
  FigureTable totals = self;
  for (size_t i = nodes.size(); i-- > 1;) totals.add(nodes[i].parent, totals[i]);
  return totals;
}

}  // namespace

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

  // The node for a path of another tree, below `group`. All the paths of a group must come together.
  NodeId graft(NodeId group, const std::vector<Node>& nodes, NodeId end) {
    if (std::exchange(current_group_, group) != group) group_start_ = static_cast<NodeId>(trie.size());
    grafted_.resize(nodes.size());
    pending_.clear();
    NodeId node = group;
    for (; end != root_node; end = nodes[end].parent) {
      if (grafted_[end] >= group_start_) {
        node = grafted_[end];
        break;
      }
      pending_.push_back(end);
    }
    for (size_t i = pending_.size(); i-- > 0;) {
      node = grafted_[pending_[i]] = trie.add_unique(node, nodes[pending_[i]].label);
    }
    return node;
  }

  void finish(CallTree& tree) {
    grow();
    const std::vector<Node> nodes = Trie(std::move(trie)).take_nodes();
    // The totals are summed again below, so that only two tables of figures are ever in memory.
    const std::vector<NodeId> order = by_parent_and_weight(nodes, totals_of(nodes, self_), tree.labels());
    std::vector<uint32_t> sizes(nodes.size(), 1);
    for (size_t i = nodes.size(); i-- > 1;) sizes[nodes[i].parent] += sizes[i];

    tree.nodes_.resize(nodes.size());
    tree.depths_.resize(nodes.size());
    tree.ends_.assign(nodes.size(), static_cast<NodeId>(nodes.size()));
    // Siblings are together in this order, and after their parent.
    std::vector<NodeId> numbers(nodes.size());
    NodeId parent = no_node;
    NodeId next = 0;
    for (const NodeId old : order) {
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
    tree.self_ = renumbered(std::move(self_), numbers);
    tree.total_ = totals_of(tree.nodes_, tree.self_);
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
    auto [starts, order] = Buckets(1, nodes.size(), nodes.size(), [&](NodeId node) { return nodes[node].parent; });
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
    return std::move(order);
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
  NodeId current_group_ = no_node;
  NodeId group_start_ = 0;  // what was grafted before this belongs to other groups
  std::vector<NodeId> grafted_;
  std::vector<NodeId> pending_;
};

CallTree::CallTree(const Profile& profile, const Shaping& shaping)
    : CallTree(profile, std::make_shared<Labels>(*profile.catalog)) {
  Builder builder(profile);
  add_rows(builder, shape_paths(profile, shaping, *labels_));
  builder.finish(*this);
}

NodeId CallTree::group_node(Builder& builder, const Context& context) {
  NodeId group = root_node;
  for (const Key key : profile_->grouping.groups) group = builder.trie.child(group, labels_->group(context, key));
  return group;
}

void CallTree::add_rows(Builder& builder, const Paths& paths) {
  const Profile& profile = *profile_;
  // A context gets its groups only if the filters have left it a row.
  std::vector<NodeId> groups(profile.contexts.size(), root_node);
  for (const auto [context, place] : profile.rows) {
    if (group_depth() == 0 || groups[context] != root_node || paths.ends[place].node == no_node) continue;
    groups[context] = group_node(builder, profile.contexts[context]);
  }
  // The calls of a module or file are those that enter it, and without paths they cannot be told from those within.
  const Key code = profile.grouping.code_key();
  const bool counts_calls = !profile.flat || (code != Key::module && code != Key::file);
  const auto group_of = [&](uint32_t i) { return groups[profile.rows[i].context]; };
  const Buckets by_group(0, profile.rows.size(), builder.trie.size(), group_of);
  for (const uint32_t i : by_group.order) {
    const PathEnd path = paths.ends[profile.rows[i].place];
    if (path.node == no_node) continue;
    Extras extras = profile.extras.empty() ? Extras{} : profile.extras[i];
    if (!path.is_own || !counts_calls) extras.calls = 0;
    builder.charge(builder.graft(group_of(i), paths.nodes, path.node), profile.figures[i], extras);
  }
  if (profile.flat) add_flat_calls(builder, paths);
}

void CallTree::add_flat_calls(Builder& builder, const Paths& paths) {
  for (const trace::CallEdge& edge : profile_->call_edges) {
    // With no site, the caller is "[unknown]", so that a function's callers add up to its calls.
    const PathEnd site = paths.ends[row(edge.site)];
    const PathEnd callee = paths.ends[row(edge.callee)];
    if (site.node == no_node || callee.node == no_node || !site.is_own || !callee.is_own) continue;
    flat_calls_.push_back(
        {group_node(builder, {edge.thread}), paths.nodes[site.node].label, paths.nodes[callee.node].label, edge.count});
  }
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
