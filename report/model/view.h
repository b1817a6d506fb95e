// The tree, leaf and butterfly views as one sequence of rows, which text, JSON and CSV each write in their own way.
#pragma once

#include <functional>

#include "report/model/tables.h"

namespace tally::report {

enum class ViewKind : uint8_t { tree, leaf, butterfly, events };

std::string_view to_string(ViewKind kind);

struct ViewOptions {
  ViewKind kind = ViewKind::tree;
  bool invert = false;
  std::optional<SortOrder> order;  // of tables: by default self for leaf, and total for butterfly
  double minimum_percent = 0;
  std::optional<uint64_t> limit;  // of rows, or of butterflies
  std::string function;           // a pattern for the centres of butterflies
};

enum class Role : uint8_t { row, caller, centre, callee };

std::string_view to_string(Role role);

struct ViewRow {
  size_t id = 0;  // in a tree, the node; in a butterfly, shared by a centre and its neighbours
  Role role = Role::row;
  NodeId group = root_node;
  LabelId label = root_label;
  std::span<const Figure> self;
  std::span<const Figure> total;
  Extras extras;
};

class View {
 public:
  // For any kind but events. Throws if nothing matches the options' function.
  View(CallTree tree, const ViewOptions& options);

  ViewKind kind() const { return kind_; }
  bool is_inverted() const { return is_inverted_; }
  const CallTree& tree() const { return tree_; }
  // How many rows of a table, or butterflies, the minimum and the limit left out.
  size_t omitted() const { return omitted_; }

  // A tree starts with its root.
  void for_each_row(const std::function<void(const ViewRow&)>& visit) const;
  // The groups that a row of a table is in, outermost first.
  std::vector<LabelId> groups_of(const ViewRow& row) const;

 private:
  void cut(std::vector<TableRow>& rows, double minimum_percent, size_t limit);

  ViewKind kind_;
  bool is_inverted_;
  CallTree tree_;
  std::vector<TableRow> rows_;
  std::vector<Butterfly> butterflies_;
  size_t omitted_ = 0;
};

// What a reader must know before trusting the figures: losses, truncation, and qualities that are worse than sampled.
std::vector<std::string> warnings_for(const Profile& profile);
// The selection and the filters, as they would be typed.
std::string describe_query(const Selection& selection, const Shaping& shaping);
// "call:malloc: engine perf, exact".
std::string describe_event(const EventInfo& event);

}  // namespace tally::report
