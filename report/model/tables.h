// The views that are tables: leaf and butterfly. A total counts each stack once, however it recurses.
#pragma once

#include "report/model/call_tree.h"

namespace tally::report {

struct TableRow {
  NodeId group = root_node;  // the node of the groups that the row is in
  LabelId label = root_label;
  std::vector<Figure> self;
  std::vector<Figure> total;
  Extras extras;
};

enum class SortOrder : uint8_t { self, total, calls, name };

// A row for each label of code in each group; or just for each group, if the grouping names nothing else.
std::vector<TableRow> leaf_table(const CallTree& tree, SortOrder order = SortOrder::self);

// A function among its neighbours, heaviest first. The figures of a neighbour are those of the calls between the two:
// `total` is all that they cost, and `self` the part in the function that was called. A flat profile knows only how
// many calls there were.
struct Butterfly {
  TableRow centre;
  std::vector<TableRow> callers;
  std::vector<TableRow> callees;
};

// `centre` is a row of leaf_table(tree) that has a label of code.
Butterfly butterfly(const CallTree& tree, const TableRow& centre);

}  // namespace tally::report
