#include "report/model/view.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/escape.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally::report {
namespace {

constexpr size_t default_butterflies = 10;

void keep_matching(std::vector<TableRow>& rows, const Labels& labels, const std::string& pattern) {
  const std::vector<bool> matched = match_functions(labels, pattern);
  std::vector<std::string> names;
  std::erase_if(rows, [&](const TableRow& row) {
    names.push_back(labels[row.label].name);
    return !matched[row.label] && names.back() != pattern;
  });
  if (!rows.empty()) return;
  throw Error(fmt::format("the report has no function '{}'", pattern),
              suggest(pattern, names, "list them with --view leaf; * matches any text"));
}

bool has_nothing_of_its_own(const TableRow& row) {
  return row.extras.calls == 0 && row.extras.executions == 0 && is_nothing(row.self);
}

}  // namespace

std::string_view to_string(ViewKind kind) {
  constexpr std::array<std::string_view, 4> names = {"tree", "leaf", "butterfly", "events"};
  return names.at(static_cast<size_t>(kind));
}

std::string_view to_string(Role role) {
  constexpr std::array<std::string_view, 4> names = {"", "caller", "centre", "callee"};
  return names.at(static_cast<size_t>(role));
}

View::View(CallTree tree, const ViewOptions& options)
    : kind_(options.kind), is_inverted_(options.invert), tree_(std::move(tree)) {
  if (kind_ == ViewKind::tree) {
    if (options.invert) tree_ = tree_.inverted();
    if (options.minimum_percent > 0) tree_ = tree_.pruned(options.minimum_percent);
    return;
  }
  if (kind_ == ViewKind::leaf) {
    rows_ = leaf_table(tree_, options.order.value_or(SortOrder::self));
    // A line that only holds an inlined call has no cost of its own, and a flat table shows no other.
    if (tree_.profile().flat) std::erase_if(rows_, has_nothing_of_its_own);
    cut(rows_, options.minimum_percent, options.limit.value_or(SIZE_MAX));
    return;
  }
  std::vector<TableRow> centres = leaf_table(tree_, options.order.value_or(SortOrder::total));
  const bool is_named = !options.function.empty();
  if (is_named) keep_matching(centres, tree_.labels(), options.function);
  cut(centres, is_named ? 0 : options.minimum_percent, options.limit.value_or(default_butterflies));
  for (const TableRow& centre : centres) butterflies_.push_back(butterfly(tree_, centre));
}

void View::cut(std::vector<TableRow>& rows, double minimum_percent, size_t limit) {
  const size_t before = rows.size();
  std::erase_if(rows, [&](const TableRow& row) {
    return !reaches_percent(row.total, tree_.whole(), minimum_percent) && row.label != truncated_label;
  });
  rows.resize(std::min(rows.size(), limit));
  omitted_ = before - rows.size();
}

void View::for_each_row(const std::function<void(const ViewRow&)>& visit) const {
  const auto visit_table_row = [&](size_t id, Role role, const TableRow& row) {
    visit({id, role, row.group, row.label, row.self, row.total, row.extras});
  };
  for (NodeId node = 0; kind_ == ViewKind::tree && node < tree_.size(); ++node) {
    visit({node, Role::row, root_node, tree_[node].label, tree_.self(node), tree_.total(node), tree_.extras(node)});
  }
  for (size_t i = 0; i < rows_.size(); ++i) visit_table_row(i, Role::row, rows_[i]);
  for (size_t i = 0; i < butterflies_.size(); ++i) {
    for (const TableRow& row : butterflies_[i].callers) visit_table_row(i, Role::caller, row);
    visit_table_row(i, Role::centre, butterflies_[i].centre);
    for (const TableRow& row : butterflies_[i].callees) visit_table_row(i, Role::callee, row);
  }
}

std::vector<LabelId> View::groups_of(const ViewRow& row) const {
  std::vector<LabelId> groups;
  for (NodeId node = row.group; node != root_node; node = tree_[node].parent) groups.push_back(tree_[node].label);
  std::ranges::reverse(groups);
  return groups;
}

std::vector<std::string> warnings_for(const Profile& profile) {
  std::vector<std::string> warnings;
  if (!profile.catalog->complete) {
    warnings.emplace_back(
        "the trace is incomplete: it is truncated, or its recorder did not finish; these are the figures so far");
  }
  for (const EventInfo& event : profile.events) {
    if (profile.catalog->complete && is_doubtful(event.quality)) {
      std::string warning = fmt::format("{} is {}", event.name, to_string(event.quality));
      if (event.lost != 0) warning += fmt::format(": {} records were lost", group_digits(event.lost));
      if (!event.note.empty()) warning += (event.lost != 0 ? "; " : ": ") + event.note;
      warnings.push_back(std::move(warning));
    }
    if (event.truncated.value != 0) {
      warnings.push_back(fmt::format("{:.3g}% of {} has truncated stacks, so the totals of outer functions are low",
                                     percent(event.truncated.value, event.selected.value), event.name));
    }
  }
  return warnings;
}

std::string describe_query(const Selection& selection, const Shaping& shaping) {
  std::vector<std::string> words;
  words.reserve(selection.processes.size() + selection.threads.size());
  for (const std::string& process : selection.processes) words.push_back("--process " + quote_shell(process));
  for (const std::string& thread : selection.threads) words.push_back("--thread " + quote_shell(thread));
  if (!selection.cpus.empty()) words.push_back("--cpu " + format_cpu_list(selection.cpus));
  if (selection.from) words.push_back(fmt::format("--from {}s", static_cast<double>(*selection.from) / 1e9));
  if (selection.to) words.push_back(fmt::format("--to {}s", static_cast<double>(*selection.to) / 1e9));
  if (selection.region) words.push_back("--region " + quote_shell(*selection.region));
  if (selection.where) words.push_back("--where " + quote_shell(*selection.where));
  if (selection.weight) words.push_back("--weight " + quote_shell(*selection.weight));
  for (const Filter& filter : shaping.filters) {
    words.push_back(fmt::format("--{}", to_string(filter.kind)));
    if (takes_pattern(filter.kind)) words.push_back(quote_shell(filter.pattern));
  }
  return join(words, " ");
}

std::string describe_event(const EventInfo& event) {
  return fmt::format("{}: engine {}, {}", event.name, event.engine.empty() ? "unknown" : event.engine,
                     to_string(event.quality));
}

}  // namespace tally::report
