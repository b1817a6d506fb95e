#include "report/model/tables.h"

#include <algorithm>

namespace tally::report {
namespace {

class TableBuilder {
 public:
  explicit TableBuilder(const CallTree& tree) : tree_(tree) {}

  TableRow& row_for(NodeId group, LabelId label) {
    uint32_t& count = numbers_[IntegerMap::pair(group, label)];
    if (count == 0) {
      const std::vector<Figure> zeros(tree_.whole().size());
      rows_.push_back({group, label, zeros, zeros});
      count = static_cast<uint32_t>(rows_.size());
    }
    return rows_[count - 1];
  }

  void add(NodeId group, LabelId label, NodeId node, bool with_total) {
    TableRow& row = row_for(group, label);
    for (size_t event = 0; event < row.self.size(); ++event) {
      row.self[event] += tree_.self(node)[event];
      if (with_total) row.total[event] += tree_.total(node)[event];
    }
    row.extras += tree_.extras(node);
  }

  std::vector<TableRow> sorted(SortOrder order) && {
    const Labels& labels = tree_.labels();
    std::ranges::sort(rows_, [&](const TableRow& a, const TableRow& b) {
      if (order == SortOrder::calls && a.extras.calls != b.extras.calls) return a.extras.calls > b.extras.calls;
      if (order != SortOrder::name) {
        const int by_self = compare_weight(a.self, b.self);
        const int by_total = compare_weight(a.total, b.total);
        const int weight = by_total == 0 || (order == SortOrder::self && by_self != 0) ? by_self : by_total;
        if (weight != 0) return weight < 0;
      }
      return std::tie(labels[a.label].name, a.group, a.label) < std::tie(labels[b.label].name, b.group, b.label);
    });
    return std::move(rows_);
  }

 private:
  const CallTree& tree_;
  IntegerMap numbers_;
  std::vector<TableRow> rows_;
};

void add_groups(const CallTree& tree, TableBuilder& table) {
  NodeId group = root_node;
  for (NodeId node = 1; node < tree.size(); ++node) {
    if (tree.depth(node) < tree.group_depth()) continue;
    if (tree.depth(node) == tree.group_depth()) group = node;
    table.add(tree[group].parent, tree[group].label, node, node == group);
  }
}

}  // namespace

std::vector<TableRow> leaf_table(const CallTree& tree, SortOrder order) {
  TableBuilder table(tree);
  if (tree.group_depth() != 0 && !tree.profile().grouping.code) {
    add_groups(tree, table);
    return std::move(table).sorted(order);
  }
  NodeId group = root_node;
  const auto label_of = [&](NodeId node) { return tree[node].label; };
  tree.visit_by_key(tree.labels().size(), label_of, [&](NodeId node, bool is_outermost) {
    if (tree.depth(node) == tree.group_depth()) group = node;
    if (tree.depth(node) > tree.group_depth()) table.add(group, tree[node].label, node, is_outermost);
  });
  return std::move(table).sorted(order);
}

Butterfly butterfly(const CallTree& tree, const TableRow& centre) {
  TableBuilder callers(tree);
  TableBuilder callees(tree);
  if (tree.profile().flat) {
    for (const CallTree::Call& call : tree.flat_calls()) {
      if (call.group != centre.group) continue;
      if (call.callee == centre.label) callers.row_for(call.group, call.caller).extras.calls += call.count;
      if (call.caller == centre.label) callees.row_for(call.group, call.callee).extras.calls += call.count;
    }
    return {centre, std::move(callers).sorted(SortOrder::calls), std::move(callees).sorted(SortOrder::calls)};
  }
  const auto add_side = [&](TableBuilder& side, const auto& neighbour_of) {
    const auto key = [&](NodeId node) {
      const bool is_call = tree.depth(node) > tree.group_depth() + 1;
      return is_call && node > centre.group && node < tree.end(centre.group) ? neighbour_of(node) : root_label;
    };
    tree.visit_by_key(tree.labels().size(), key, [&](NodeId node, bool is_outermost) {
      if (key(node) != root_label) side.add(centre.group, key(node), node, is_outermost);
    });
  };
  const auto caller = [&](NodeId node) { return tree[tree[node].parent].label; };
  add_side(callers, [&](NodeId node) { return tree[node].label == centre.label ? caller(node) : root_label; });
  add_side(callees, [&](NodeId node) { return caller(node) == centre.label ? tree[node].label : root_label; });
  return {centre, std::move(callers).sorted(SortOrder::total), std::move(callees).sorted(SortOrder::total)};
}

}  // namespace tally::report
